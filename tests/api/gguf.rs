//! Quantized blocks against the `gguf` Python package, byte for byte and on every tier.

use std::fs;

use tenon::ffi::DType::{self, *};

use crate::common::abi::cpu;
use crate::common::array::Array;
use crate::common::blocks::set_scales;
use crate::common::number::{Facts, QUANTIZED, power_of_two};
use crate::common::rng::Rng;
use crate::common::tiers;
use crate::support::{Scratch, alone, python};

pub fn by_gguf(direction: &str, dtype: DType, input: &[u8]) -> Vec<u8> {
    let (scratch, name) = (Scratch::new(), format!("{dtype:?}"));
    let (input, output) = (scratch.file("input", input), scratch.0.join("output"));
    python("gguf_blocks.py", &[direction.as_ref(), name.as_ref(), input.as_ref(), output.as_ref()]);
    fs::read(output).unwrap()
}

fn assert_same_blocks(got: &[u8], want: &[u8], block_bytes: usize) {
    assert_eq!(got.len(), want.len());
    for (index, (got, want)) in got.chunks(block_bytes).zip(want.chunks(block_bytes)).enumerate() {
        assert_eq!(got, want, "block {index}");
    }
}

fn on_every_tier(dtypes: &[DType], body: &dyn Fn(DType)) {
    for tier in tiers::present() {
        alone(&[("TENON_CPU", tier)], || dtypes.iter().copied().for_each(body));
    }
}

fn values_to_quantize(dtype: DType) -> Array {
    let (mut rng, mut values) = (Rng(1), Vec::new());
    for constant in [0.0, -0.0, 1.0, -1.0, 1e-37, -1e-37] {
        values.extend([constant; 32]);
    }
    // Where a scale has no finite inverse, the package casts infinity to a byte, and what that
    // gives depends on the CPU. The scale rounds to zero, so the bytes don't matter.
    let tiniest = if dtype == Q8_0 { -149 } else { -122 };
    // A minimum must fit an f16.
    let largest = if matches!(dtype, Q4_1 | Q5_1) { 15 } else { 18 };
    for exponent in (tiniest..=largest).chain([0; 300]) {
        values.extend((0..64).map(|_| rng.signed_unit() * power_of_two(exponent)));
    }
    // Ties between two levels, and between a positive and a negative largest value.
    for largest in [7.5, 8.0, 15.5, 16.0, 127.0].repeat(50) {
        let halves = (2.0 * largest) as usize;
        values.extend((0..32).map(|_| match rng.one_in(8) {
            true => rng.pick(&[largest, -largest]),
            false => rng.below(2 * halves) as f64 / 2.0 - largest,
        }));
    }
    Array::of_reals(F32, &[values.len()], &values)
}

#[test]
fn quantizing_gives_the_same_bytes() {
    // The package can't make K-quants.
    on_every_tier(&[Q4_0, Q8_0, Q4_1, Q5_0, Q5_1], &|dtype| {
        let x = values_to_quantize(dtype);
        let ours = cpu().put(&x).cast(dtype).unwrap().read().unwrap();
        assert_same_blocks(&ours, &by_gguf("quantize", dtype, &x.bytes), dtype.item_size());
    });
}

#[test]
fn dequantizing_gives_the_same_bits() {
    on_every_tier(QUANTIZED, &|dtype| {
        let (mut rng, mut blocks) = (Rng(2), Vec::new());
        let scales = (0..0x7c00u16).step_by(31).flat_map(|bits| [bits, bits | 0x8000]);
        for scale in scales {
            let mut block: Vec<_> = (0..dtype.item_size()).map(|_| rng.bits() as u8).collect();
            set_scales(dtype, &mut block, [scale, rng.bits() as u16 & 0xfbff]);
            blocks.extend(block);
        }
        let shape = [blocks.len() / dtype.item_size(), dtype.item_length()];
        let ours = cpu().upload(dtype, &shape, &blocks).unwrap().cast(F32).unwrap().read().unwrap();
        assert_same_blocks(&ours, &by_gguf("dequantize", dtype, &blocks), 4 * 32);
    });
}

/// Rounding to evenly spaced levels leaves an error of a step over the root of 12.
#[test]
fn k_quants_lose_little_more_than_their_bits_must() {
    let mut rng = Rng(3);
    let values: Vec<_> = (0..1 << 14).map(|_| 0.05 * rng.signed_unit()).collect();
    let x = cpu().tensor(F32, &[values.len()], &values);
    for (dtype, steps) in [(Q2_K, 3.0), (Q3_K, 7.0), (Q4_K, 15.0), (Q5_K, 31.0), (Q6_K, 63.0)] {
        let kept = x.cast(dtype).unwrap().values();
        let squares: f64 = kept.iter().zip(&values).map(|(a, b)| (a - b).powi(2)).sum();
        let error = (squares / values.len() as f64).sqrt();
        assert!(error < 0.1 / steps / 12f64.sqrt(), "{dtype}: {error}");
    }
}
