//! Hosts with many threads, with forks, and with float traps.

use std::ffi::c_int;
use std::sync::Barrier;
use std::thread;

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::Unavailable;
use tenon::ffi::Op;

use crate::machine::{Machine, as_child, gpu, on_any_gpu};
use crate::sampler::Sampler;
use crate::support::{Scratch, fails, floats};

#[test]
fn threads_may_open_compile_and_compute_at_once() {
    const THREADS: usize = 8;
    let start = Barrier::new(THREADS);
    let work = |own: usize| {
        start.wait();
        let (gpu, length) = (gpu(), 100 + 37 * own);
        let step = gpu.full(I32, &[length], own as f64).unwrap();
        let mut sum = gpu.counting(I32, &[length]);
        for round in 1..=300 {
            sum = sum.binary(Op::Add, &step).unwrap();
            if round % 30 == 0 {
                let expected = (0..length).map(|i| (i + round * own) as f64);
                assert!(sum.values().into_iter().eq(expected));
                call!(tenon_memory_trim(gpu.0)).unwrap();
            }
        }
        // Some kernels take several launches, which other threads' launches now come between.
        let samples = Sampler::of_every_kernel(gpu).samples;
        (sum, samples.iter().map(|it| it.run().unwrap().read().unwrap()).collect::<Vec<_>>())
    };
    let is_child = as_child(|| {
        let results = thread::scope(|scope| {
            let threads: [_; THREADS] = std::array::from_fn(|own| scope.spawn(move || work(own)));
            threads.map(|thread| thread.join().unwrap())
        });
        assert!(results.iter().all(|result| result.1 == results[0].1));
        // Read and freed by a thread that did not make it.
        assert_eq!(results[2].0.values()[1], 601.0);
    });
    if !is_child {
        Machine::any_gpu().run();
    }
}

#[test]
fn a_forked_child_gets_an_error_and_keeps_the_cpu() {
    on_any_gpu(|gpu| {
        let x = gpu.counting(F32, &[3]);
        let queued = x.unary(Op::Neg).unwrap();
        let in_child = || {
            fails(x.unary(Op::Neg), Unavailable, "after a fork");
            fails(queued.read(), Unavailable, "after a fork");
            fails(gpu.upload(U8, &[1], &[7]), Unavailable, "after a fork");
            fails(call!(tenon_synchronize(gpu.0)), Unavailable, "after a fork");
            call!(tenon_tensor_free(x.0)).unwrap();
            call!(tenon_memory_trim(gpu.0)).unwrap();
            assert_eq!(floats(&[3]).unary(Op::Neg).unwrap().values(), [0.0, -1.0, -2.0]);
        };
        let mut status = -1;
        // SAFETY: the child leaves through `_exit`, and the parent waits for it.
        unsafe {
            match libc::fork() {
                0 => libc::_exit(std::panic::catch_unwind(in_child).is_err().into()),
                child => libc::waitpid(child, &mut status, 0),
            }
        };
        assert_eq!((status, queued.values()), (0, vec![0.0, -1.0, -2.0]));
    });
}

unsafe extern "C" {
    safe fn feenableexcept(traps: c_int) -> c_int;
    safe fn fedisableexcept(traps: c_int) -> c_int;
}

/// As under SBCL. The cache is empty, so that the compiler runs too.
#[test]
fn the_hosts_float_traps_reach_neither_driver_nor_compiler() {
    const INVALID_ZERO_AND_OVERFLOW: c_int = 0x01 | 0x04 | 0x08;
    let bytes = |values: [f32; 3]| values.map(f32::to_le_bytes).concat();
    let is_child = as_child(|| {
        let inputs = [bytes([0.0, 1.0, 3e38]), bytes([0.0, 0.0, 0.5])];
        feenableexcept(INVALID_ZERO_AND_OVERFLOW);
        let [a, b] = inputs.map(|input| gpu().upload(F32, &[3], &input).unwrap());
        let quotient = a.binary(Op::Div, &b).unwrap();
        quotient.read().unwrap();
        assert_eq!(fedisableexcept(INVALID_ZERO_AND_OVERFLOW), INVALID_ZERO_AND_OVERFLOW);
        assert_eq!(format!("{:?}", quotient.values()), "[NaN, inf, inf]");
    });
    if !is_child {
        Machine::any_gpu().with("TENON_CACHE_DIR", &Scratch::new().0).run();
    }
}
