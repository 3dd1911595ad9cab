//! GGML's blocks, taken apart by MLX ops: into values, or into MLX's affine quantization.

use tenon_dtypes::{Format, Groups, Plane};

use super::graph::Array;
use super::table::Operation;
use crate::tensor::DType::{self, *};

/// The smallest group that MLX's quantized matmul takes.
const GROUP: usize = 32;

/// A value is `step * (level - zero) + base`, in which only the sum can round.
struct Fields<'g> {
    /// u8 `[blocks, groups, group length]`.
    levels: Array<'g>,
    /// f32 `[blocks, groups, 1]`, as is `base`.
    step: Array<'g>,
    base: Option<Array<'g>>,
}

fn format(dtype: DType) -> Format {
    dtype.block_format().expect("the dtype is quantized")
}

/// The first `count` numbers of a plane, for each row of `bytes`.
fn unpack(bytes: Array, Plane { at, bits, span }: Plane, count: usize) -> Array {
    let (blocks, layers) = (bytes.size(0), 8 / bits);
    let stored = bytes.slice(1, at..at + count / layers);
    if layers == 1 {
        return stored;
    }
    let shifts: Vec<_> = (0..8).step_by(bits).collect();
    let shifts = bytes.graph.copy_in(&shifts, U8, &[layers, 1]);
    let runs = stored.reshape(&[blocks, count / layers / span, 1, span]);
    (runs >> shifts & ((1 << bits) - 1)).reshape(&[blocks, count])
}

/// Each group's integer scale and minimum, from the bytes that hold them.
fn group_factors<'g>(stored: Array<'g>, groups: Groups) -> Option<(Array<'g>, Option<Array<'g>>)> {
    let plane = |at, bits, span| unpack(stored, Plane { at, bits, span }, 16);
    let bytes = |range| stored.slice(1, range);
    Some(match groups {
        Groups::One => return None,
        Groups::Nibbles => (bytes(0..16) & 15, Some(bytes(0..16) >> 4)),
        Groups::SixBits => ((plane(0, 4, 8) | plane(8, 2, 4) << 4).astype(I8) - 32, None),
        Groups::SixBitPairs => {
            let eight = |first: Array<'g>, low: Array<'g>| {
                stored.graph.concatenate(&[first & 63, first >> 6 << 4 | low], 1)
            };
            let both = bytes(8..12);
            (eight(bytes(0..4), both & 15), Some(eight(bytes(4..8), both >> 4)))
        }
        Groups::Bytes => (bytes(0..16).bits(I8), None),
    })
}

/// The last axis of `words` is one block.
fn fields(words: Array, format: Format) -> Fields {
    let blocks = words.elements() * 2 / format.bytes;
    let words = words.reshape(&[blocks, format.bytes / 2]);
    let (bytes, length) = (words.bits(U8), format.length);
    let mut levels = unpack(bytes, format.low, length);
    if let Some(high) = format.high {
        levels = levels | unpack(bytes, high, length) << format.low.bits as i128;
    }
    if format.bits() == 8 {
        levels = levels ^ i128::from(format.zero);
    }
    let half = |at: usize| words.slice(1, at / 2..at / 2 + 1).bits(F16).astype(F32);
    let (mut step, mut base) = (half(format.scale_at), format.minimum_at.map(half));
    let stored = bytes.slice(1, format.groups_at..format.bytes);
    if let Some((scales, minimums)) = group_factors(stored, format.groups) {
        step = step * scales.astype(F32);
        base = base.zip(minimums).map(|(unit, minimums)| -(unit * minimums.astype(F32)));
    }
    let groups = length / format.group_length();
    Fields {
        levels: levels.reshape(&[blocks, groups, format.group_length()]),
        step: step.reshape(&[blocks, groups, 1]),
        base: base.map(|base| base.reshape(&[blocks, groups, 1])),
    }
}

/// From `[.., blocks, words]` to f32 `[.., values]`.
pub fn dequantize(words: Array, dtype: DType) -> Array {
    let (format, mut shape) = (format(dtype), words.shape());
    let Fields { levels, step, base } = fields(words, format);
    let product = (levels.astype(F32) - f64::from(format.zero)) * step;
    shape.pop();
    *shape.last_mut().expect("blocks lie along an axis") *= format.length;
    base.map_or(product, |base| product + base).reshape(&shape)
}

/// The width at which MLX's quantized matmul can hold the dtype's levels, if its groups fit.
pub fn packed_bits(dtype: DType) -> Option<usize> {
    let format = format(dtype);
    (format.group_length() == GROUP).then_some(format.bits().next_power_of_two())
}

/// Levels, scales and biases with exactly the values of the matrix `[rows, blocks, words]`.
pub fn pack<'g>(words: Array<'g>, dtype: DType, bits: usize) -> [Array<'g>; 3] {
    let (format, rows) = (format(dtype), words.size(0));
    let Fields { mut levels, step, base } = fields(words, format);
    if bits == 4 {
        let pairs = levels.split_axis(2, &[GROUP / 2, 2]);
        levels = pairs.slice(3, 0..1) | pairs.slice(3, 1..2) << 4;
    }
    // A format has a zero or a base, never both.
    let bias = base.unwrap_or_else(|| step * -f64::from(format.zero));
    let matrix = |x: Array<'g>| x.reshape(&[rows, x.elements() / rows]).contiguous();
    [matrix(levels).bits(U32), matrix(step), matrix(bias)]
}

/// `x` times the transpose of what [`pack`] gave.
pub fn multiply<'g>(
    x: Array<'g>,
    [levels, scales, biases]: [Array<'g>; 3],
    bits: usize,
) -> Array<'g> {
    let inputs = [x, levels, scales, biases];
    x.graph.apply(Operation::QuantizedMatmul, &inputs, &[GROUP as i64, bits as i64], 0.0)
}
