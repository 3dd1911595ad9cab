//! Generated kernels give what the same calls give one by one.

use tenon::ffi::DType::{self, *};
use tenon::ffi::Op::{self, *};

use crate::common::abi::{Backend, Tensor};
use crate::common::array::count;
use crate::common::graph::Graph;
use crate::common::rng::Rng;
use crate::formulas::{adam, layer_norm, number, over, softmax, with};
use crate::machine::{on_any_gpu, on_the_stand_in};
use crate::stand_in::get;

/// From -2 to 2, in steps that every float dtype holds.
fn noise(gpu: Backend, dtype: DType, shape: &[usize], seed: u64) -> Tensor {
    let mut rng = Rng(seed);
    let values = (0..count(shape)).flat_map(|_| (rng.below(257) as f32 / 64.0 - 2.0).to_ne_bytes());
    gpu.upload(F32, shape, &values.collect::<Vec<_>>()).unwrap().cast(dtype).unwrap()
}

fn floats(x: &Tensor) -> Vec<f64> {
    let bytes = x.cast(F64).unwrap().read().unwrap();
    bytes.as_chunks().0.iter().copied().map(f64::from_ne_bytes).collect()
}

/// Records `body` on the first inputs, which must make one fused step. Then it compares a run on each
/// with the calls, in outputs and in what is left in the inputs, to within `bound` times max(1, |y|).
fn check(inputs: &[&dyn Fn() -> Vec<Tensor>], bound: f64, body: impl Fn(&[Tensor]) -> Vec<Tensor>) {
    let first = inputs[0]();
    let graph = Graph::record(&first.iter().collect::<Vec<_>>(), || body(&first));
    let summary = graph.summary();
    assert_eq!(summary.matches("fused[").count(), 1, "{summary}");
    for make in inputs {
        let (called, given) = (make(), make());
        let want = body(&called);
        let got = graph.run_into(&given.iter().collect::<Vec<_>>(), &vec![None; want.len()]);
        let pairs = got.unwrap().into_iter().chain(given).zip(want.into_iter().chain(called));
        for (number, (got, want)) in pairs.enumerate() {
            for (i, (got, want)) in floats(&got).into_iter().zip(floats(&want)).enumerate() {
                let is_near = want.is_finite() && (got - want).abs() <= bound * want.abs().max(1.0);
                let is_right = is_near || got == want || got.is_nan() && want.is_nan();
                assert!(is_right, "element {i} of tensor {number} is {got}, not {want}\n{summary}");
            }
        }
    }
}

/// Twice the ops' own bound. The calls round each 16-bit intermediate, and a program does not.
fn bound(dtype: DType) -> f64 {
    match dtype {
        F64 => 2e-12,
        F32 => 4e-5,
        F16 => 1e-2,
        _ => 8e-2,
    }
}

fn chain(gpu: Backend, [rows, columns]: [usize; 2]) {
    let from = |start: i64| {
        let x = noise(gpu, F32, &[rows, columns.next_multiple_of(4) + 4], 1);
        let x = x.slice(1, start, start + columns as i64, 1).unwrap();
        let turned = noise(gpu, I32, &[columns, rows], 2).transpose(&[1, 0]).unwrap();
        vec![x, turned, noise(gpu, F16, &[columns], 3), noise(gpu, F32, &[rows, 1], 4)]
    };
    check(&[&|| from(0), &|| from(1)], 0.0, |x| {
        let sum = with(&with(&x[0], Mul, &x[3]), Add, &x[2]).cast(F16).unwrap().cast(F32).unwrap();
        let is_above = with(&sum, Gt, &x[0]);
        let other = number(&with(&sum, Div, &x[1]).unary(Gelu).unwrap(), Pow, 2.0);
        let chosen = compute!(tenon_where(is_above.0, sum.0, other.0)).unwrap();
        compute!(tenon_binary(Sub as i32, x[0].0, chosen.0), x[0].0).unwrap();
        vec![is_above, number(&chosen, Mul, 100.0).cast(I8).unwrap()]
    });
}

fn optimizer(gpu: Backend, size: usize) {
    let state = || (0..4).map(|seed| noise(gpu, F32, &[size], seed)).collect();
    check(&[&state], 0.0, |x| adam(x, 1e-3));
}

fn norm(gpu: Backend, dtype: DType, [rows, length]: [usize; 2]) {
    let shapes: [&[_]; 3] = [&[rows, length], &[length], &[length]];
    let inputs = || shapes.iter().zip(1..).map(|(it, seed)| noise(gpu, dtype, it, seed)).collect();
    check(&[&inputs], bound(dtype), layer_norm);
}

fn reductions(gpu: Backend, dtype: DType, shape: &[usize], axes: &[i64]) {
    let inputs = || vec![noise(gpu, dtype, shape, 1), noise(gpu, dtype, shape, 2)];
    check(&[&inputs], bound(dtype), |x| {
        let gap = with(&x[0], Sub, &x[1]);
        let spread = over(&with(&gap, Mul, &gap), Mean, axes).unary(Sqrt).unwrap();
        vec![spread, over(&gap, Max, axes), over(&gap, Min, axes), gap]
    });
}

#[test]
fn a_chain_takes_any_layout_dtype_and_alignment() {
    on_any_gpu(|gpu| {
        chain(gpu, [70, 131]);
        optimizer(gpu, 9001);
    });
}

#[test]
fn rows_are_held_in_registers_or_read_again() {
    on_any_gpu(|gpu| {
        norm(gpu, F32, [5, 1000]);
        norm(gpu, F32, [2, 16_400]);
        let scores = || {
            let mut values = noise(gpu, F32, &[3 * 24], 1).values();
            values[..2].fill(f64::NEG_INFINITY);
            values[30] = f64::NAN;
            vec![gpu.tensor(F16, &[3, 24], &values)]
        };
        check(&[&scores], bound(F16), softmax);
    });
}

#[test]
fn reductions_take_any_axes() {
    on_any_gpu(|gpu| {
        reductions(gpu, F32, &[6, 3, 4000], &[0, 2]);
        reductions(gpu, F64, &[700, 37], &[0]);
    });
}

#[test]
fn a_partial_sum_that_overflows_spoils_nothing() {
    on_any_gpu(|gpu| {
        for (dtype, large) in [(F32, 2f64.powi(127)), (F64, 2f64.powi(1023))] {
            let row = |last: f64| [vec![large; 2048], vec![last; 2048]].concat();
            let rows = [large, -large, f64::NEG_INFINITY, f64::NAN].map(row).concat();
            check(&[&|| vec![gpu.tensor(dtype, &[4, 4096], &rows)]], 0.0, |x| {
                let negated = x[0].unary(Neg).unwrap();
                [Sum, Mean, Max].map(|op: Op| over(&negated, op, &[1])).into()
            });
        }
    });
}

#[test]
fn other_numbers_and_sizes_need_no_other_kernel_on_the_stand_in() {
    on_the_stand_in(|gpu| {
        let loads = [(9001, 1e-3), (9003, 0.5), (12_001, 7.0)].map(|(size, rate)| {
            let state = || (0..4).map(|seed| noise(gpu, F32, &[size], seed)).collect();
            check(&[&state], 0.0, |x| adam(x, rate));
            get("loads")
        });
        assert_eq!(loads, [loads[0]; 3]);
    });
}

#[test]
#[ignore = "it takes a real GPU"]
fn large_chains_are_right() {
    on_any_gpu(|gpu| {
        [[2, 3], [3000, 1024], [300_000, 3]].into_iter().for_each(|shape| chain(gpu, shape));
        [16, 1 << 22].into_iter().for_each(|size| optimizer(gpu, size));
    });
}

#[test]
#[ignore = "it takes a real GPU"]
fn large_rows_are_right() {
    on_any_gpu(|gpu| {
        for shape in [[5000, 4], [2000, 33], [2000, 768], [300, 4096], [150, 16_384], [2, 65_536]] {
            norm(gpu, F32, shape);
        }
        for (dtype, shape) in [(Bf16, [300, 4096]), (F16, [150, 20_000]), (F64, [500, 1002])] {
            norm(gpu, dtype, shape);
        }
        for shape in [[3000, 128], [200, 50_257]] {
            check(&[&|| vec![noise(gpu, F32, &shape, 1)]], bound(F32), softmax);
        }
    });
}

#[test]
#[ignore = "it takes a real GPU"]
fn large_reductions_are_right() {
    on_any_gpu(|gpu| {
        for axes in [&[0][..], &[1], &[2], &[0, 1], &[0, 2], &[0, 1, 2]] {
            reductions(gpu, F32, &[130, 50, 300], axes);
        }
        reductions(gpu, F64, &[3, 1_000_001], &[1]);
        reductions(gpu, Bf16, &[1 << 21], &[0]);
    });
}
