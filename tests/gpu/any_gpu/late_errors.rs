//! Errors that a kernel finds after its call has returned.

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::{Dtype, Index};
use tenon::ffi::{Op, Strategy};

use crate::common::abi::{Backend, Result, Tensor, cpu};
use crate::common::auto::{auto, inject_rates, is_resident, set_strategy};
use crate::machine::on_any_gpu;
use crate::support::fails;

/// Elements 1 and `index` of `[0, 1, 2]`.
fn take(backend: Backend, index: f64, into: Option<&Tensor>) -> Result<Tensor> {
    let (x, at) = (backend.counting(F32, &[3]), backend.tensor(I32, &[2], &[1.0, index]));
    compute!(tenon_take(x.0, at.0, 0), into.map_or(tenon::ffi::TENON_NEW, |into| into.0))
}

fn synchronize(backend: Backend) -> Result<()> {
    call!(tenon_synchronize(backend.0))
}

fn on_gpu_and_auto(body: fn(Backend)) {
    on_any_gpu(|gpu| {
        body(gpu);
        inject_rates(gpu, 1e-7);
        set_strategy(Strategy::GpuOnly);
        body(auto());
    });
}

#[test]
fn every_read_of_what_came_of_a_bad_index_fails() {
    on_gpu_and_auto(|backend| {
        let before = take(backend, 2.0, None).unwrap();
        let (bad, worse) = (take(backend, 3.0, None).unwrap(), take(backend, -4.0, None).unwrap());
        let after = take(backend, -3.0, None).unwrap().binary(Op::Add, &before).unwrap();
        let early = bad.unary(Op::Neg).unwrap().binary(Op::Add, &before).unwrap();
        for _ in 0..2 {
            assert_eq!([before.values(), after.values()], [[1.0, 2.0], [2.0, 2.0]]);
            let parts = [before.0, bad.0];
            let joined = compute!(tenon_concat(parts.as_ptr(), 2, 0)).unwrap();
            let views = [bad.slice(0, 1, 2, 1), bad.broadcast(&[3, 2]), bad.reduce(Op::Sum, &[0])];
            for x in views.map(Result::unwrap).iter().chain([&bad, &early, &joined]) {
                fails(x.read(), Index, "hold 3, and the axis has size 3");
                fails(make!(tenon_to(x.0, cpu().0)), Index, "hold 3");
            }
        }
        fails(synchronize(backend), Index, "hold -4");
        synchronize(backend).unwrap();
        fails(worse.read(), Index, "hold -4");

        bad.slice(0, 0, 1, 1).unwrap().write(&5f32.to_ne_bytes()).unwrap();
        fails(bad.read(), Index, "hold 3");
        bad.slice(0, 1, 2, 1).unwrap().write(&6f32.to_ne_bytes()).unwrap();
        take(backend, 0.0, Some(&worse)).unwrap();
        assert_eq!([bad.values(), worse.values()], [[5.0, 6.0], [1.0, 0.0]]);
        fails(early.read(), Index, "hold 3");
    });
}

#[test]
fn an_into_has_its_old_values_once_the_host_has_been_told() {
    on_gpu_and_auto(|backend| {
        let into = backend.full(F32, &[2], 9.0).unwrap();
        take(backend, 3.0, Some(&into)).unwrap();
        let negated = into.unary(Op::Neg).unwrap();
        let other = move || backend.counting(F32, &[2]).unary(Op::Neg).unwrap().values();
        assert_eq!(std::thread::spawn(other).join().unwrap(), [0.0, -1.0]);
        fails(negated.read(), Index, "hold 3");
        fails(negated.read(), Index, "hold 3");
        assert_eq!([into.values(), into.unary(Op::Neg).unwrap().values()], [[9.0; 2], [-9.0; 2]]);
        synchronize(backend).unwrap();

        let blocks = backend.full(Q4_0, &[4096], 1.0).unwrap();
        call!(tenon_assign(backend.full(F32, &[], 6e5).unwrap().0, blocks.0)).unwrap();
        fails(synchronize(backend), Dtype, "600000");
        assert_eq!(blocks.values(), [1.0; 4096]);
    });
}

#[test]
fn an_error_stays_in_its_part_of_a_buffer() {
    on_any_gpu(|gpu| {
        let buffer = gpu.counting(F32, &[8]);
        let [front, gapped] =
            [(0, 2, 1), (2, 6, 2)].map(|it| buffer.slice(0, it.0, it.1, it.2).unwrap());
        call!(tenon_assign(take(gpu, 3.0, None).unwrap().0, gapped.0)).unwrap();
        assert_eq!(front.values(), [0.0, 1.0]);
        fails(buffer.read(), Index, "hold 3");
        call!(tenon_assign(front.0, gapped.0)).unwrap();
        assert_eq!(buffer.values(), [0.0, 1.0, 0.0, 3.0, 1.0, 5.0, 6.0, 7.0]);
    });
}

#[test]
fn an_error_outlives_eviction_and_a_change_of_side() {
    on_any_gpu(|gpu| {
        inject_rates(gpu, 1e-7);
        set_strategy(Strategy::GpuOnly);
        let (bad, into) = (take(auto(), 3.0, None).unwrap(), auto().full(F32, &[2], 9.0).unwrap());
        take(auto(), 4.0, Some(&into)).unwrap();
        let good = take(auto(), 2.0, None).unwrap();
        call!(tenon_auto_set_device_limit(1)).unwrap();
        assert!(!is_resident(gpu, &good) && good.values() == [1.0, 2.0]);
        fails(into.read(), Index, "hold 4");
        assert_eq!(into.values(), [9.0; 2]);

        set_strategy(Strategy::CpuOnly);
        fails(bad.read(), Index, "hold 3");
        fails(bad.unary(Op::Neg), Index, "hold 3");
        assert_eq!(take(auto(), 0.0, Some(&bad)).unwrap().values(), [1.0, 0.0]);
    });
}

#[test]
fn broadcast_indices_take_no_more_memory_than_the_operands() {
    on_any_gpu(|gpu| {
        let (x, one) = (gpu.full(F32, &[4], 0.0).unwrap(), gpu.full(F32, &[], 1.0).unwrap());
        let at = gpu.tensor(U8, &[2], &[3.0, 1.0]).broadcast(&[100_000, 2]).unwrap();
        let added = compute!(tenon_scatter_add(x.0, at.0, one.0, 0)).unwrap();
        let written = compute!(tenon_scatter(x.0, at.0, one.0, 0)).unwrap();
        assert_eq!(
            [added.values(), written.values()],
            [[0.0, 1e5, 0.0, 1e5], [0.0, 1.0, 0.0, 1.0]]
        );
        let taken = compute!(tenon_take(x.0, at.0, 0)).unwrap();
        assert!(gpu.memory().peak < 4 * 200_000 + 100_000, "{}", gpu.memory().peak);
        assert_eq!(taken.shape(), [100_000, 2]);
    });
}
