//! Quantized blocks against the `gguf` Python package, byte for byte and on every tier.

use std::fs;

use tenon::ffi::DType::{self, *};

use crate::common::abi::cpu;
use crate::common::array::Array;
use crate::common::number::{Facts, power_of_two};
use crate::common::rng::Rng;
use crate::common::tiers;
use crate::support::{Scratch, alone, python};

fn by_gguf(direction: &str, dtype: DType, input: &[u8]) -> Vec<u8> {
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

fn on_every_tier(body: &dyn Fn(DType)) {
    for tier in tiers::present() {
        alone(&[("TENON_CPU", tier)], || [Q4_0, Q8_0].into_iter().for_each(body));
    }
}

fn values_to_quantize(dtype: DType) -> Array {
    let (mut rng, mut values) = (Rng(1), Vec::new());
    for constant in [0.0, -0.0, 1.0, -1.0, 1e-37, -1e-37] {
        values.extend([constant; 32]);
    }
    // Where a Q4_0 scale has no finite inverse, the package casts infinity to a byte, and what that
    // gives depends on the CPU. The scale rounds to zero, so the bytes don't matter.
    let tiniest = if dtype == Q4_0 { -123 } else { -149 };
    for exponent in (tiniest..=18).chain([0; 300]) {
        values.extend((0..64).map(|_| rng.signed_unit() * power_of_two(exponent)));
    }
    // Ties between two levels, and between a positive and a negative largest value.
    for largest in [8.0, 127.0].repeat(50) {
        let halves = 2 * largest as usize;
        values.extend((0..32).map(|_| match rng.one_in(8) {
            true => rng.pick(&[largest, -largest]),
            false => rng.below(2 * halves) as f64 / 2.0 - largest,
        }));
    }
    Array::of_reals(F32, &[values.len()], &values)
}

#[test]
fn quantizing_gives_the_same_bytes() {
    on_every_tier(&|dtype| {
        let x = values_to_quantize(dtype);
        let ours = cpu().put(&x).cast(dtype).unwrap().read().unwrap();
        assert_same_blocks(&ours, &by_gguf("quantize", dtype, &x.bytes), dtype.item_size());
    });
}

#[test]
fn dequantizing_gives_the_same_bits() {
    on_every_tier(&|dtype| {
        let (mut rng, mut blocks) = (Rng(2), Vec::new());
        let scales = (0..0x7c00u16).step_by(31).flat_map(|bits| [bits, bits | 0x8000]);
        for scale in scales {
            blocks.extend(scale.to_le_bytes());
            blocks.extend((2..dtype.item_size()).map(|_| rng.bits() as u8));
        }
        let shape = [blocks.len() / dtype.item_size(), 32];
        let ours = cpu().upload(dtype, &shape, &blocks).unwrap().cast(F32).unwrap().read().unwrap();
        assert_same_blocks(&ours, &by_gguf("dequantize", dtype, &blocks), 4 * 32);
    });
}
