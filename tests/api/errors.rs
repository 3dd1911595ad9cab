//! Statuses, messages, and what a failed call leaves behind.

use std::ptr::null;
use std::thread;

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::*;
use tenon::ffi::{self, Op, tenon_attention_options, tenon_rope_options};

use crate::common::abi::{Tensor, cpu, last_error, text};
use crate::support::{fails, floats};

#[test]
fn every_status_has_a_fixed_number_and_a_name() {
    let kinds = [
        Argument,
        Handle,
        Shape,
        Dtype,
        Backend,
        Index,
        Unsupported,
        Unavailable,
        Memory,
        Device,
        Io,
        Format,
        Internal,
    ];
    for (number, kind) in (1..).zip(kinds) {
        assert_eq!(kind as i32, number);
        assert_eq!(text(ffi::tenon_status_name(number)), format!("{kind:?}").to_lowercase());
    }
    assert_eq!(text(ffi::tenon_status_name(ffi::TENON_OK)), "ok");
    for unknown in [-1, 14, i32::MIN, i32::MAX] {
        assert_eq!(text(ffi::tenon_status_name(unknown)), "unknown");
    }
}

#[test]
fn a_message_names_the_op_the_arguments_and_the_values() {
    let error = floats(&[2, 3]).matmul(&floats(&[4, 2])).unwrap_err();
    assert_eq!(error.status, Shape as i32);
    assert_eq!(error.message, "matmul: a is [2, 3] and b is [4, 2]; inner sizes 3 and 4 differ");
}

#[test]
fn the_last_error_belongs_to_its_thread_and_outlasts_successes() {
    let x = floats(&[2]);
    let message = x.reshape(&[3]).unwrap_err().message;
    let pointer = ffi::tenon_last_error();
    thread::scope(|scope| {
        scope.spawn(|| {
            assert_eq!(last_error(), "");
            fails(x.slice(0, 0, 1, 0), Argument, "slice: step is 0");
        });
    });
    x.unary(Op::Exp).unwrap();
    assert_eq!((text(pointer), last_error()), (message.clone(), message));
}

#[test]
fn a_long_name_leaves_room_for_the_cause() {
    let name = "é".repeat(5000);
    fails(crate::common::abi::Backend::open(&name), Argument, "use one of cpu");
}

#[test]
fn shapes_that_do_not_fit() {
    let (x, row, empty) = (floats(&[2, 3]), floats(&[4]), floats(&[0, 3]));
    let index = cpu().counting(I64, &[1]);
    fails(x.binary(Op::Add, &row), Shape, "add: a is [2, 3] and b is [4], which don't broadcast");
    fails(compute!(tenon_where(x.0, x.0, row.0)), Shape, "b is [4]");
    fails(x.reduce(Op::Sum, &[2]), Shape, "sum: axis 2 is out of range for shape [2, 3]");
    fails(x.reduce(Op::Sum, &[1, -1]), Shape, "named twice");
    for op in [Op::Max, Op::Min, Op::Argmax, Op::Argmin] {
        fails(empty.reduce(op, &[0]), Shape, "no element");
    }
    for axis in [-3, 2, i64::MIN, i64::MAX] {
        fails(compute!(tenon_softmax(x.0, axis)), Shape, "out of range");
        fails(compute!(tenon_cumsum(x.0, axis)), Shape, "out of range");
        fails(compute!(tenon_argsort(x.0, axis, 0)), Shape, "out of range");
        fails(compute!(tenon_take(x.0, index.0, axis)), Shape, "out of range");
        fails(compute!(tenon_concat(&x.0, 1, axis)), Shape, "out of range");
        fails(make!(tenon_slice(x.0, axis, 0, 1, 1)), Shape, "out of range");
    }
    fails(compute!(tenon_concat([x.0, row.0].as_ptr(), 2, 0)), Shape, "tensor 1 is [4]");
    fails(compute!(tenon_take_along(x.0, index.0, 0)), Shape, "ranks must be equal");
    fails(compute!(tenon_scatter_add(x.0, index.0, row.0, 0)), Shape, "updates is [4]");
    fails(call!(tenon_assign(row.0, x.0)), Shape, "does not broadcast to [2, 3]");
    fails(x.matmul(&floats(&[])), Shape, "b is []");
    fails(floats(&[2, 1, 1]).matmul(&floats(&[3, 1, 1])), Shape, "batch sizes");
    fails(x.linear(&row), Shape, "w is [4]; it must be [out, in]");
    fails(x.linear(&floats(&[3, 2])), Shape, "inner sizes 3 and 2");
    fails(compute!(tenon_linear(x.0, x.0, row.0)), Shape, "bias is [4]");
    fails(compute!(tenon_rms_norm(x.0, row.0, 1e-5)), Shape, "weight is [4]");
    fails(compute!(tenon_layer_norm(floats(&[]).0, 0, 0, 1e-5)), Shape, "x is []");
    fails(x.cast(Q8_0), Shape, "whole blocks of 32");
    for k in [-1, 4] {
        let (mut values, mut indices) = (7, 7);
        fails(call!(tenon_top_k(x.0, k, 1, 1, 0, &mut values, 0, &mut indices)), Shape, "k is");
        assert_eq!((values, indices), (7, 7));
    }
}

#[test]
fn attention_and_rope_check_their_shapes() {
    let attend = |shapes: [&[usize]; 3], mask: u64| {
        let [q, k, v] = shapes.map(floats);
        let options = tenon_attention_options { mask, ..sized!(tenon_attention_options) };
        compute!(tenon_attention(q.0, k.0, v.0, &options))
    };
    fails(attend([&[4], &[2, 4], &[2, 4]], 0), Shape, "q is [4]");
    fails(attend([&[1, 4], &[2, 5], &[2, 4]], 0), Shape, "differ in dim");
    fails(attend([&[1, 4], &[2, 4], &[3, 4]], 0), Shape, "differ in heads or length");
    fails(attend([&[3, 1, 4], &[2, 2, 4], &[2, 2, 4]], 0), Shape, "must divide");
    fails(attend([&[3, 1, 4], &[0, 2, 4], &[0, 2, 4]], 0), Shape, "must divide");
    fails(attend([&[2, 1, 1, 4], &[3, 1, 2, 4], &[3, 1, 2, 4]], 0), Shape, "the batch of q");
    fails(attend([&[1, 4], &[2, 4], &[2, 4]], floats(&[3]).0), Shape, "mask is [3]");
    let over = |filled: Tensor| {
        let x = floats(&[2, 1, 1, 4]);
        let options =
            tenon_attention_options { filled: filled.0, ..sized!(tenon_attention_options) };
        compute!(tenon_attention(x.0, x.0, x.0, &options))
    };
    fails(over(floats(&[3]).cast(I32).unwrap()), Shape, "filled is [3]");
    fails(over(floats(&[2])), Dtype, "filled is f32");

    let (x, wrong, defaults) = (floats(&[2, 4]), floats(&[3]), || sized!(tenon_rope_options));
    let rope = |options| compute!(tenon_rope(x.0, &options));
    fails(compute!(tenon_rope(floats(&[2, 3]).0, null())), Shape, "must be even");
    fails(rope(tenon_rope_options { dim: 3, ..defaults() }), Shape, "dim is 3");
    fails(rope(tenon_rope_options { dim: 6, ..defaults() }), Shape, "3 pairs");
    fails(rope(tenon_rope_options { positions: wrong.0, ..defaults() }), Shape, "positions is [3]");
    fails(
        rope(tenon_rope_options { frequencies: wrong.0, ..defaults() }),
        Shape,
        "frequencies is [3]",
    );
    fails(rope(tenon_rope_options { base: -1.0, ..defaults() }), Argument, "base is -1.0");
}

#[test]
fn dtypes_that_do_not_fit() {
    let (x, flags) = (floats(&[32]), cpu().counting(Bool, &[2]));
    fails(flags.unary(Op::Neg), Dtype, "neg: it is not defined on bool");
    fails(compute!(tenon_take(x.0, x.0, 0)), Dtype, "take: indices is f32; it must be one of i8");
    fails(x.cast(Q4_0).unwrap().unary(Op::Exp), Dtype, "exp: x is q4_0");
}

#[test]
fn numbers_that_make_no_sense() {
    let (x, on, dtype) = (floats(&[2, 2]), cpu().0, F32 as i32);
    for bad in [f64::NAN, f64::INFINITY] {
        fails(compute!(tenon_arange(on, dtype, 0.0, bad, 1.0)), Argument, "must be finite");
        fails(compute!(tenon_uniform(on, dtype, &2, 1, 0.0, bad, 0)), Argument, "high is");
        fails(compute!(tenon_normal(on, dtype, &2, 1, bad, 1.0, 0)), Argument, "mean is");
        fails(compute!(tenon_rms_norm(x.0, 0, bad)), Argument, "epsilon is");
        let options = tenon_attention_options { scale: bad, ..sized!(tenon_attention_options) };
        fails(compute!(tenon_attention(x.0, x.0, x.0, &options)), Argument, "scale is");
    }
    fails(compute!(tenon_arange(on, dtype, 0.0, 1.0, 0.0)), Argument, "step not 0");
    fails(compute!(tenon_uniform(on, dtype, &2, 1, 1.0, 0.0, 0)), Argument, "in order");
    fails(compute!(tenon_normal(on, dtype, &2, 1, 0.0, -1.0, 0)), Argument, "deviation is -1.0");
    fails(compute!(tenon_layer_norm(x.0, 0, 0, -1.0)), Argument, "epsilon is -1.0");
}

#[test]
fn a_bad_index_is_named_and_nothing_is_written() {
    // Long enough for threads to share, with the bad index last.
    let length = 300_000;
    let mut picks = vec![1.0; length];
    picks[length - 1] = 77.0;
    let (x, indices) = (floats(&[3]), cpu().tensor(I32, &[length], &picks));
    let into = cpu().full(F32, &[length], 9.0).unwrap();
    fails(compute!(tenon_take(x.0, indices.0, 0), into.0), Index, "77");
    fails(compute!(tenon_take_along(x.0, indices.0, 0), into.0), Index, "77");
    assert!(into.values().iter().all(|&value| value == 9.0));
    fails(compute!(tenon_scatter_add(x.0, indices.0, into.0, 0), x.0), Index, "77");
    assert_eq!(x.values(), [0.0, 1.0, 2.0]);
    fails(compute!(tenon_take(floats(&[0]).0, indices.0, 0)), Index, "is empty");
}

#[test]
fn an_unusable_into_is_refused_and_left_alone() {
    let x = floats(&[2, 3]);
    let refused = |into: Tensor, kind, words| {
        let before = into.read().unwrap();
        fails(compute!(tenon_unary(Op::Exp as i32, x.0), into.0), kind, words);
        assert_eq!(into.read().unwrap(), before);
    };
    refused(floats(&[3, 2]), Shape, "into is [3, 2] and the result is [2, 3]");
    refused(floats(&[1, 2, 3]), Shape, "into is [1, 2, 3]");
    refused(cpu().counting(F64, &[2, 3]), Dtype, "into is f64 and the result is f32");
    refused(floats(&[3]).broadcast(&[2, 3]).unwrap(), Argument, "into overlaps itself");
    refused(crate::support::weak_float(1.0), Argument, "into is read-only");
}

#[test]
fn top_k_writes_both_results_or_neither() {
    let (x, null) = (cpu().counting(I64, &[4]), std::ptr::null_mut());
    let [values, indices] = [(); 2].map(|()| cpu().full(I64, &[2], 9.0).unwrap());
    let top = |indices: &Tensor| call!(tenon_top_k(x.0, 2, 0, 1, values.0, null, indices.0, null));
    fails(top(&floats(&[2])), Dtype, "indices_into is f32");
    fails(top(&values), Argument, "overlap");
    assert_eq!(values.values(), [9.0, 9.0]);
    top(&indices).unwrap();
    assert_eq!([values.values(), indices.values()], [[3.0, 2.0]; 2]);
}
