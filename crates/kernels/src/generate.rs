//! Results that depend only on each element's position: constants, ranges and random numbers.

use std::f64::consts::TAU;
use std::slice::from_raw_parts_mut;

use tenon_base::attributes::{Distribution, Random};
use tenon_base::error::Result;
use tenon_base::{DType, Scalar, Strided};

use crate::buffer::Buffer;
use crate::cast::{cast, dense_copy};
use crate::copy::copy;
use crate::element::{Bf16, Element, F16, with_type};
use crate::grid::{Grid, SINGLE};
use crate::machine::Machine;
use crate::walk::Walk;

pub fn fill(cpu: &Machine, value: Scalar, result: &Strided) -> Result<()> {
    let source = Buffer::new(cpu, value.dtype(), &[])?;
    // SAFETY: the buffer is new, and holds one element.
    value.store(unsafe { from_raw_parts_mut(source.address(), value.dtype().item_bytes()) });
    if result.dtype().is_quantized() {
        return crate::quant::fill(cpu, &source, result);
    }
    // Converting the one value first leaves nothing but stores.
    cast(cpu, &*dense_copy(cpu, &source, result.dtype())?, result)
}

/// The result of a sum of no terms, such as a product with an inner size of 0.
pub fn bias_alone(cpu: &Machine, bias: Option<&Strided>, result: &Strided) -> Result<()> {
    bias.map_or_else(|| fill(cpu, Scalar::Bool(false), result), |bias| cast(cpu, bias, result))
}

const BATCH: usize = 256;

/// Has `values` give the elements from each multiple of [`BATCH`] on, in row-major order.
fn by_position(
    cpu: &Machine,
    result: &Strided,
    nanos: f32,
    values: &(dyn Fn(usize, &mut [f64]) + Sync),
) -> Result<()> {
    let (layout, count) = (result.layout(), result.items());
    let walk = Walk::over(&layout.shape, [&layout.strides]);
    cpu.ranges(count.div_ceil(BATCH), BATCH as f32 * nanos, 0, &|batches, _| {
        let mut batch = [0.0; BATCH];
        for first in batches.map(|number| number * BATCH) {
            let length = BATCH.min(count - first);
            values(first, &mut batch[..length.next_multiple_of(4)]);
            for run in walk.runs(first..first + length, BATCH) {
                let source = Grid::over(&mut batch[run.first - first..][..run.axis.size]);
                copy(
                    cpu.tier,
                    source,
                    Grid::of(result, run.offsets[0], SINGLE, run.axis.extent(0)),
                );
            }
        }
    })
}

pub fn arange(cpu: &Machine, start: f64, step: f64, result: &Strided) -> Result<()> {
    by_position(cpu, result, 0.5, &|first, values| {
        for (i, value) in values.iter_mut().enumerate() {
            *value = start + (first + i) as i64 as f64 * step;
        }
    })
}

/// Philox4x32-10, from "Parallel random numbers: as easy as 1, 2, 3" (Salmon and others, 2011).
#[inline(always)]
fn philox(block: u64, stream: u32, seed: u64) -> [u32; 4] {
    let mut words = [block as u32, (block >> 32) as u32, stream, 0];
    let mut key = [seed as u32, (seed >> 32) as u32];
    for _ in 0..10 {
        let (first, second) =
            (u64::from(words[0]) * 0xd251_1f53, u64::from(words[2]) * 0xcd9e_8d57);
        words = [
            (second >> 32) as u32 ^ words[1] ^ key[0],
            second as u32,
            (first >> 32) as u32 ^ words[3] ^ key[1],
            first as u32,
        ];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    words
}

/// Numbers from 0 up to 1 for the elements from `first` on, with 53 bits if `double`, else 24.
fn unit_interval(first: usize, stream: u32, seed: u64, double: bool, values: &mut [f64]) {
    if double {
        for (pair, block) in values.as_chunks_mut().0.iter_mut().zip(first as u64 / 2..) {
            let [a, b, c, d] = philox(block, stream, seed).map(u64::from);
            *pair =
                [b << 32 | a, d << 32 | c].map(|bits| (bits >> 11) as f64 / (1u64 << 53) as f64);
        }
    } else {
        for (four, block) in values.as_chunks_mut().0.iter_mut().zip(first as u64 / 4..) {
            *four =
                philox(block, stream, seed).map(|word| f64::from(word >> 8) / f64::from(1 << 24));
        }
    }
}

/// The greatest value that a uniform draw may have: the last of the dtype below `high`, unless that
/// is below `low`.
pub fn uniform_ceiling(dtype: DType, low: f64, high: f64) -> f64 {
    fn below_half(bits: u16) -> u16 {
        match bits {
            0 => 0x8001,
            1..0x8000 => bits - 1,
            _ => bits + 1,
        }
    }
    let (lowest, ceiling): (f64, f64) = match dtype {
        DType::F16 => (F16::from_f64(low).to(), F16(below_half(F16::from_f64(high).0)).to()),
        DType::Bf16 => (Bf16::from_f64(low).to(), Bf16(below_half(Bf16::from_f64(high).0)).to()),
        _ => {
            with_type!(dtype, T in real => (T::from_f64(low).to(), T::from_f64(high).next_down().to()))
        }
    };
    ceiling.max(lowest)
}

pub fn random(
    cpu: &Machine,
    Random { distribution, seed }: Random,
    result: &Strided,
) -> Result<()> {
    let double = result.dtype() == DType::F64;
    match distribution {
        Distribution::Uniform { low, high } => {
            let ceiling = uniform_ceiling(result.dtype(), low, high);
            by_position(cpu, result, 3.0, &|first, values| {
                unit_interval(first, 0, seed, double, values);
                values
                    .iter_mut()
                    .for_each(|value| *value = (low + *value * (high - low)).min(ceiling));
            })
        }
        Distribution::Normal { mean, deviation } => {
            by_position(cpu, result, 20.0, &|first, values| {
                unit_interval(first, 1, seed, double, values);
                for pair in values.as_chunks_mut().0 {
                    let [u1, u2] = *pair;
                    let (radius, (sin, cos)) =
                        ((-2.0 * (1.0 - u1).ln()).sqrt(), (TAU * u2).sin_cos());
                    *pair = [mean + deviation * (radius * cos), mean + deviation * (radius * sin)];
                }
            })
        }
    }
}
