//! Cases for the ops that make a tensor from numbers.

use tenon::ffi::DType;

use super::{Source, special_values, with_rank};
use crate::case::Case;
use crate::common::array::count;
use crate::common::number::{DENSE, FLOATS, NUMBERS};
use crate::suite::Suite;

pub fn draw_full(source: &mut Source, dtypes: &[DType], shape: &[usize]) -> Case {
    let value = if source.rng.one_in(3) { 0.0 } else { 300.0 * source.rng.signed_unit() };
    Case::default().giving(dtypes[0], shape).reals(&[value])
}

pub fn full_edges(suite: &mut Suite) {
    for &dtype in DENSE {
        for value in special_values(DType::F64) {
            if suite.keeps(6) {
                suite.check(Case::default().giving(dtype, &[19]).reals(&[value.real()]));
            }
        }
    }
}

pub fn draw_arange(source: &mut Source, dtypes: &[DType], shape: &[usize]) -> Case {
    let (start, step) =
        (source.rng.pick(&[0.0, -3.0, 7.25]), source.rng.pick(&[1.0, -1.0, 0.1, 3.0]));
    let stop = start + count(shape) as f64 * step;
    Case::default().giving(dtypes[0], &[]).reals(&[start, stop, step])
}

pub fn arange_edges(suite: &mut Suite) {
    for &dtype in NUMBERS {
        for numbers in
            [[5.0, 0.0, 1.0], [0.0, 1.0, 0.3], [-1e19, 2e19, 1e18], [16777210.0, 16777230.0, 1.0]]
        {
            suite.check(Case::default().giving(dtype, &[]).reals(&numbers));
        }
    }
}

pub fn draw_eye(source: &mut Source, dtypes: &[DType], shape: &[usize]) -> Case {
    let shape = with_rank(1, shape);
    let (rows, columns) = (count(&shape[1..]) as i64, shape[0] as i64);
    let sizes = if source.rng.one_in(2) { [rows, columns] } else { [columns, rows] };
    Case::default().giving(dtypes[0], &[]).integers(&sizes)
}

pub fn draw_random(source: &mut Source, dtypes: &[DType], shape: &[usize]) -> Case {
    let (numbers, seed) =
        (source.rng.pick(&[[0.0, 1.0], [-0.7, 0.3], [0.5, 2.0]]), source.rng.bits());
    Case::default().giving(dtypes[0], shape).reals(&numbers).integers(&[seed as i64])
}

/// Ranges in which many values round up to the end.
pub fn uniform_edges(suite: &mut Suite) {
    for &dtype in FLOATS {
        for range in
            [[1000.0, 1001.0], [-1001.0, -1000.0], [1.0, 1.0 + 3e-7], [2.0, 2.0], [0.0, 1e-7]]
        {
            suite.check(Case::default().giving(dtype, &[300]).reals(&range).integers(&[-1]));
        }
    }
}
