//! Ops that make a tensor from numbers, the random ones included.

use std::f64::consts::TAU;

use tenon::ffi::DType;

use crate::case::{Case, Expected};
use crate::common::array::{Array, count};
use crate::common::number::{Facts, power_of_two};

pub fn full(case: &Case, dtype: DType) -> Expected {
    let shape = &case.options.shape;
    let values = vec![case.options.reals[0]; count(shape)];
    Expected::new(shape, Array::of_reals(dtype, shape, &values).values)
}

pub fn arange(case: &Case, _: DType) -> Expected {
    let [start, stop, step] = case.options.reals[..] else { panic!("arange has three numbers") };
    let length = ((stop - start) / step).ceil().max(0.0) as usize;
    Expected::of_reals(&[length], (0..length).map(|i| start + i as f64 * step).collect())
}

pub fn eye(case: &Case, _: DType) -> Expected {
    let [rows, columns] = [0, 1].map(|i| case.options.integers[i] as usize);
    let values = (0..rows * columns).map(|i| (i / columns == i % columns).into());
    Expected::new(&[rows, columns], values.collect())
}

/// Philox4x32 with 10 rounds.
pub fn philox(mut words: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let (a, b) = (u64::from(words[0]) * 0xd251_1f53, u64::from(words[2]) * 0xcd9e_8d57);
        let (a_high, b_high) = ((a >> 32) as u32, (b >> 32) as u32);
        words = [b_high ^ words[1] ^ key[0], b as u32, a_high ^ words[3] ^ key[1], a as u32];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    words
}

/// The number from 0 up to 1 that element `i` draws.
fn unit(case: &Case, dtype: DType, stream: u32, i: usize) -> f64 {
    let seed = case.options.integers[0] as u64;
    let block = |n: usize| {
        philox([n as u32, (n >> 32) as u32, stream, 0], [seed as u32, (seed >> 32) as u32])
    };
    if dtype != DType::F64 {
        return f64::from(block(i / 4)[i % 4] >> 8) * power_of_two(-24);
    }
    let words = block(i / 2).map(u64::from);
    ((words[2 * (i % 2) + 1] << 32 | words[2 * (i % 2)]) >> 11) as f64 * power_of_two(-53)
}

pub fn uniform(case: &Case, dtype: DType) -> Expected {
    let (low, high, format) = (case.options.reals[0], case.options.reals[1], dtype.format());
    let end = format.round(high);
    let last = (end - format.ulp(end.next_down())).max(format.round(low));
    let values = (0..count(&case.options.shape)).map(|i| {
        let value = format.round(low + unit(case, dtype, 0, i) * (high - low));
        if value >= end { last } else { value }
    });
    Expected::of_reals(&case.options.shape, values.collect())
}

pub fn normal(case: &Case, dtype: DType) -> Expected {
    let (mean, deviation) = (case.options.reals[0], case.options.reals[1]);
    let values = (0..count(&case.options.shape)).map(|i| {
        let radius = (-2.0 * (1.0 - unit(case, dtype, 1, i & !1)).ln()).sqrt();
        let angle = TAU * unit(case, dtype, 1, i | 1);
        mean + deviation * (radius * if i % 2 == 0 { angle.cos() } else { angle.sin() })
    });
    Expected::of_reals(&case.options.shape, values.collect())
}
