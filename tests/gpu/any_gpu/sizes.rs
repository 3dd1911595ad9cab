//! Limits, large tensors, and memory over a long run.

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::{Memory, Unsupported};
use tenon::ffi::Op;

use crate::common::abi::Tensor;
use crate::machine::on_any_gpu;
use crate::support::{fails, weak_float};

fn resident_bytes() -> usize {
    let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
    pages.split(' ').nth(1).unwrap().parse::<usize>().unwrap() * 4096
}

#[test]
fn memory_is_flat_over_a_hundred_thousand_ops() {
    on_any_gpu(|gpu| {
        let (x, one) = (gpu.full(F32, &[400], 0.0).unwrap(), weak_float(1.0));
        let run = |ops: usize| {
            for round in 0..ops / 4 {
                let part = x.slice(0, 0, 1 + round as i64 % 400, 1).unwrap();
                let sum = part.binary(Op::Add, &one).unwrap().unary(Op::Neg).unwrap();
                let narrow = sum.cast(F16).unwrap();
                compute!(tenon_unary(Op::Abs as i32, narrow.0), narrow.0).unwrap();
                if round % 100 == 0 {
                    assert_eq!(narrow.values()[0], 1.0);
                }
            }
            call!(tenon_synchronize(gpu.0)).unwrap();
            let memory = gpu.memory();
            let from_driver = memory.allocations - memory.cache_hits;
            ([memory.in_use, memory.cached, from_driver], resident_bytes())
        };
        let (before, after) = (run(8000), run(100_000));
        assert_eq!(after.0, before.0);
        // A leak of 40 bytes an op would show.
        assert!(after.1 < before.1 + 4_000_000, "the host's grew from {} to {}", before.1, after.1);
    });
}

#[test]
fn a_memory_limit_holds_and_the_cache_yields_to_it() {
    on_any_gpu(|gpu| {
        call!(tenon_memory_set_limit(gpu.0, 8 << 20)).unwrap();
        drop(gpu.full(U8, &[5 << 20], 1.0).unwrap());
        let kept = gpu.full(U8, &[7 << 20], 1.0).unwrap();
        assert_eq!((gpu.memory().in_use, gpu.memory().cached), (7 << 20, 0));
        fails(kept.unary(Op::Neg), Memory, "would pass the limit");
        call!(tenon_memory_set_limit(gpu.0, 0)).unwrap();
        assert_eq!(kept.unary(Op::Neg).unwrap().read().unwrap()[7], 255);
    });
}

#[test]
fn the_limits_are_as_stated_and_one_more_is_refused() {
    on_any_gpu(|gpu| {
        let held = gpu.info().memory as i64 / 4;
        assert!(gpu.supports(Op::Add, &[F32, F32], held.min(512 << 20)).unwrap());
        assert!(gpu.supports(Op::Attention, &[F32; 3], held.min(128 << 20)).unwrap());
        assert!(gpu.supports(Op::Neg, &[F32], held).unwrap());
        assert!(!gpu.supports(Op::Neg, &[F32], held + 1).unwrap());
        let huge = gpu.counting(F32, &[1]).broadcast(&[held as usize + 1]).unwrap();
        fails(huge.unary(Op::Neg), Unsupported, &format!("limit is {held}"));
        assert_eq!(gpu.memory().allocations, 1);
    });
}

fn extremes(x: &Tensor) -> [f64; 2] {
    let axes: Vec<_> = (0..x.shape().len() as i64).collect();
    [Op::Min, Op::Max].map(|op| x.reduce(op, &axes).unwrap().values()[0])
}

#[test]
#[ignore = "it needs a real GPU"]
fn ops_run_at_512m_elements_and_attention_at_128m() {
    on_any_gpu(|gpu| {
        // Two f16 tensors of 1 GiB.
        let x = gpu.full(F16, &[1 << 14, 1 << 15], 1.0).unwrap();
        let last = x.slice(0, -1, i64::MAX, 1).unwrap().slice(1, -1, i64::MAX, 1).unwrap();
        last.write(&[0x00, 0x42]).unwrap();
        let doubled = x.binary(Op::Add, &x).unwrap();
        assert_eq!(extremes(&doubled), [2.0, 6.0]);
        let flat = doubled.reshape(&[1 << 29]).unwrap();
        assert_eq!(flat.reduce(Op::Argmax, &[0]).unwrap().values(), [f64::from((1 << 29) - 1)]);
        drop((x, last, doubled, flat));

        for (queries, keys) in [(1, 1 << 15), (1 << 15, 16)] {
            let q = gpu.full(F16, &[32, queries, 128], 0.125).unwrap();
            let kv = gpu.full(F16, &[32, keys, 128], 0.5).unwrap();
            let mixed =
                compute!(tenon_attention(q.0, kv.0, kv.0, &sized!(tenon_attention_options)));
            assert_eq!(extremes(&mixed.unwrap()), [0.5, 0.5]);
        }
    });
}
