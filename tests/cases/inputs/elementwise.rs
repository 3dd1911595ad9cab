//! Cases for elementwise ops, casts and copies.

use tenon::ffi::DType::{self, *};

use super::Source;
use crate::case::Case;
use crate::common::array::Array;
use crate::common::number::{ALL, DENSE, FLOATS, Facts, INTEGERS, Number, QUANTIZED, power_of_two};
use crate::suite::Suite;

/// One operand has the whole shape, and the others may broadcast to it.
pub fn draw(source: &mut Source, dtypes: &[DType], shape: &[usize]) -> Case {
    let whole = source.rng.below(dtypes.len());
    let operand = |(index, &dtype)| {
        let narrows = index != whole && source.rng.one_in(2);
        let shape = if narrows { source.narrowed(shape) } else { shape.into() };
        source.array(dtype, &shape)
    };
    Case::of(dtypes.iter().enumerate().map(operand).collect())
}

/// The special values along `axis` of a tensor of `rank`, to broadcast against others.
fn specials_along(dtype: DType, axis: usize, rank: usize) -> Array {
    let (values, mut shape) = (super::special_values(dtype), vec![1; rank]);
    shape[axis] = values.len();
    Array::new(dtype, &shape, &values)
}

/// Every special value of each operand against every one of the others.
pub fn special_values(suite: &mut Suite) {
    let rank = suite.row.family.operands.len();
    for &dtype in DENSE {
        if dtype == F32 || suite.keeps(rank * rank * rank) {
            suite
                .check(Case::of((0..rank).map(|axis| specials_along(dtype, axis, rank)).collect()));
        }
    }
}

pub fn comparison_edges(suite: &mut Suite) {
    special_values(suite);
    for &dtype in INTEGERS {
        let integers = || specials_along(dtype, 0, 2);
        if suite.keeps(3) {
            suite.check(Case::of(vec![integers(), specials_along(U64, 1, 2)]));
            suite.check(Case::of(vec![specials_along(U64, 1, 2), integers()]));
            // A scalar that the dtype can't hold still compares by its true value.
            for (weak, value) in
                [(I64, -1), (I64, 300), (I64, i64::MIN.into()), (U64, u64::MAX.into())]
            {
                let (case, side) =
                    (Case::of(vec![integers(), integers()]), suite.source.rng.below(2));
                suite.check(case.weak(side, weak, Number::Integer(value)));
            }
        }
    }
    for &dtype in FLOATS {
        let floats = specials_along(dtype, 0, 1);
        suite.check(Case::of(vec![floats.clone(), floats]).weak(1, F64, Number::Real(0.1)));
    }
}

/// Each side of the points at which a narrower float rounds the other way, or an integer ends.
fn boundaries(from: DType) -> Vec<Number> {
    let mut values = super::special_values(from);
    for exponent in [-149, -134, -126, -25, -24, -14, 0, 7, 8, 15, 16, 31, 32, 40, 62, 63, 64, 127]
    {
        for bits in [8, 11, 24] {
            let tie = power_of_two(-bits);
            for point in [1.0, 1.0 + tie, 1.0 + 3.0 * tie, 2.0 - tie] {
                for point in [1.0, -1.0].map(|sign| sign * point * power_of_two(exponent)) {
                    values.extend([-1, 0, 1].map(|side| match from.is_floating() {
                        true => Number::Real(point + f64::from(side) * from.format().ulp(point)),
                        false => Number::Integer((point as i128).saturating_add(side.into())),
                    }));
                }
            }
        }
    }
    values
}

pub fn cast_edges(suite: &mut Suite) {
    for &from in DENSE {
        let values = boundaries(from);
        let x = Array::new(from, &[values.len()], &values);
        for &to in DENSE {
            if from == F32 && to.is_floating() || suite.keeps(10) {
                suite.check(Case::of(vec![x.clone()]).giving(to, &[]));
            }
        }
    }
    let step = if suite.run.is_full { 1 } else { 13 };
    for from in [F16, Bf16] {
        let bytes: Vec<_> = (0..=u16::MAX).step_by(step).flat_map(u16::to_le_bytes).collect();
        let every = Array::of_bytes(from, &[bytes.len() / 2], bytes);
        suite.check(Case::of(vec![Array::new(F32, &every.shape, &every.values)]).giving(from, &[]));
        suite.check(Case::of(vec![every]).giving(F32, &[]));
    }
    for &blocks in QUANTIZED {
        // Halves tie between two levels, and the largest value comes with both signs.
        let ties = suite.source.array_of(F32, &[2, 256], &|rng, i| match (i % 32, blocks) {
            (5 | 20, Q8_0) => rng.pick(&[127.0, -127.0]),
            (5 | 20, Q5_0) => rng.pick(&[16.0, -16.0]),
            (5 | 20, _) => rng.pick(&[8.0, -8.0]),
            _ => rng.below(31) as f64 / 2.0 - 7.5,
        });
        suite.check(Case::of(vec![ties]).giving(blocks, &[]));
        let other = suite.source.rng.pick(QUANTIZED);
        for (from, to) in
            [(F32, blocks), (Bf16, blocks), (blocks, F32), (blocks, F16), (other, blocks)]
        {
            let rows = if suite.run.is_full && suite.source.rng.one_in(8) { 150 } else { 1 };
            let case = suite.draw(&[from, to], &[rows, 1120], false);
            suite.check(case);
        }
    }
}

/// Transposing copies work in tiles, for each size of item.
pub fn copy_edges(suite: &mut Suite) {
    for &dtype in ALL {
        for shape in [[8, 8], [16, 64], [33, 65], [129, 70], [1000, 3]] {
            if suite.keeps(8) {
                let case = suite.draw(&[dtype], &shape, true);
                suite.check(case);
            }
        }
    }
}
