//! Cases for reductions, and for ops along one axis.

use tenon::ffi::DType::{self, *};
use tenon::ffi::Op;

use super::{Source, Values, with_rank};
use crate::case::Case;
use crate::common::array::{Array, count};
use crate::common::number::{Facts, Number};
use crate::suite::Suite;

/// Values whose reduction depends on every one of `length` of them.
fn operand(source: &mut Source, dtype: DType, shape: &[usize], length: usize) -> Array {
    let x = source.array(dtype, shape);
    let mut is_rare = || source.rng.one_in(length + 1);
    let mut adjust = |value: Number| match (source.op, value) {
        (Op::Prod, Number::Real(x)) if x.is_finite() => {
            Number::Real((1.0 + x / (length as f64 + 4.0).sqrt()) * x.signum())
        }
        (Op::Prod, Number::Integer(x)) => Number::Integer(x | 1),
        (Op::Any, _) if !is_rare() => Number::Integer(0),
        (Op::All, _) if is_rare() => Number::Integer(0),
        (Op::All, _) if !value.is_true() => Number::Integer(1),
        _ => value,
    };
    Array::new(dtype, &x.shape, &x.values.iter().map(|&value| adjust(value)).collect::<Vec<_>>())
}

pub fn draw(source: &mut Source, dtypes: &[DType], shape: &[usize]) -> Case {
    let needs_an_element = matches!(source.op, Op::Max | Op::Min | Op::Argmax | Op::Argmin);
    let mut axes = source.rng.permutation(shape.len());
    axes.truncate(source.rng.pick(&[0, 1, 1, 1, 2, 3, 8, 8]));
    axes.retain(|&axis| shape[axis] > 0 || !needs_an_element);
    let x = operand(source, dtypes[0], shape, axes.iter().map(|&axis| shape[axis]).product());
    let case = Case::of(vec![x]).flags(&[source.rng.one_in(2)]);
    if axes.len() == shape.len() && source.rng.one_in(2) {
        return case;
    }
    let from_either_end = |&axis: &usize| axis as i64 - source.rng.pick(&[0, shape.len() as i64]);
    case.along(&axes.iter().map(from_either_end).collect::<Vec<_>>())
}

pub fn edges(suite: &mut Suite) {
    let long = if suite.run.is_full { 140_003 } else { 9001 };
    let shapes: [(&[usize], &[i64]); 8] = [
        (&[long], &[0]),
        (&[long / 4 / 16 * 16], &[0]),
        (&[long / 60, 5, 3], &[0, 2]),
        (&[long / 3, 3], &[0]),
        (&[long / 3, 3], &[1]),
        (&[long / 300, 300], &[0]),
        (&[long / 300, 300], &[1]),
        (&[7, long / 700, 100], &[0, 2]),
    ];
    for (shape, axes) in shapes {
        let dtype = suite.source.rng.pick(&[F32, F32, F32, F64, Bf16, I32, U8]);
        let length = axes.iter().map(|&axis| shape[axis as usize]).product();
        if suite.keeps(2) {
            let x = operand(&mut suite.source, dtype, shape, length);
            suite.check(Case::of(vec![x]).along(axes).flags(&[false]));
        }
    }
    // One value that decides the result, in each lane of a vector loop and its tail.
    for (usual, odd) in [(1.0, f64::NAN), (1.0, 0.0), (0.0, 2.0), (f64::NEG_INFINITY, -1.0)] {
        let side = suite.source.rng.pick(&[70, 130]);
        let value = |i: usize| if i.is_multiple_of(side + 1) { odd } else { usual };
        let x = suite.source.array_of(F32, &[side + 1, side], &|_, i| value(i));
        let axis = suite.source.rng.pick(&[1, 1, 0]);
        if suite.keeps(2) {
            suite.check(Case::of(vec![x]).along(&[axis]).flags(&[true]));
        }
    }
    if matches!(suite.row.op, Op::Sum | Op::Mean) {
        long_sums(suite, &|x| Case::of(vec![x]).along(&[0]).flags(&[false]));
    }
}

/// Adding these one by one in their own dtype would drift, or stop.
fn long_sums(suite: &mut Suite, case: &dyn Fn(Array) -> Case) {
    let long = if suite.run.is_full { 200_000 } else { 20_000 };
    for (dtype, shape) in [(F32, [long, 1]), (F32, [long, 2]), (F16, [5000, 1]), (Bf16, [700, 9])] {
        let x = Array::of_reals(dtype, &shape, &vec![1.1; count(&shape)]);
        suite.check(case(x));
    }
}

pub fn draw_along(source: &mut Source, dtypes: &[DType], shape: &[usize]) -> Case {
    let shape = with_rank(1, shape);
    let (_, axis) = source.axis(shape.len());
    Case::of(vec![source.array(dtypes[0], &shape)]).along(&[axis]).flags(&[source.rng.one_in(2)])
}

pub fn cumsum_edges(suite: &mut Suite) {
    long_sums(suite, &|x| Case::of(vec![x]).along(&[0]));
    let long = if suite.run.is_full { 20_008 } else { 2008 };
    for (dtype, shape, axis) in
        [(I8, [2, long], 1), (F64, [long / 10, 20], 0), (F32, [9, long / 4], 1)]
    {
        let x = suite.array(dtype, &shape);
        suite.check(Case::of(vec![x]).along(&[axis]));
    }
}

fn with_k(source: &mut Source, case: Case, k: usize) -> Case {
    let (dtype, case) = (case.array(0).dtype, case.integers(&[k as i64]));
    if source.op == Op::TopK && source.rng.one_in(2) { case.giving(dtype, &[]) } else { case }
}

pub fn draw_top_k(source: &mut Source, dtypes: &[DType], shape: &[usize]) -> Case {
    let case = draw_along(source, dtypes, shape);
    let length = case.array(0).shape[case.axes()[0]];
    let any = source.rng.below(length + 1);
    let k = source.rng.pick(&[1, 3, any, length]).min(length);
    with_k(source, case, k)
}

/// Long lanes full of ties, which show an unstable sort.
pub fn sort_edges(suite: &mut Suite) {
    let length = if suite.run.is_full { 5000 } else { 500 };
    for dtype in [F32, F16, I8, U64] {
        for (descending, k) in [(false, 1), (true, 1), (true, 40), (false, length / 2)] {
            suite.source.values =
                if dtype.is_floating() { Values::Extreme } else { Values::Ordinary };
            let case =
                Case::of(vec![suite.array(dtype, &[length])]).along(&[0]).flags(&[descending]);
            let case = with_k(&mut suite.source, case, k);
            suite.check(case);
        }
    }
    // Several lines of a few tiles, from which a GPU keeps little, a part of each tile, or most.
    let long = 2 * length + 301;
    for (dtype, k) in [(F32, long / 25), (I64, long / 12), (Bf16, long - 1)] {
        let axis = suite.source.rng.below(2);
        let x = suite.array(dtype, &[[long, 3], [3, long]][axis]);
        let case = Case::of(vec![x]).along(&[axis as i64]).flags(&[axis == 0]);
        let case = with_k(&mut suite.source, case, k);
        suite.check(case);
    }
}
