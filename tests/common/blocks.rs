//! The Q4_0 and Q8_0 blocks: an f16 scale, then 32 small integers that it multiplies.

use tenon::ffi::DType;

use super::number::Facts;

/// The steps are in f32, since a value on the edge between two integers must go GGML's way.
pub fn quantize(dtype: DType, values: &[f32], bytes: &mut Vec<u8>) {
    let extreme = values.iter().fold(0f32, |best, &x| if x.abs() > best.abs() { x } else { best });
    let scale = if dtype == DType::Q8_0 { extreme.abs() / 127.0 } else { extreme / -8.0 };
    let inverse = if scale == 0.0 { 0.0 } else { scale.recip() };
    bytes.extend(DType::F16.format().encode(scale.into()).to_le_bytes());
    if dtype == DType::Q8_0 {
        bytes.extend(values.iter().map(|x| (x * inverse).round() as i8 as u8));
    } else {
        let nibble = |i: usize| ((values[i] * inverse + 8.5) as u8).min(15);
        bytes.extend((0..16).map(|i| nibble(i) | nibble(i + 16) << 4));
    }
}

pub fn dequantize(dtype: DType, block: &[u8]) -> [f64; 32] {
    let scale = DType::F16.format().decode(u16::from_le_bytes([block[0], block[1]]));
    std::array::from_fn(|i| match dtype {
        DType::Q8_0 => scale * f64::from(block[2 + i] as i8),
        _ => scale * (f64::from(block[2 + i % 16] >> (i / 16 * 4) & 15) - 8.0),
    })
}
