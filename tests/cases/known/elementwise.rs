//! Elementwise ops, casts and views.

use tenon::ffi::DType::*;
use tenon::ffi::Op;

use super::Check;
use crate::common::abi::{Backend, Tensor};
use crate::common::array::Array;
use crate::common::number::Number;
use crate::reference::elementwise::order;

pub const CHECKS: &[(&str, Check)] = &[
    ("views_as_operands", views_as_operands),
    ("same_shapes_with_other_strides", same_shapes_with_other_strides),
    ("reshape_after_transpose", reshape_after_transpose),
    ("vector_tails", vector_tails),
    ("integers_against_floats", integers_against_floats),
    ("order_near_every_limit", order_near_every_limit),
    ("weak_floats_out_of_range", weak_floats_out_of_range),
    ("f16_rounding", f16_rounding),
    ("integer_division_and_powers", integer_division_and_powers),
    ("bounds_too_wide_to_bind", bounds_too_wide_to_bind),
    ("assign_drops_leading_ones", assign_drops_leading_ones),
];

fn views_as_operands(backend: Backend) {
    let row = backend.counting(F32, &[1, 3, 4]).slice(1, 2, 3, 1).unwrap();
    assert_eq!(row.matmul(&backend.full(F32, &[4, 1], 1.0).unwrap()).unwrap().values(), [38.0]);
}

fn same_shapes_with_other_strides(backend: Backend) {
    let x = backend.tensor(F32, &[2, 2], &[1.0, 2.0, 3.0, 4.0]);
    assert_eq!(x.binary(Op::Add, &x).unwrap().values(), [2.0, 4.0, 6.0, 8.0]);
    let transposed = x.transpose(&[1, 0]).unwrap();
    assert_eq!(x.binary(Op::Add, &transposed).unwrap().values(), [2.0, 5.0, 5.0, 8.0]);
}

fn reshape_after_transpose(backend: Backend) {
    let values = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
    let x = backend.tensor(F32, &[2, 3], &values);
    let flat = x.transpose(&[1, 0]).unwrap().reshape(&[6]).unwrap();
    assert_eq!(flat.values(), [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    assert_eq!(x.values(), values);
}

fn vector_tails(backend: Backend) {
    let is_declared = |&dtype: &_| backend.supports(Op::Add, &[dtype], 1).unwrap();
    let dtypes = [F32, F64, F16, I16].into_iter().filter(is_declared);
    for (dtype, n) in dtypes.flat_map(|it| (0..=130).map(move |n| (it, n))) {
        let buffer = backend.counting(dtype, &[n + 20]);
        let x = buffer.slice(0, 1, n as i64 + 1, 1).unwrap();
        compute!(tenon_binary(Op::Add as i32, x.0, x.0), x.0).unwrap();
        let want: Vec<_> = (0..n + 20).map(|i| if i <= n { 2 * i } else { i } as f64).collect();
        assert_eq!(buffer.values(), want, "{dtype}");
    }
}

fn f16_rounding(backend: Backend) {
    let inputs = [f32::from_bits(0x3300_0001).into(), 2049.0, 2051.0, 65519.0, 65520.0];
    let bits: [u16; 5] = [0x0001, 0x6800, 0x6802, 0x7bff, 0x7c00];
    // Once alone, and then often enough to fill vectors.
    for copies in [1, 13] {
        let halves = backend.tensor(F32, &[copies, 5], &inputs.repeat(copies)).cast(F16).unwrap();
        assert_eq!(halves.read().unwrap(), bits.map(u16::to_le_bytes).concat().repeat(copies));
        assert_eq!(halves.values()[1..5], [2048.0, 2052.0, 65504.0, f64::INFINITY]);
    }
}

fn integer_division_and_powers(backend: Backend) {
    let a = backend.tensor(I8, &[8], &[7.0, -7.0, 7.0, 5.0, -128.0, 1.0, -1.0, 2.0]);
    let b = backend.tensor(I8, &[8], &[2.0, 2.0, -2.0, 0.0, -1.0, -3.0, -3.0, 7.0]);
    let of = |op| a.binary(op, &b).unwrap().values();
    assert_eq!(of(Op::FloorDiv), [3.0, -4.0, -4.0, 0.0, -128.0, -1.0, 0.0, 0.0]);
    assert_eq!(of(Op::Mod), [1.0, 1.0, -1.0, 0.0, 0.0, -2.0, -1.0, 2.0]);
    assert_eq!(of(Op::Pow), [49.0, 49.0, 0.0, 1.0, 0.0, 1.0, -1.0, -128.0]);
    assert_eq!(of(Op::Div)[..5], [3.5, -3.5, -3.5, f64::INFINITY, 128.0]);
}

fn bounds_too_wide_to_bind(backend: Backend) {
    let x = backend.tensor(U8, &[2], &[0.0, 255.0]);
    let [below, inside, above] =
        [-1, 9, 300].map(|bound| Tensor::weak(I64, Number::Integer(bound)));
    assert_eq!(compute!(tenon_clamp(x.0, below.0, above.0)).unwrap().values(), [0.0, 255.0]);
    assert_eq!(compute!(tenon_clamp(x.0, below.0, inside.0)).unwrap().values(), [0.0, 9.0]);
    assert!(compute!(tenon_clamp(x.0, above.0, 0)).is_err());
}

fn assign_drops_leading_ones(backend: Backend) {
    let (x, into) = (backend.counting(F32, &[1, 1, 3]), backend.full(I8, &[3], 9.0).unwrap());
    call!(tenon_assign(x.0, into.0)).unwrap();
    assert_eq!(into.values(), [0.0, 1.0, 2.0]);
}

fn integers_against_floats(backend: Backend) {
    let seconds = backend.tensor(I64, &[1], &[1_700_000_050.0]);
    let limit = Tensor::weak(F64, Number::Real(1.7e9));
    assert_eq!(seconds.binary(Op::Gt, &limit).unwrap().values(), [1.0]);
    let [whole, real] = [(I32, 16_777_217.0), (F32, 16_777_216.0)]
        .map(|(dtype, it)| backend.tensor(dtype, &[1], &[it]));
    assert_eq!(whole.binary(Op::Eq, &real).unwrap().values(), [0.0]);
}

/// Every integer dtype against every float dtype, as tensors and as weak scalars, on either side.
fn order_near_every_limit(backend: Backend) {
    use std::cmp::Ordering::{Equal, Greater, Less};
    let ops: [(_, &[_]); 6] = [
        (Op::Eq, &[Some(Equal)]),
        (Op::Ne, &[Some(Less), Some(Greater), None]),
        (Op::Lt, &[Some(Less)]),
        (Op::Le, &[Some(Less), Some(Equal)]),
        (Op::Gt, &[Some(Greater)]),
        (Op::Ge, &[Some(Greater), Some(Equal)]),
    ];
    let powers =
        [0, 11, 24, 31, 32, 53, 63, 64].into_iter().flat_map(|bits| [1i128 << bits, -1 << bits]);
    let wholes: Vec<_> = powers.flat_map(|it| [it - 1, it, it + 1]).map(Number::Integer).collect();
    let rest = [0.5, -0.5, f64::INFINITY, f64::NEG_INFINITY, f64::NAN].map(Number::Real);
    let check = |a: &Tensor, b: &Tensor, pairs: &[(Number, Number)]| {
        for (op, true_for) in ops {
            for (a, b, is_swapped) in [(a, b, false), (b, a, true)] {
                for (got, &(x, y)) in a.binary(op, b).unwrap().values().into_iter().zip(pairs) {
                    let (x, y) = if is_swapped { (y, x) } else { (x, y) };
                    assert_eq!(got == 1.0, true_for.contains(&order(x, y)), "{x:?} {op:?} {y:?}");
                }
            }
        }
    };
    for (integer, float) in [(I64, F32), (U64, F64), (I32, F32), (U32, Bf16), (I16, F16)] {
        if !backend.supports(Op::Eq, &[integer, float], 1).unwrap() {
            continue;
        }
        let held: Vec<_> = wholes.iter().copied().filter(|&it| it.to(integer) == it).collect();
        let reals: Vec<_> = wholes.iter().chain(&rest).map(|it| it.to(float)).collect();
        let column = backend.put(&Array::new(integer, &[held.len(), 1], &held));
        let row = backend.put(&Array::new(float, &[reals.len()], &reals));
        let with = |all: &[Number], y| all.iter().map(|&x| (x, y)).collect::<Vec<_>>();
        let pairs: Vec<_> = held.iter().flat_map(|&x| reals.iter().map(move |&y| (x, y))).collect();
        check(&column, &row, &pairs);
        reals.iter().for_each(|&y| check(&column, &Tensor::weak(F64, y), &with(&held, y)));
        let widest = if integer == U64 { U64 } else { I64 };
        held.iter().for_each(|&y| check(&row, &Tensor::weak(widest, y), &with(&reals, y)));
    }
}

fn weak_floats_out_of_range(backend: Backend) {
    for (dtype, huge, tiny) in [(F16, 1e10, 1e-10), (F32, 1e300, 1e-300)] {
        let x = backend.tensor(dtype, &[3], &[0.0, 0.1, f64::INFINITY]);
        let of =
            |op, value| x.binary(op, &Tensor::weak(F64, Number::Real(value))).unwrap().values();
        assert_eq!(of(Op::Eq, 0.1), [0.0, 1.0, 0.0]);
        assert_eq!(of(Op::Lt, tiny), [1.0, 0.0, 0.0]);
        assert_eq!(of(Op::Gt, huge), [0.0, 0.0, 1.0]);
        assert_eq!([of(Op::Eq, tiny), of(Op::Eq, huge)], [[0.0; 3]; 2]);
    }
}
