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
    let highest = if cfg!(target_arch = "x86_64") { "avx512" } else { "neon-dotprod" };
    alone(&[("TENON_CPU", highest)], || assert_eq!(tier(), best));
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
    use super::*;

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

    #[test]
    fn an_affinity_of_one_cpu_gives_one_thread() {
        alone(&[], || {
            // SAFETY: an empty set is all zeros, and the size given is the set's own.
            let status = unsafe {
                let mut cpus: libc::cpu_set_t = std::mem::zeroed();
                libc::CPU_SET(libc::sched_getcpu() as usize, &mut cpus);
                // The process's main thread and this one, as `taskset` would leave them.
                [libc::getpid(), 0]
                    .map(|thread| libc::sched_setaffinity(thread, size_of_val(&cpus), &cpus))
            };
            assert_eq!(status, [0, 0]);
            let before = running_threads();
            multiply();
            assert_eq!((threads(), running_threads()), (1, before));
        });
    }
}
