//! Many host threads at once, and forks in the midst of them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::{Handle, Index, Shape};
use tenon::ffi::Op;

use crate::borrow::Host;
use crate::common::abi::{Tensor, c_text, cpu, set_threads};
use crate::support::{Scratch, alone, fails, floats};

const POOL: &[(&str, &str)] = &[("TENON_THREADS", "3")];

fn assert_squares(ones: &Tensor) {
    let size = ones.shape()[0] as f64;
    assert!(ones.matmul(ones).unwrap().values().iter().all(|&value| value == size));
}

/// Whether `body` runs to its end in a forked child.
pub fn passes_in_child(body: &dyn Fn()) -> bool {
    // SAFETY: the child runs only `body`, and leaves without returning into the test harness.
    unsafe {
        let (child, mut status) = (libc::fork(), -1);
        if child == 0 {
            // Turns a hang into a failure.
            libc::alarm(300);
            libc::_exit(catch_unwind(AssertUnwindSafe(body)).is_err().into());
        }
        child > 0 && libc::waitpid(child, &mut status, 0) == child && status == 0
    }
}

/// Runs `body` while each of `background` is called over and over on a thread of its own.
fn meanwhile(background: &[&(dyn Fn() + Sync)], body: &dyn Fn()) {
    let done = &AtomicBool::new(false);
    thread::scope(|scope| {
        for work in background {
            scope.spawn(move || {
                while !done.load(SeqCst) {
                    work();
                }
            });
        }
        let outcome = catch_unwind(AssertUnwindSafe(body));
        done.store(true, SeqCst);
        outcome.unwrap();
    });
}

#[test]
fn a_tensor_may_pass_from_thread_to_thread() {
    let x = thread::spawn(|| cpu().tensor(F32, &[2], &[1.0, 2.0])).join().unwrap();
    let doubled = thread::spawn(move || x.binary(Op::Add, &x).unwrap()).join().unwrap();
    assert_eq!(thread::spawn(move || doubled.values()).join().unwrap(), [2.0, 4.0]);
}

#[test]
fn a_thread_with_a_small_stack_can_run_large_ops() {
    let work = || {
        let ones = cpu().full(F32, &[256, 256], 1.0).unwrap();
        assert_squares(&ones);
        let attended = compute!(tenon_attention(ones.0, ones.0, ones.0, std::ptr::null())).unwrap();
        let total = attended.linear(&ones.cast(Q4_0).unwrap()).unwrap().reduce(Op::Mean, &[0, 1]);
        assert!((total.unwrap().values()[0] - 256.0).abs() < 0.01);
    };
    // What musl gives a thread by default.
    thread::Builder::new().stack_size(128 << 10).spawn(work).unwrap().join().unwrap();
}

#[test]
fn many_threads_share_operands_and_get_the_same_bits() {
    alone(POOL, || {
        let x = compute!(tenon_normal(cpu().0, F32 as i32, [96, 512].as_ptr(), 2, 0.0, 1.0, 1))
            .unwrap();
        let model = |w: &Tensor| {
            let scores = x.linear(w).unwrap();
            compute!(tenon_softmax(scores.0, -1)).unwrap().matmul(&x).unwrap().read().unwrap()
        };
        let expected = model(&x.cast(Q8_0).unwrap());
        for _ in 0..5 {
            // New weights each time, so that the threads race to repack them.
            let (w, model, expected) = (&x.cast(Q8_0).unwrap(), &model, &expected);
            thread::scope(|scope| {
                for size in 2..10 {
                    scope.spawn(move || {
                        for _ in 0..4 {
                            assert!(model(w) == *expected);
                            fails(floats(&[size]).reshape(&[1]), Shape, &format!("x is [{size}]"));
                        }
                    });
                }
            });
        }
        drop(x);
        assert_eq!(cpu().memory().in_use, 0);
    });
}

#[test]
fn the_pool_and_the_cache_can_be_changed_under_running_ops() {
    alone(POOL, || {
        let ones = cpu().full(F32, &[200, 200], 1.0).unwrap();
        let resize = || [1, 4, 2, 7, 0].into_iter().for_each(set_threads);
        let trim = || call!(tenon_memory_trim(cpu().0)).unwrap();
        meanwhile(&[&resize, &trim], &|| (0..60).for_each(|_| assert_squares(&ones)));
    });
}

#[test]
fn only_one_of_two_racing_frees_succeeds() {
    let handles: Vec<_> = (0..20_000).map(|_| ask!(tenon_scalar_i64(1)).unwrap()).collect();
    let free_all = || handles.iter().filter(|&&it| call!(tenon_tensor_free(it)).is_ok()).count();
    let freed =
        thread::scope(|scope| [(); 2].map(|()| scope.spawn(free_all)).map(|it| it.join().unwrap()));
    assert_eq!(freed[0] + freed[1], handles.len());
}

#[test]
fn a_race_on_values_gives_some_result_and_never_a_crash() {
    const LENGTH: usize = 20_000;
    let (x, indices) = (floats(&[LENGTH]), cpu().counting(I64, &[LENGTH]));
    let index_bytes = [indices.read().unwrap(), vec![0x7f; 8 * LENGTH]];
    let value_bytes =
        [x.read().unwrap(), x.unary(Op::Sin).unwrap().read().unwrap(), vec![0xff; 4 * LENGTH]];
    let scribble = || {
        index_bytes.iter().rev().for_each(|bytes| indices.write(bytes).unwrap());
        value_bytes.iter().for_each(|bytes| x.write(bytes).unwrap());
    };
    meanwhile(&[&scribble], &|| {
        for _ in 0..100 {
            let picks = [
                compute!(tenon_take(x.0, indices.0, 0)),
                compute!(tenon_take_along(x.0, indices.0, 0)),
                compute!(tenon_scatter_add(x.0, indices.0, x.0, 0)),
            ];
            picks
                .into_iter()
                .filter(Result::is_err)
                .for_each(|failed| fails(failed, Index, "out of range"));
            for positions in [compute!(tenon_argsort(x.0, 0, 0)), x.reduce(Op::Argmax, &[0])] {
                assert!(
                    positions.unwrap().values().iter().all(|it| (0.0..LENGTH as f64).contains(it))
                );
            }
        }
    });
}

/// A request that took effect in a call would abort the process.
#[test]
fn a_cancellation_waits_until_the_call_is_over() {
    const ENABLED: i32 = if cfg!(target_os = "macos") { 1 } else { 0 };
    unsafe extern "C" {
        fn pthread_setcancelstate(state: i32, former: *mut i32) -> i32;
    }
    alone(&[("TENON_THREADS", "3"), ("TENON_LOG", "1")], || {
        let scratch = Scratch::new();
        let path = c_text(scratch.0.join("x.npy").to_str().unwrap());
        let work = || {
            // SAFETY: only the library reaches a cancellation point before they are turned off.
            unsafe { libc::pthread_cancel(libc::pthread_self()) };
            drop(crate::support::weak_float(1.0));
            let (ones, null) = (cpu().full(F32, &[256, 256], 1.0).unwrap(), std::ptr::null());
            assert_squares(&ones);
            call!(tenon_save(path.as_ptr(), 0, null, &ones.0, 1, null.cast())).unwrap();
            let file = ask!(tenon_file_open(path.as_ptr())).unwrap();
            let name = crate::common::abi::listed_text(&|text, room, size| {
                call!(tenon_file_name(file, 0, text.cast(), room, size))
            });
            make!(tenon_file_tensor(file, c_text(&name).as_ptr(), cpu().0)).unwrap();
            call!(tenon_file_free(file)).unwrap();
            let mut state = -1;
            // SAFETY: it writes one local.
            unsafe { pthread_setcancelstate(1 - ENABLED, &mut state) };
            state
        };
        assert_eq!(thread::scope(|scope| scope.spawn(work).join().unwrap()), ENABLED);
    });
}

#[test]
fn parent_and_child_both_go_on_after_a_fork() {
    alone(POOL, || {
        let ones = cpu().full(F32, &[256, 256], 1.0).unwrap();
        assert_squares(&ones);
        assert!(passes_in_child(&|| {
            assert_squares(&ones);
            assert!(passes_in_child(&|| assert_squares(&ones)));
        }));
        assert_squares(&ones);
    });
}

#[test]
fn a_child_works_whatever_other_threads_were_doing_at_the_fork() {
    alone(POOL, || {
        let (ones, host) = (cpu().full(F32, &[128, 128], 1.0).unwrap(), Host::new(&[1.0; 1 << 16]));
        let (w, lent) = (ones.cast(Q4_0).unwrap(), host.lend(&[256, 256]).unwrap());
        let blocks = w.read().unwrap();
        let allocate = || {
            drop([floats(&[3]), cpu().full(U8, &[1 << 20], 0.0).unwrap()]);
            call!(tenon_memory_trim(cpu().0)).unwrap();
        };
        let repack = || {
            w.write(&blocks).unwrap();
            (0..2).for_each(|_| drop(ones.linear(&w).unwrap()));
        };
        let in_child = || {
            assert_squares(&ones);
            allocate();
            assert!(
                ones.linear(&w).unwrap().values().iter().all(|value| (value - 128.0).abs() < 0.01)
            );
            // The threads that were using the loan don't exist here, so this must not wait.
            call!(tenon_tensor_revoke(lent.0)).unwrap();
            fails(lent.read(), Handle, "revoked");
        };
        meanwhile(&[&allocate, &repack, &|| assert_squares(&lent)], &|| {
            assert!((0..60).all(|_| passes_in_child(&in_child)));
        });
    });
}
