//! NULLs, unknown enums, buffers of the wrong size, and sizes too large to be real.

use std::ptr::{null, null_mut};

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::*;
use tenon::ffi::{self, Op, TENON_NEW};

use crate::common::abi::{c_text, cpu, list, text};
use crate::support::{fails, floats, weak_integer};

const DTYPE: i32 = F32 as i32;

#[test]
fn a_null_output_is_refused() {
    let (held, on) = (floats(&[2, 2]), cpu().0);
    let (x, index, one) = (held.0, cpu().counting(I64, &[1, 1]), weak_integer(1));
    macro_rules! each_refuses_null {
        ($($function:ident($($argument:expr),*)),* $(,)?) => {
            $(fails(call!($function($($argument,)* null_mut())), Argument, "is NULL");)*
        };
    }
    each_refuses_null!(
        tenon_backend_open(c"cpu".as_ptr()),
        tenon_backend_count(),
        tenon_backend_at(0),
        tenon_backend_describe(on),
        tenon_backend_supports(on, Op::Exp as i32, &DTYPE, 1, 1),
        tenon_capability_count(on),
        tenon_capability_at(on, 0),
        tenon_memory_stats(on),
        tenon_get_threads(),
        tenon_dtype_from_name(c"f32".as_ptr()),
        tenon_dtype_size(DTYPE, &mut 0),
        tenon_dtype_promote(DTYPE, DTYPE),
        tenon_dtype_list(null_mut(), 0),
        tenon_op_list(null_mut(), 0),
        tenon_op_from_name(c"add".as_ptr()),
        tenon_auto_get_device_limit(),
        tenon_scalar_f64(1.0),
        tenon_scalar_i64(1),
        tenon_scalar_u64(1),
        tenon_scalar_bool(1),
        tenon_tensor_from(on, DTYPE, &2, 1, null(), 0),
        tenon_file_open(c"none".as_ptr()),
        tenon_tensor_borrow(DTYPE, &0, 1, null_mut(), 0, null()),
        tenon_tensor_dtype(x),
        tenon_tensor_backend(x),
        tenon_tensor_elements(x),
        tenon_tensor_bytes(x),
        tenon_tensor_flags(x),
        tenon_tensor_data(x),
        tenon_tensor_shape(x, null_mut(), 0),
        tenon_tensor_strides(x, null_mut(), 0),
        tenon_tensor_summary(x, null_mut(), 0),
        tenon_tensor_axis_size(x, 0),
        tenon_view(x),
        tenon_select(x, 0, 0),
        tenon_squeeze(x, null(), 0),
        tenon_unsqueeze(x, 0),
        tenon_diagonal(x, 0),
        tenon_reshape(x, &4, 1),
        tenon_transpose(x, null(), 0),
        tenon_slice(x, 0, 0, 1, 1),
        tenon_broadcast(x, [2, 2].as_ptr(), 2),
        tenon_to(x, on),
        tenon_copy(x, TENON_NEW),
        tenon_cast(x, DTYPE, TENON_NEW),
        tenon_concat(&x, 1, 0, TENON_NEW),
        tenon_stack(&x, 1, 0, TENON_NEW),
        tenon_zeros(on, DTYPE, &2, 1, TENON_NEW),
        tenon_full(on, DTYPE, &2, 1, 1.0, TENON_NEW),
        tenon_arange(on, DTYPE, 0.0, 2.0, 1.0, TENON_NEW),
        tenon_full_exact(on, DTYPE, &2, 1, one.0, TENON_NEW),
        tenon_arange_exact(on, DTYPE, one.0, one.0, one.0, TENON_NEW),
        tenon_eye(on, DTYPE, 2, 2, TENON_NEW),
        tenon_uniform(on, DTYPE, &2, 1, 0.0, 1.0, 0, TENON_NEW),
        tenon_normal(on, DTYPE, &2, 1, 0.0, 1.0, 0, TENON_NEW),
        tenon_unary(Op::Exp as i32, x, TENON_NEW),
        tenon_binary(Op::Add as i32, x, x, TENON_NEW),
        tenon_where(x, x, x, TENON_NEW),
        tenon_clamp(x, 0, 0, TENON_NEW),
        tenon_cumsum(x, 0, TENON_NEW),
        tenon_reduce(Op::Sum as i32, x, null(), 0, 0, TENON_NEW),
        tenon_argsort(x, 0, 0, TENON_NEW),
        tenon_take(x, index.0, 0, TENON_NEW),
        tenon_take_along(x, index.0, 0, TENON_NEW),
        tenon_scatter_add(x, index.0, x, 0, TENON_NEW),
        tenon_scatter(x, index.0, x, 0, TENON_NEW),
        tenon_reinterpret(x, DTYPE, &2, 1, null(), 0),
        tenon_top_k(x, 1, 0, 1, TENON_NEW, &mut 0, TENON_NEW),
        tenon_matmul(x, x, TENON_NEW),
        tenon_linear(x, x, 0, TENON_NEW),
        tenon_swiglu(x, x, TENON_NEW),
        tenon_softmax(x, 0, TENON_NEW),
        tenon_log_softmax(x, 0, TENON_NEW),
        tenon_rope(x, null(), TENON_NEW),
        tenon_layer_norm(x, 0, 0, 0.0, TENON_NEW),
        tenon_rms_norm(x, 0, 0.0, TENON_NEW),
        tenon_attention(x, x, x, null(), TENON_NEW),
    );
}

#[test]
fn a_null_input_is_refused() {
    let (x, on) = (floats(&[2]), cpu().0);
    fails(ask!(tenon_backend_open(null())), Argument, "name is NULL");
    fails(ask!(tenon_dtype_from_name(null())), Argument, "name is NULL");
    fails(ask!(tenon_file_open(null())), Argument, "path is NULL");
    fails(
        ask!(tenon_backend_supports(on, Op::Exp as i32, null(), 1, 1)),
        Argument,
        "dtypes is NULL",
    );
    fails(compute!(tenon_zeros(on, DTYPE, null(), 2)), Argument, "shape is NULL");
    fails(make!(tenon_reshape(x.0, null(), 1)), Argument, "shape is NULL");
    fails(compute!(tenon_concat(null(), 2, 0)), Argument, "tensors is NULL");
    fails(make!(tenon_tensor_from(on, DTYPE, &2, 1, null(), 8)), Argument, "data is NULL");
    fails(
        make!(tenon_tensor_borrow(DTYPE, &2, 1, null_mut(), 8, null())),
        Argument,
        "data is NULL",
    );
    fails(call!(tenon_tensor_read(x.0, null_mut(), 8)), Argument, "data is NULL");
    fails(call!(tenon_tensor_write(x.0, null(), 8)), Argument, "data is NULL");
}

#[test]
fn null_is_fine_where_it_has_a_meaning() {
    let (x, on) = (floats(&[2, 3]), cpu().0);
    assert_eq!(make!(tenon_tensor_from(on, DTYPE, &3, 1, null(), 0)).unwrap().values(), [0.0; 3]);
    assert_eq!(compute!(tenon_full(on, DTYPE, null(), 0, 4.0)).unwrap().values(), [4.0]);
    assert_eq!(make!(tenon_transpose(x.0, null(), 0)).unwrap().shape(), [3, 2]);
    assert_eq!(compute!(tenon_reduce(Op::Sum as i32, x.0, null(), 0, 0)).unwrap().values(), [15.0]);
    call!(tenon_tensor_read(floats(&[0]).0, null_mut(), 0)).unwrap();
    call!(tenon_binary(Op::Add as i32, x.0, x.0, x.0, null_mut())).unwrap();
    assert_eq!(x.values(), [0.0, 2.0, 4.0, 6.0, 8.0, 10.0]);
}

#[test]
fn an_unknown_enum_is_refused() {
    let (x, on) = (floats(&[2]), cpu().0);
    for number in [0, -1, 63, 255, 256, i32::MAX, i32::MIN] {
        let (no_dtype, no_op) = (format!("dtype is {number}"), format!("op is {number}"));
        fails(compute!(tenon_cast(x.0, number)), Argument, &no_dtype);
        fails(compute!(tenon_zeros(on, number, &2, 1)), Argument, &no_dtype);
        fails(ask!(tenon_dtype_promote(DTYPE, number)), Argument, &no_dtype);
        fails(ask!(tenon_backend_supports(on, Op::Exp as i32, &number, 1, 1)), Argument, &no_dtype);
        fails(ask!(tenon_backend_supports(on, number, &DTYPE, 1, 1)), Argument, &no_op);
        fails(compute!(tenon_unary(number, x.0)), Argument, &no_op);
        fails(compute!(tenon_binary(number, x.0, x.0)), Argument, &no_op);
        fails(compute!(tenon_reduce(number, x.0, null(), 0, 0)), Argument, &no_op);
        assert_eq!(text(ffi::tenon_dtype_name(number)), "unknown");
        assert_eq!(text(ffi::tenon_op_name(number)), "unknown");
    }
}

#[test]
fn each_op_is_found_by_its_name() {
    for op in list(&|ops, capacity, count| call!(tenon_op_list(ops, capacity, count))) {
        let name = c_text(&text(ffi::tenon_op_name(op)).to_uppercase());
        assert_eq!(ask!(tenon_op_from_name(name.as_ptr())).unwrap(), op);
    }
    fails(ask!(tenon_op_from_name(c"fft".as_ptr())), Argument, "\"fft\"; use one of neg, abs");
    fails(ask!(tenon_op_from_name(null())), Argument, "name is NULL");
}

#[test]
fn an_op_of_another_family_is_refused() {
    let x = floats(&[2]);
    fails(x.unary(Op::Add), Argument, "unary: op is add; it must be one of neg, abs");
    fails(x.binary(Op::Matmul, &x), Argument, "binary: op is matmul; it must be one of add, sub");
    fails(x.reduce(Op::Exp, &[0]), Argument, "reduce: op is exp; it must be one of sum, prod");
}

#[test]
fn a_name_must_be_utf8() {
    fails(ask!(tenon_backend_open(c"\xff\xfe".as_ptr())), Argument, "name is not UTF-8");
}

#[test]
fn a_buffer_must_have_exactly_the_right_size() {
    let x = floats(&[2]);
    for bytes in [0, 7, 9] {
        let (mut buffer, words) = ([0xaau8; 9], format!("bytes is {bytes}, and f32 [2] takes 8"));
        fails(call!(tenon_tensor_read(x.0, buffer.as_mut_ptr().cast(), bytes)), Argument, &words);
        fails(x.write(&buffer[..bytes]), Argument, &words);
        fails(cpu().upload(F32, &[2], &buffer[..bytes]), Argument, &words);
        assert_eq!((buffer, x.values()), ([0xaa; 9], vec![0.0, 1.0]));
    }
}

#[test]
fn a_host_buffer_needs_no_alignment() {
    let mut words = [0u64; 3];
    let odd = words.as_mut_ptr().cast::<u8>().wrapping_add(1).cast();
    call!(tenon_tensor_read(cpu().tensor(F64, &[2], &[1.5, -2.0]).0, odd, 16)).unwrap();
    assert_eq!(
        make!(tenon_tensor_from(cpu().0, F64 as i32, &2, 1, odd, 16)).unwrap().values(),
        [1.5, -2.0]
    );
}

#[test]
fn a_list_with_too_little_room_is_untouched() {
    let (x, mut sizes, mut rank) = (floats(&[2, 3, 4]), [9i64; 4], 9);
    let result = call!(tenon_tensor_shape(x.0, sizes.as_mut_ptr(), 2, &mut rank));
    fails(result, Argument, "capacity is 2, and shape needs 3");
    assert_eq!((sizes, rank), ([9; 4], 9));
    fails(call!(tenon_tensor_shape(x.0, null_mut(), 4, &mut rank)), Argument, "shape is NULL");
    call!(tenon_tensor_shape(x.0, sizes.as_mut_ptr(), 4, &mut rank)).unwrap();
    assert_eq!((sizes, rank), ([2, 3, 4, 9], 3));
}

#[test]
fn impossible_shapes_are_refused() {
    let (x, on) = (floats(&[1]), cpu().0);
    fails(cpu().full(F32, &[1; 9], 0.0), Shape, "a rank of 9 is past the limit of 8");
    fails(compute!(tenon_zeros(on, DTYPE, &-1, 1)), Shape, "no size may be negative");
    fails(compute!(tenon_eye(on, DTYPE, 2, i64::MIN)), Shape, "no size may be negative");
    for shape in [&[1 << 32, 1 << 32][..], &[0, 1 << 62, 4], &[1 << 8; 8]] {
        fails(cpu().full(U8, shape, 0.0), Shape, "multiply to more than");
        fails(x.broadcast(shape), Shape, "multiply to more than");
    }
    fails(compute!(tenon_arange(on, DTYPE, 0.0, 1e300, 1e-300)), Shape, "multiply to more than");
    let (deep, picks) = (floats(&[1; 8]), cpu().counting(I64, &[1, 1]));
    fails(compute!(tenon_take(deep.0, picks.0, 0)), Shape, "a rank of 9");
    fails(compute!(tenon_concat(&x.0, 0, 0)), Argument, "count is 0");
    let long = x.broadcast(&[1 << 62]).unwrap();
    fails(compute!(tenon_concat([long.0; 5].as_ptr(), 5, 0)), Shape, "multiply to more than");
}

#[test]
fn a_result_too_large_for_any_machine_is_a_memory_error() {
    fails(cpu().full(F64, &[1 << 62], 0.0), Memory, "bytes");
    fails(cpu().full(U8, &[1 << 60], 0.0), Memory, "can't allocate");
    let one = floats(&[1]);
    let [column, row] = [[1 << 29, 1], [1, 1 << 29]].map(|shape| one.broadcast(&shape).unwrap());
    fails(column.binary(Op::Add, &row), Memory, "can't allocate");
    fails(column.matmul(&row), Memory, "can't allocate");
    let long = one.broadcast(&[1 << 58]).unwrap();
    fails(compute!(tenon_softmax(long.0, 0)), Memory, "can't allocate");
    fails(compute!(tenon_argsort(long.0, 0, 0)), Memory, "can't allocate");
    assert_eq!(ask!(tenon_tensor_elements(long.0)).unwrap(), 1 << 58);
}

#[test]
fn an_empty_tensor_costs_nothing_however_long_its_other_axes() {
    let x = cpu().full(F32, &[1 << 60, 0], 1.0).unwrap();
    assert_eq!(x.unary(Op::Exp).unwrap().shape(), [1 << 60, 0]);
    assert_eq!(compute!(tenon_softmax(x.0, 1)).unwrap().shape(), [1 << 60, 0]);
    assert_eq!(x.reduce(Op::Sum, &[0, 1]).unwrap().values(), [0.0]);
    assert!(x.transpose(&[1, 0]).unwrap().read().unwrap().is_empty());
}
