//! Quantized products that are large enough to go through f16, beside the same products in f64.

use tenon::ffi::DType::{self, *};
use tenon::ffi::Op;

use crate::common::abi::{Tensor, cpu};
use crate::common::array::Array;
use crate::common::number::{Facts, QUANTIZED, power_of_two};
use crate::common::rng::Rng;
use crate::machine::{Machine, as_child, compiled, gpu};
use crate::support::Scratch;

/// Runs `body` in a child, and returns its log.
fn logged(machine: Machine, body: fn()) -> Option<String> {
    let cache = Scratch::new();
    let machine = machine.with("TENON_LOG", "1").with("TENON_CACHE_DIR", &cache.0);
    (!as_child(body)).then(|| machine.run())
}

/// Other GPUs may find other kernels faster.
fn assert_reached_on_hopper(log: Option<String>, variants: &[&str]) {
    if let Some(log) = log.filter(|log| log.contains("sm_90")) {
        let has_all = variants.iter().all(|it| log.contains(it));
        assert!(has_all && !compiled(&log).contains(&"quant_gemm"), "{log}");
    }
}

fn random(dtype: DType, shape: &[usize], seed: u64) -> Tensor {
    let (sizes, rank) = (shape.as_ptr().cast(), shape.len());
    let values = compute!(tenon_uniform(gpu().0, F32 as i32, sizes, rank, -1.0, 1.0, seed));
    values.unwrap().cast(dtype).unwrap()
}

/// Each term may be off by 1/254 of itself, which is less than the manual allows. The operands are
/// on the GPU, and `wide` takes them to where the reference is made.
fn assert_within_bound([x, w, bias]: [&Tensor; 3], wide: fn(&Tensor) -> Tensor) {
    let got = compute!(tenon_linear(x.0, w.0, bias.0)).unwrap();
    let (what, dtype) = (format!("{:?} by {} {:?}", x.shape(), w.dtype(), w.shape()), got.dtype());
    let [x, w, bias] = [x, w, bias].map(wide);
    let want = compute!(tenon_linear(x.0, w.0, bias.0)).unwrap().values();
    let sizes = x.unary(Op::Abs).unwrap().linear(&w.unary(Op::Abs).unwrap()).unwrap().values();
    for (i, ((got, want), size)) in got.values().into_iter().zip(want).zip(sizes).enumerate() {
        let bound = size / 254.0 + dtype.format().ulp(want.abs() + size / 254.0);
        let is_right =
            if want.is_finite() { (got - want).abs() <= bound } else { !got.is_finite() };
        assert!(is_right, "{dtype} {what}: element {i} is {got}, not {want}");
    }
}

fn on_the_gpu(x: &Tensor) -> Tensor {
    x.cast(F64).unwrap()
}

fn on_the_cpu(x: &Tensor) -> Tensor {
    cpu().upload(x.dtype(), &x.shape(), &x.read().unwrap()).unwrap().cast(F64).unwrap()
}

/// Most rows pick out one weight each, so that none hides in a sum. The first few, and some blocks
/// of the weights, are beyond what f16 holds.
fn check_extremes(format: DType, [m, n, k]: [usize; 3], wide: fn(&Tensor) -> Tensor) {
    let mut rng = Rng(format as u64);
    let mut x = vec![0.0; m * k];
    for (row, values) in x.chunks_mut(k).enumerate() {
        match row {
            0 => values.fill(1e28),
            1 => values.fill(-1e-41),
            // Line 0 has zeros under the huge block, so that only the small ones count.
            2 => {
                values.fill(1e-3);
                values[..32].fill(1e25);
            }
            3 => values[k - 1] = f64::NAN,
            4 => values[0] = f64::INFINITY,
            5 => {}
            _ => values[(k - 1) - (row - 6) % k] = power_of_two(row as i32 % 90 - 45) * 1.37,
        }
    }
    let mut w: Vec<_> = (0..n * k).map(|_| rng.below(2001) as f64 / 1000.0 - 1.0).collect();
    w[..256].fill(0.0);
    w[k..2 * k].iter_mut().for_each(|it| *it = it.abs() * 1.9e5);
    w[2 * k..3 * k].iter_mut().for_each(|it| *it *= 3e-5);
    w[n * k - 1] = f64::NAN;
    let x = gpu().put(&Array::of_reals(F32, &[m, k], &x));
    let w = gpu().tensor(F32, &[n, k], &w).cast(format).unwrap();
    assert_within_bound([&x, &w, &gpu().full(F32, &[n], 0.0).unwrap()], wide);
}

/// Every other line of some weights, less the first block of each, under a batch of rows.
fn check_views(format: DType, dtype: DType, [m, n, k]: [usize; 3], wide: fn(&Tensor) -> Tensor) {
    let block = format.item_length();
    let lines = random(format, &[2 * n, k + block], 1).slice(0, 1, 2 * n as i64, 2).unwrap();
    let w = lines.slice(1, block as i64, (k + block) as i64, 1).unwrap();
    assert_within_bound([&random(dtype, &[2, m / 2, k], 2), &w, &random(dtype, &[n], 3)], wide);
}

#[test]
fn decoded_slices_keep_the_bound_on_the_stand_in() {
    let log = logged(Machine::stand_in().with("TENON_STAND_IN_ARCHITECTURE", "gfx942"), || {
        check_extremes(Q4_K, [262, 127, 512], on_the_cpu);
        check_views(Q5_0, Bf16, [250, 130, 544], on_the_cpu);
    });
    if let Some(log) = log {
        assert_eq!(compiled(&log).iter().filter(|&&it| it == "quant_finish").count(), 2, "{log}");
    }
}

#[test]
#[ignore = "it needs a real GPU"]
fn every_format_keeps_the_bound_at_the_ends_of_the_range() {
    let log = logged(Machine::any_gpu(), || {
        for &format in QUANTIZED {
            let k = 288usize.next_multiple_of(format.item_length());
            check_extremes(format, [k + 6, 1001, k], on_the_gpu);
        }
    });
    assert_reached_on_hopper(log, &["quant_hopper"]);
}

#[test]
#[ignore = "it needs a real GPU"]
fn every_tile_keeps_the_bound() {
    let log = logged(Machine::any_gpu(), || {
        let sizes = [
            [18, 9000, 2080],
            [62, 4001, 4128],
            [62, 9000, 2080],
            [126, 9000, 544],
            [2300, 1700, 1056],
        ];
        for (i, &format) in QUANTIZED.iter().enumerate() {
            let [m, n, k] = sizes[i % sizes.len()];
            let k = usize::next_multiple_of(k, format.item_length());
            check_views(format, [F32, F16, Bf16][i % 3], [m, n, k], on_the_gpu);
        }
    });
    let tiles = [32, 64, 128, 256].map(|rows| format!(r#"("ROWS", {rows}), ("W_STAGES""#));
    assert_reached_on_hopper(log, &tiles.each_ref().map(String::as_str));
}

/// Every truncation leans one way. The longer is too long for one running sum, and takes slices.
#[test]
#[ignore = "it needs a real GPU"]
fn long_sums_keep_the_bound() {
    let log = logged(Machine::any_gpu(), || {
        for [m, n, k] in [[256, 2200, 1 << 16], [1024, 1100, (1 << 16) + 256]] {
            let positive = |shape: &[usize], seed| random(F32, shape, seed).unary(Op::Abs).unwrap();
            let (x, w) = (positive(&[m, k], 1), positive(&[n, k], 2).cast(Q4_K).unwrap());
            assert_within_bound([&x, &w, &random(F32, &[n], 3)], on_the_gpu);
        }
    });
    assert_reached_on_hopper(log, &["quant_hopper", "quant_finish"]);
}
