//! Choosing a block's numbers. `docs/semantics.md` fixes every step, so that backends agree.

use tenon_dtypes::{Format, Groups};

use super::format::{Fields, MOST_GROUPS};
use crate::element::{Element, F16};

/// The largest magnitude, or NaN if there is one. Magnitudes order as their bits do.
#[inline(always)]
pub fn largest_magnitude(values: &[f32]) -> f32 {
    f32::from_bits(
        values.iter().fold(0, |most, value| most.max(value.to_bits() as i32 & i32::MAX)) as u32
    )
}

/// The first value of the largest magnitude.
#[inline(always)]
fn peak(values: &[f32]) -> f32 {
    let magnitude = largest_magnitude(values);
    values.iter().copied().find(|value| value.abs() == magnitude).unwrap_or(magnitude)
}

/// The largest of `sign` times each value, or +0 if none is above it.
#[inline(always)]
fn reach(values: &[f32], sign: f32) -> f32 {
    let bits = values.iter().map(|value| (sign * value).to_bits() as i32);
    f32::from_bits(bits.fold(0, i32::max) as u32)
}

/// A scale too small to invert is 0 as an f16 anyway, and its quants are left as 0.
#[inline(always)]
fn finite_or_zero(value: f32) -> f32 {
    if value.is_finite() { value } else { 0.0 }
}

#[inline(always)]
fn inverse(scale: f32) -> f32 {
    if scale == 0.0 { 0.0 } else { scale.recip() }
}

#[inline(always)]
fn level(value: f32, top: u8) -> u8 {
    let (value, top) =
        (if value > 0.0 && value < f32::INFINITY { value } else { 0.0 }, f32::from(top));
    // SAFETY: the value is from 0 to 255. A checked conversion would not be vectorised.
    unsafe { if value < top { value } else { top }.to_int_unchecked::<i32>() as u8 }
}

/// Rounds each value to a whole number of steps above `base`, counted from the quant `zero`.
#[inline(always)]
fn levels(format: Format, values: &[f32], base: f32, step: f32, quants: &mut [u8]) {
    let (inverse, middle) = (inverse(step), f32::from(format.zero) + 0.5);
    for (quant, value) in quants[..values.len()].iter_mut().zip(values) {
        *quant = level((value - base) * inverse + middle, top(format));
    }
}

/// The largest quant.
#[inline(always)]
pub fn top(format: Format) -> u8 {
    u8::MAX >> (8 - format.bits())
}

/// The bits of the nearest f16, and its value.
#[inline(always)]
fn half(value: f32) -> (u16, f32) {
    let half = F16::from_f32(value);
    (half.0, half.to())
}

/// The bits of the f16 scale of a block that holds a NaN or an infinity. Its other numbers are 0.
const NOT_A_NUMBER: u16 = 0x7e00;

/// The scale or the minimum may come out infinite, which `range.rs` rules out beforehand.
#[inline(always)]
pub fn encode(format: Format, values: &[f32], fields: &mut Fields) {
    let values = &values[..format.length];
    if !largest_magnitude(values).is_finite() {
        (fields.scale, fields.minimum) = (NOT_A_NUMBER, 0);
        fields.quants.fill(format.zero);
        (fields.group_scales, fields.group_minimums) = ([0; MOST_GROUPS], [0; MOST_GROUPS]);
        return;
    }
    match (format.groups, format.minimum_at) {
        (Groups::One, _) => one_group(format, values, fields),
        (_, None) => groups_around_zero(format, values, fields),
        (_, Some(_)) => groups_from_minimums(format, values, fields),
    }
}

#[inline(always)]
fn one_group(format: Format, values: &[f32], fields: &mut Fields) {
    let mut least = 0.0;
    let scale;
    if format.bits() == 8 {
        scale = largest_magnitude(values) / 127.0;
        let inverse = inverse(scale);
        for (quant, value) in fields.quants.iter_mut().zip(values) {
            *quant = i8::from_f32(finite_or_zero(value * inverse).round()) as u8 ^ format.zero;
        }
    } else {
        scale = if format.minimum_at.is_none() {
            peak(values) / -f32::from(format.zero)
        } else {
            least = values.iter().fold(values[0], |least, &x| if x < least { x } else { least });
            let most = values.iter().fold(values[0], |most, &x| if x > most { x } else { most });
            (most - least) / f32::from(top(format))
        };
        levels(format, values, least, scale, &mut fields.quants);
    }
    (fields.scale, fields.minimum) = (half(scale).0, half(least).0);
}

#[inline(always)]
fn groups_around_zero(format: Format, values: &[f32], fields: &mut Fields) {
    let (length, largest) = (format.group_length(), format.largest_group_scale());
    let (mut steps, middle) = ([0.0; MOST_GROUPS], largest + 1);
    for (step, values) in steps.iter_mut().zip(values.chunks_exact(length)) {
        *step = peak(values) / -f32::from(format.zero);
    }
    let scale;
    (fields.scale, scale) = half(peak(&steps) / -f32::from(middle));
    for (group, values) in values.chunks_exact(length).enumerate() {
        let raised =
            level(steps[group] * inverse(scale) + (f32::from(middle) + 0.5), middle + largest);
        fields.group_scales[group] = raised.wrapping_sub(middle);
        let step = scale * f32::from(fields.group_scales[group] as i8);
        levels(format, values, 0.0, step, &mut fields.quants[group * length..]);
    }
}

#[inline(always)]
fn groups_from_minimums(format: Format, values: &[f32], fields: &mut Fields) {
    let (length, largest) = (format.group_length(), format.largest_group_scale());
    let (mut steps, mut depths) = ([0.0; MOST_GROUPS], [0.0; MOST_GROUPS]);
    for (group, values) in values.chunks_exact(length).enumerate() {
        depths[group] = reach(values, -1.0);
        steps[group] = (reach(values, 1.0) + depths[group]) / f32::from(top(format));
    }
    let (scale, minimum);
    (fields.scale, scale) = half(largest_magnitude(&steps) / f32::from(largest));
    (fields.minimum, minimum) = half(largest_magnitude(&depths) / f32::from(largest));
    for (group, values) in values.chunks_exact(length).enumerate() {
        let step = level(steps[group] * inverse(scale) + 0.5, largest);
        let depth = level(depths[group] * inverse(minimum) + 0.5, largest);
        (fields.group_scales[group], fields.group_minimums[group]) = (step, depth);
        let (base, step) = (-minimum * f32::from(depth), scale * f32::from(step));
        levels(format, values, base, step, &mut fields.quants[group * length..]);
    }
}
