//! "auto" on a GPU that is slow, fails or faults.

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::Device;
use tenon::ffi::{Op, Reason, Strategy};

use super::placement::{SIDE, WEIGHT_BYTES, assert_ran, start, weight};
use super::programs::{TINY_GPU, assert_both_sides_worked, place_at_random, run_program};
use crate::common::abi::{Backend, cpu};
use crate::common::auto::*;
use crate::common::rng::Rng;
use crate::machine::{Machine, as_child, gpu, on_the_stand_in};
use crate::stand_in::{fail, get, set};
use crate::support::{Scratch, fails};

const FAILURES: [&str; 4] = ["allocations", "uploads", "downloads", "launches"];

#[test]
fn a_long_queue_sends_independent_work_to_the_cpu() {
    on_the_stand_in(|gpu| {
        // So slow that the real time which passes hardly shortens the queue.
        let on_cpu =
            tenon::ffi::tenon_rates { throughput: 1e5, bandwidth: 1e9, ..sized!(tenon_rates) };
        let on_gpu = tenon::ffi::tenon_rates { throughput: 2e5, transfer_bandwidth: 1e9, ..on_cpu };
        call!(tenon_auto_set_rates(cpu().0, &on_cpu)).unwrap();
        call!(tenon_auto_set_rates(gpu.0, &on_gpu)).unwrap();
        let w = weight();
        // The CPU takes twice as long, so it helps once the queue is over eight products long.
        let mut products: Vec<_> = (0..9).map(|_| w.matmul(&w).unwrap()).collect();
        assert_eq!(totals(cpu()).ops, 0);
        products.push(w.matmul(&w).unwrap());
        assert_ran(cpu(), Reason::Queue);
        let operands = [w.0; 2];
        let estimate = || ask_struct!(tenon_auto_estimate(gpu.0, Op::Matmul as i32, operands.as_ptr(), 2) -> tenon_estimate);
        assert!(estimate().unwrap().wait > 100.0);
        call!(tenon_synchronize(auto().0)).unwrap();
        assert_eq!(estimate().unwrap().wait, 0.0);
        w.matmul(&w).unwrap();
        assert_ran(gpu, Reason::Cheapest);
        assert!(products.iter().all(|product| product.values()[0] == 1.0 / SIDE as f64));
    });
}

#[test]
fn a_failed_eviction_or_transfer_loses_nothing() {
    on_the_stand_in(|gpu| {
        start(gpu);
        set_strategy(Strategy::PreferGpu);
        call!(tenon_auto_set_device_limit(3 * WEIGHT_BYTES / 2)).unwrap();
        let only_there = auto().full(F32, &[SIDE, SIDE], 7.0).unwrap();
        fail("downloads", 0, i64::MAX);
        let next = auto().full(F32, &[SIDE, SIDE], 8.0).unwrap();
        assert_ran(cpu(), Reason::NoMemory);
        fails(only_there.read(), Device, "copying");
        fail("downloads", 0, 0);
        assert_eq!([&only_there, &next].map(|x| x.values()[9]), [7.0, 8.0]);

        call!(tenon_auto_set_device_limit(0)).unwrap();
        for kind in ["uploads", "launches"] {
            fail(kind, 0, 1);
            assert_eq!(next.unary(Op::Neg).unwrap().values()[9], -8.0);
            assert_ran(cpu(), Reason::Failure);
        }
        assert_eq!(next.unary(Op::Neg).unwrap().values()[9], -8.0);
        assert_ran(gpu, Reason::Strategy);
    });
}

#[test]
fn after_a_device_fault_the_cpu_goes_on() {
    on_the_stand_in(|gpu| {
        start(gpu);
        let w = weight();
        let only_there = w.matmul(&w).unwrap();
        call!(tenon_synchronize(auto().0)).unwrap();
        set("faulted", 1);
        assert_eq!(w.matmul(&w).unwrap().values()[0], 1.0 / SIDE as f64);
        let launches = get("launches");
        w.matmul(&w).unwrap();
        assert_ran(cpu(), Reason::Failure);
        assert_eq!(get("launches"), launches);
        fails(only_there.unary(Op::Neg), Device, "the GPU's driver failed");
    });
}

#[test]
fn while_the_driver_fails() {
    on_the_stand_in(|gpu| {
        inject_rates(gpu, 1e-7);
        let disturb = |rng: &mut Rng| {
            place_at_random(rng);
            // This forgets that the GPU was full, and the trim makes it ask the driver.
            call!(tenon_auto_set_device_limit(TINY_GPU)).unwrap();
            call!(tenon_memory_trim(auto().0)).unwrap();
            fail(rng.pick(&FAILURES), rng.below(3) as i64, rng.pick(&[0, 1, i64::MAX]));
        };
        for seed in 100..124 {
            run_program(seed, &disturb, &|| FAILURES.iter().for_each(|kind| fail(kind, 0, 0)));
        }
        assert_both_sides_worked(gpu);
        call!(tenon_memory_trim(auto().0)).unwrap();
        assert_eq!(get("live_allocations"), 0);
    });
}

#[test]
fn a_job_that_fails_between_launches_leaves_one_set_of_values() {
    on_the_stand_in(|gpu| {
        start(gpu);
        set_strategy(Strategy::GpuOnly);
        let (x, indices) = (auto().counting(F32, &[4]), auto().tensor(I64, &[1], &[2.0]));
        for to_pass in 0.. {
            let into = auto().tensor(F32, &[4], &[7.0; 4]);
            into.unary(Op::Neg).unwrap();
            fail("launches", to_pass, 1);
            let outcome = compute!(tenon_scatter_add(x.0, indices.0, indices.0, 0), into.0);
            fail("launches", 0, 0);
            let wanted = if outcome.is_ok() { [0.0, 1.0, 4.0, 3.0] } else { [7.0; 4] };
            assert_eq!([into.values(), into.unary(Op::Abs).unwrap().values()], [wanted; 2]);
            if outcome.is_ok() {
                return assert!(to_pass > 1);
            }
        }
    });
}

#[test]
fn profiling_goes_on_after_a_device_fault() {
    on_the_stand_in(|gpu| {
        start(gpu);
        let w = weight();
        w.matmul(&w).unwrap();
        call!(tenon_auto_set_profiling(1)).unwrap();
        set("faulted", 1);
        assert_eq!(w.matmul(&w).unwrap().values()[0], 1.0 / SIDE as f64);
        call!(tenon_synchronize(auto().0)).unwrap();
    });
}

#[test]
fn a_kernel_that_never_loads_is_given_up() {
    on_the_stand_in(|gpu| {
        start(gpu);
        set_strategy(Strategy::PreferGpu);
        fail("loads", 0, i64::MAX);
        for _ in 0..10 {
            assert_eq!(weight().unary(Op::Abs).unwrap().values()[0], 1.0 / SIDE as f64);
            assert_ran(cpu(), Reason::Failure);
        }
        assert_eq!(get("compiles"), 3);
    });
}

#[test]
fn a_gpu_that_was_too_full_to_measure_is_measured_later() {
    let launch =
        |gpu: Backend| ask_struct!(tenon_auto_get_rates(gpu.0) -> tenon_rates).unwrap().launch;
    let is_child = as_child(|| {
        call!(tenon_auto_set_device_limit(1)).unwrap();
        assert_eq!(weight().unary(Op::Abs).unwrap().values()[0], 1.0 / SIDE as f64);
        assert_eq!(launch(gpu()), f64::INFINITY);
        call!(tenon_auto_set_device_limit(0)).unwrap();
        assert!(launch(gpu()) < 1.0);
    });
    if !is_child {
        Machine::stand_in().with("TENON_CACHE_DIR", &Scratch::new().0).run();
    }
}
