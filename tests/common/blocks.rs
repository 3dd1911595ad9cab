//! GGML's blocks, one bit at a time, and the quantizers as `docs/semantics.md` states them.

use tenon::ffi::DType::{self, *};

use super::number::Facts;

/// The places in a block of a number's bits, from its lowest.
type Bits = std::iter::Chain<std::ops::Range<usize>, std::ops::Range<usize>>;

/// Two runs of bits, each as its byte, its first bit in that byte, and its length.
fn bits(low: [usize; 3], high: [usize; 3]) -> Bits {
    let run = |[byte, bit, length]: [usize; 3]| 8 * byte + bit..8 * byte + bit + length;
    run(low).chain(run(high))
}

const NONE: [usize; 3] = [0; 3];

fn unknown(dtype: DType) -> ! {
    panic!("tests/common/blocks.rs does not know the blocks of {dtype}")
}

fn quant_bits(dtype: DType, i: usize) -> Bits {
    let short = |at| [at + i % 16, i / 16 * 4, 4];
    let pairs = |at| [at + i / 128 * 32 + i % 32, i / 32 % 4 * 2, 2];
    let nibbles = |at| [at + i / 64 * 32 + i % 32, i / 32 % 2 * 4, 4];
    match dtype {
        Q8_0 => bits([2 + i, 0, 8], NONE),
        Q4_0 => bits(short(2), NONE),
        Q4_1 => bits(short(4), NONE),
        Q5_0 => bits(short(6), [2, i, 1]),
        Q5_1 => bits(short(8), [4, i, 1]),
        Q2_K => bits(pairs(16), NONE),
        Q3_K => bits(pairs(32), [i % 32, i / 32, 1]),
        Q4_K => bits(nibbles(16), NONE),
        Q5_K => bits(nibbles(48), [16 + i % 32, i / 32, 1]),
        Q6_K => bits([i / 128 * 64 + i % 64, i / 64 % 2 * 4, 4], pairs(128)),
        _ => unknown(dtype),
    }
}

/// Of a K-quant group's scale if `which` is 0, and of its minimum if 1.
fn group_bits(dtype: DType, g: usize, which: usize) -> Bits {
    match dtype {
        Q2_K => bits([g, 4 * which, 4], NONE),
        Q3_K => bits([96 + g % 8, g / 8 * 4, 4], [104 + g % 4, g / 4 * 2, 2]),
        Q6_K => bits([192 + g, 0, 8], NONE),
        Q4_K | Q5_K if g < 4 => bits([4 + 4 * which + g, 0, 6], NONE),
        Q4_K | Q5_K => bits([8 + g, 4 * which, 4], [4 * which + g, 6, 2]),
        _ => unknown(dtype),
    }
}

fn get(block: &[u8], bits: Bits) -> i32 {
    bits.rev().fold(0, |number, at| 2 * number + i32::from(block[at / 8] >> (at % 8) & 1))
}

fn put(block: &mut [u8], bits: Bits, number: i32) {
    bits.enumerate().for_each(|(i, at)| block[at / 8] |= ((number >> i & 1) as u8) << (at % 8));
}

fn scale_at(dtype: DType) -> usize {
    match dtype {
        Q2_K => 80,
        Q3_K => 108,
        Q6_K => 208,
        Q8_0 | Q4_0 | Q4_1 | Q5_0 | Q5_1 | Q4_K | Q5_K => 0,
        _ => unknown(dtype),
    }
}

fn has_minimum(dtype: DType) -> bool {
    matches!(dtype, Q4_1 | Q5_1 | Q2_K | Q4_K | Q5_K)
}

fn group_length(dtype: DType) -> usize {
    if matches!(dtype, Q2_K | Q3_K | Q6_K) { 16 } else { 32 }
}

/// Sets the bits of the block's f16 scale, and of its minimum if it has one.
pub fn set_scales(dtype: DType, block: &mut [u8], halves: [u16; 2]) {
    let length = if has_minimum(dtype) { 4 } else { 2 };
    let bytes = halves.map(u16::to_le_bytes).concat();
    block[scale_at(dtype)..][..length].copy_from_slice(&bytes[..length]);
}

fn largest(bits: Bits) -> f32 {
    ((1 << bits.count()) - 1) as f32
}

fn inv(a: f32) -> f32 {
    if a == 0.0 { 0.0 } else { a.recip() }
}

fn level(a: f32, top: f32) -> f32 {
    if a.is_finite() { a.trunc().clamp(0.0, top) } else { 0.0 }
}

fn first_best(values: &[f32], measure: fn(f32) -> f32) -> f32 {
    values.iter().fold(values[0], |best, &x| if measure(x) > measure(best) { x } else { best })
}

fn peak(values: &[f32]) -> f32 {
    first_best(values, f32::abs)
}

fn half(a: f32) -> f32 {
    F16.format().round(a.into()) as f32
}

/// The steps are in f32, since a value on the edge between two integers must go the stated way.
pub fn quantize(dtype: DType, x: &[f32], bytes: &mut Vec<u8>) {
    let (mut block, top) = (vec![0; dtype.item_size()], largest(quant_bits(dtype, 0)));
    let zero = if has_minimum(dtype) { 0.0 } else { (top + 1.0) / 2.0 };
    let groups = x.chunks(group_length(dtype));
    // The scale and minimum, and each group's step and the value of its quant `zero`.
    let (halves, lines): ([f32; 2], Vec<(f32, f32)>) = match dtype {
        Q8_0 | Q4_0 | Q5_0 => {
            let d = if dtype == Q8_0 { peak(x).abs() / 127.0 } else { peak(x) / -zero };
            ([d, 0.0], vec![(d, 0.0)])
        }
        Q4_1 | Q5_1 => {
            let min = first_best(x, |x| -x);
            let d = (first_best(x, |x| x) - min) / top;
            ([d, min], vec![(d, min)])
        }
        Q3_K | Q6_K => {
            let most = largest(group_bits(dtype, 0, 0));
            let (a, middle): (Vec<_>, _) =
                (groups.map(|x| peak(x) / -zero).collect(), (most + 1.0) / 2.0);
            let d = half(peak(&a) / -middle);
            let line = |g: usize| {
                let s = level(a[g] * inv(d) + (middle + 0.5), most) - middle;
                put(
                    &mut block,
                    group_bits(dtype, g, 0),
                    s as i32 + if dtype == Q3_K { 32 } else { 0 },
                );
                (d * s, 0.0)
            };
            ([d, 0.0], (0..a.len()).map(line).collect())
        }
        Q2_K | Q4_K | Q5_K => {
            let most = largest(group_bits(dtype, 0, 0));
            let reach = |x: &[f32], sign: f32| {
                x.iter().fold(0.0, |most, x| if sign * x > most { sign * x } else { most })
            };
            let (a, down): (Vec<_>, Vec<_>) =
                groups.map(|x| ((reach(x, 1.0) + reach(x, -1.0)) / top, reach(x, -1.0))).unzip();
            let (d, dmin) = (half(peak(&a) / most), half(peak(&down) / most));
            let line = |g: usize| {
                let (s, m) =
                    (level(a[g] * inv(d) + 0.5, most), level(down[g] * inv(dmin) + 0.5, most));
                put(&mut block, group_bits(dtype, g, 0), s as i32);
                put(&mut block, group_bits(dtype, g, 1), m as i32);
                (d * s, -(dmin * m))
            };
            ([d, dmin], (0..a.len()).map(line).collect())
        }
        _ => unknown(dtype),
    };
    set_scales(dtype, &mut block, halves.map(|value| F16.format().encode(value.into())));
    for (i, x) in x.iter().enumerate() {
        let (step, base) = lines[i / group_length(dtype)];
        let steps = (x - base) * inv(step);
        let q = if dtype == Q8_0 { steps.round() } else { level(steps + (zero + 0.5), top) };
        put(&mut block, quant_bits(dtype, i), q as i32);
    }
    bytes.extend(block);
}

pub fn dequantize(dtype: DType, block: &[u8]) -> Vec<f64> {
    let half = |at: usize| F16.format().decode(u16::from_le_bytes([block[at], block[at + 1]]));
    let d = half(scale_at(dtype));
    let min = if has_minimum(dtype) { half(scale_at(dtype) + 2) } else { 0.0 };
    let value = |i: usize| {
        let q = f64::from(get(block, quant_bits(dtype, i)));
        let group =
            |which| f64::from(get(block, group_bits(dtype, i / group_length(dtype), which)));
        let signed = |byte: f64| f64::from(byte as u8 as i8);
        match dtype {
            Q8_0 => d * signed(q),
            Q4_0 => d * (q - 8.0),
            Q5_0 => d * (q - 16.0),
            Q4_1 | Q5_1 => d * q + min,
            Q3_K => d * (group(0) - 32.0) * (q - 4.0),
            Q6_K => d * signed(group(0)) * (q - 32.0),
            Q2_K | Q4_K | Q5_K => d * group(0) * q - min * group(1),
            _ => unknown(dtype),
        }
    };
    (0..dtype.item_length()).map(|i| f64::from(value(i) as f32)).collect()
}
