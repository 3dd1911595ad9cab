//! Elementwise ops, casts and views.

use tenon::ffi::DType::*;
use tenon::ffi::Op;

use super::Check;
use crate::common::abi::{Backend, Tensor};
use crate::common::number::Number;

pub const CHECKS: &[(&str, Check)] = &[
    ("views_as_operands", views_as_operands),
    ("same_shapes_with_other_strides", same_shapes_with_other_strides),
    ("reshape_after_transpose", reshape_after_transpose),
    ("vector_tails", vector_tails),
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
