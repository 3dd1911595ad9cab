//! The settings that the library reads once, each tried in a process of its own.

use tenon::ffi::ErrorKind::Argument;

use crate::common::abi::{Backend, cpu, set_threads, text};
use crate::common::tiers;
use crate::support::{alone, fails, floats};

fn tier() -> String {
    text(cpu().info().architecture)
}

fn threads() -> usize {
    ask!(tenon_get_threads()).unwrap()
}

/// Work that is worth sharing among threads.
fn multiply() {
    let x = floats(&[300, 300]);
    x.matmul(&x).unwrap();
}

#[test]
fn a_value_that_makes_no_sense_is_an_error_that_lists_the_valid_ones() {
    let foreign_tier = if cfg!(target_arch = "x86_64") { "neon" } else { "avx2" };
    let settings = [
        ("TENON_CPU", "pentium", "one of scalar, "),
        ("TENON_CPU", foreign_tier, "one of scalar, "),
        ("TENON_THREADS", "many", "1024"),
        ("TENON_THREADS", "-1", "1024"),
        ("TENON_THREADS", "1025", "1024"),
        ("TENON_LOG", "loud", "one of 0, off, 1, on"),
    ];
    for (name, value, valid) in settings {
        alone(&[(name, value)], || {
            fails(Backend::open("cpu"), Argument, &format!("{name} is \"{value}\"; use "));
            fails(Backend::open("cpu"), Argument, valid);
            let listed = &Backend::listed()[0];
            assert!(listed.usable == 0 && text(listed.reason).contains(name));
        });
    }
}

#[test]
fn the_best_tier_is_the_default() {
    let best = *tiers::present().last().unwrap();
    for settings in [&[][..], &[("TENON_CPU", "")]] {
        alone(settings, || assert_eq!(tier(), best));
    }
}

#[test]
fn tenon_cpu_is_a_cap_and_not_a_demand() {
    let best = *tiers::present().last().unwrap();
    let highest = if cfg!(target_arch = "x86_64") { "amx" } else { "neon-dotprod" };
    alone(&[("TENON_CPU", highest)], || assert_eq!(tier(), best));
    if cfg!(target_arch = "x86_64") {
        let below_amx = tiers::present().into_iter().rfind(|&tier| tier != "amx").unwrap();
        alone(&[("TENON_CPU", "avx512")], || assert_eq!(tier(), below_amx));
    }
    alone(&[("TENON_CPU", " Scalar ")], || assert_eq!(tier(), "scalar"));
}

#[test]
fn the_library_prints_only_when_asked() {
    for settings in [&[][..], &[("TENON_LOG", "0")], &[("TENON_LOG", "1")]] {
        let printed = alone(settings, || {
            multiply();
            floats(&[2]).reshape(&[3]).unwrap_err();
        });
        match (printed, settings) {
            (Some(printed), [(_, "1")]) => assert!(printed.starts_with("tenon: "), "{printed:?}"),
            (Some(printed), _) => assert_eq!(printed, ""),
            (None, _) => {}
        }
    }
}

#[test]
fn a_call_overrides_tenon_threads_until_it_asks_for_the_default() {
    alone(&[("TENON_THREADS", "3")], || {
        assert_eq!(threads(), 3);
        set_threads(1024);
        assert_eq!(threads(), 1024);
        fails(call!(tenon_set_threads(1025)), Argument, "1025");
        assert_eq!(threads(), 1024);
        set_threads(0);
        assert_eq!(threads(), 3);
    });
}

#[cfg(target_os = "linux")]
mod linux {
    use std::path::{Path, PathBuf};

    use super::*;
    use crate::threads::passes_in_child;

    fn running_threads() -> usize {
        std::fs::read_dir("/proc/self/task").unwrap().count()
    }

    #[test]
    fn workers_start_only_when_there_is_work_to_share() {
        alone(&[("TENON_THREADS", "3")], || {
            let (before, small) = (running_threads(), floats(&[4, 4]));
            small.matmul(&small).unwrap();
            assert_eq!(running_threads(), before);
            multiply();
            // None is started that would have no core to run on.
            let cores = std::thread::available_parallelism().unwrap().get();
            assert_eq!(running_threads(), before + cores.min(3) - 1);
        });
    }

    /// Confines a thread, or with 0 this one, to the CPUs that `keeps`, and gives its former mask.
    fn confine(thread: i32, keeps: impl Fn(usize) -> bool) -> libc::cpu_set_t {
        // SAFETY: an empty set is all zeros, and the size given is the sets' own.
        unsafe {
            let [mut former, mut cpus]: [libc::cpu_set_t; 2] = std::mem::zeroed();
            (0..libc::CPU_SETSIZE as usize)
                .filter(|&cpu| keeps(cpu))
                .for_each(|cpu| libc::CPU_SET(cpu, &mut cpus));
            assert_eq!(libc::sched_getaffinity(thread, size_of_val(&cpus), &mut former), 0);
            assert_eq!(libc::sched_setaffinity(thread, size_of_val(&cpus), &cpus), 0);
            former
        }
    }

    /// To the CPU that this thread is on.
    fn pin(thread: i32) -> libc::cpu_set_t {
        // SAFETY: it only asks.
        let here = unsafe { libc::sched_getcpu() } as usize;
        confine(thread, |cpu| cpu == here)
    }

    fn status(task: impl AsRef<Path>, key: &str) -> String {
        let text = std::fs::read_to_string(task.as_ref().join("status")).unwrap();
        text.lines().find_map(|line| line.strip_prefix(key)).unwrap().trim().into()
    }

    fn cpus_of(task: impl AsRef<Path>) -> String {
        status(task, "Cpus_allowed_list:")
    }

    fn workers() -> Vec<PathBuf> {
        let tasks = std::fs::read_dir("/proc/self/task").unwrap().map(|it| it.unwrap().path());
        tasks.filter(|task| status(task, "Name:").starts_with("tenon-")).collect()
    }

    #[test]
    fn a_process_that_starts_on_one_cpu_stays_there() {
        // The new process inherits it, as from `taskset`.
        let former = pin(0);
        alone(&[], || {
            assert_eq!(threads(), 1);
            set_threads(2);
            multiply();
            assert!(workers().is_empty());
        });
        // SAFETY: the number is inside the set.
        confine(0, |cpu| unsafe { libc::CPU_ISSET(cpu, &former) });
    }

    #[test]
    fn workers_have_the_cores_of_the_process_whoever_starts_them() {
        for pinned in ["the caller", "the main thread too", "a thread that forks"] {
            alone(&[("TENON_TEST_RUN", pinned)], || {
                let cores = std::thread::available_parallelism().unwrap().get();
                let all = cpus_of("/proc/self");
                pin(0);
                let own = cpus_of("/proc/thread-self");
                let check = || {
                    assert_eq!(threads(), cores);
                    multiply();
                    assert_eq!(workers().is_empty(), cores == 1);
                    workers().iter().for_each(|worker| assert_eq!(cpus_of(worker), all));
                    assert_eq!(cpus_of("/proc/thread-self"), own);
                };
                if pinned == "the main thread too" {
                    pin(std::process::id() as i32);
                } else if pinned == "a thread that forks" {
                    assert!(passes_in_child(&check));
                }
                check();
                assert!(passes_in_child(&check));
            });
        }
    }

    #[test]
    fn workers_take_no_policy_and_no_signal_mask_from_the_thread_that_starts_them() {
        alone(&[], || {
            // SAFETY: each call is given a valid set or parameter, and changes only this thread.
            unsafe {
                let mut signals = std::mem::zeroed();
                libc::sigfillset(&mut signals);
                libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
                assert_eq!(libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed()), 0);
            }
            multiply();
            for worker in workers() {
                let blocked = u64::from_str_radix(&status(&worker, "SigBlk:"), 16).unwrap();
                let is_blocked = |signal: i32| blocked >> (signal - 1) & 1 != 0;
                assert!(is_blocked(libc::SIGINT) && !is_blocked(libc::SIGSEGV));
                let thread = status(&worker, "Pid:").parse().unwrap();
                // SAFETY: it only asks.
                assert_eq!(unsafe { libc::sched_getscheduler(thread) }, libc::SCHED_OTHER);
            }
        });
    }
}
