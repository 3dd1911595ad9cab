//! What shares memory, and what copies.

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::*;
use tenon::ffi::TENON_TENSOR_CONTIGUOUS;

use crate::common::abi::{Tensor, cpu};
use crate::support::{fails, floats, weak_float};

fn fill(x: &Tensor, value: f64) {
    call!(tenon_assign(weak_float(value).0, x.0)).unwrap();
}

#[test]
fn views_share_writes_both_ways() {
    let x = floats(&[2, 3]);
    let views = [
        make!(tenon_view(x.0)).unwrap(),
        x.reshape(&[3, 2]).unwrap(),
        x.transpose(&[1, 0]).unwrap(),
        x.slice(1, i64::MAX, i64::MIN, -1).unwrap(),
        x.broadcast(&[1, 2, 3]).unwrap(),
    ];
    for (value, view) in (10..).map(f64::from).zip(&views) {
        fill(view, value);
        assert_eq!(x.values(), [value; 6]);
        fill(&x, -value);
        assert_eq!(view.values(), [-value; 6]);
    }
}

#[test]
fn copies_share_nothing() {
    let x = floats(&[2, 3]);
    let transposed = x.transpose(&[1, 0]).unwrap();
    let copies = [
        compute!(tenon_copy(transposed.0)),
        make!(tenon_to(x.0, cpu().0)),
        x.cast(F32),
        transposed.reshape(&[6]),
        compute!(tenon_concat(&x.0, 1, 0)),
        compute!(tenon_clamp(x.0, 0, 0)),
    ];
    for copy in copies.map(Result::unwrap) {
        assert_eq!(copy.flags(), TENON_TENSOR_CONTIGUOUS);
        fill(&copy, 9.0);
        assert_eq!(x.values(), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
    }
}

#[test]
fn reshape_copies_only_where_it_must() {
    let x = floats(&[4, 6]);
    let columns = x.slice(1, 0, 4, 1).unwrap().reshape(&[2, 2, 2, 2]).unwrap();
    assert_eq!((columns.address(), columns.strides()), (x.address(), vec![12, 6, 2, 1]));
    let every_other = x.slice(1, 0, 6, 2).unwrap().reshape(&[12]).unwrap();
    assert_eq!((every_other.address(), every_other.strides()), (x.address(), vec![2]));
}

#[test]
fn reshape_infers_one_size() {
    let x = floats(&[2, 6]);
    let reshape =
        |x: &Tensor, sizes: &[i64]| make!(tenon_reshape(x.0, sizes.as_ptr(), sizes.len()));
    assert_eq!(reshape(&x, &[3, -1, 2]).unwrap().shape(), [3, 2, 2]);
    assert_eq!(reshape(&floats(&[0]), &[-1, 3]).unwrap().shape(), [0, 3]);
    fails(reshape(&x, &[-1, -1]), Shape, "one size may be -1");
    fails(reshape(&x, &[-2, -6]), Shape, "one size may be -1");
    fails(reshape(&x, &[5, -1]), Shape, "its 12 elements don't fill the shape [5, -1]");
    fails(reshape(&floats(&[0]), &[0, -1]), Shape, "don't fill");
}

#[test]
fn a_view_outlives_its_source() {
    let row = floats(&[2, 3]).slice(0, 1, 2, 1).unwrap();
    let _reuser = cpu().full(F32, &[2, 3], 9.0).unwrap();
    assert_eq!(row.values(), [3.0, 4.0, 5.0]);
}

#[test]
fn a_view_reports_its_strides_and_its_first_element() {
    let x = floats(&[2, 3]);
    let backwards = x.slice(1, -1, i64::MIN, -2).unwrap();
    assert_eq!((backwards.strides(), backwards.flags()), (vec![3, -2], 0));
    assert_eq!(backwards.address(), x.address().wrapping_byte_add(8));
    assert_eq!(x.broadcast(&[4, 2, 3]).unwrap().strides(), [0, 3, 1]);
    assert_eq!(make!(tenon_transpose(x.0, [-1, -2].as_ptr(), 2)).unwrap().strides(), [1, 3]);
    assert_eq!(ask!(tenon_tensor_bytes(backwards.0)).unwrap(), 16);
}

#[test]
fn a_slice_takes_any_step() {
    let x = floats(&[2, 3]);
    assert_eq!(x.slice(0, 0, i64::MAX, i64::MAX).unwrap().values(), [0.0, 1.0, 2.0]);
    assert_eq!(x.slice(0, i64::MAX, i64::MIN, i64::MIN).unwrap().values(), [3.0, 4.0, 5.0]);
}

#[test]
fn writing_follows_the_view() {
    let x = floats(&[2, 2]);
    x.transpose(&[1, 0]).unwrap().write(&x.read().unwrap()).unwrap();
    assert_eq!(x.values(), [0.0, 2.0, 1.0, 3.0]);
    fails(floats(&[1]).broadcast(&[2]).unwrap().write(&[0; 8]), Argument, "overlaps itself");
}

#[test]
fn assign_broadcasts_and_casts() {
    let into = cpu().counting(I8, &[2, 2]);
    call!(tenon_assign(cpu().tensor(F32, &[2], &[-1.9, 300.0]).0, into.0)).unwrap();
    assert_eq!(into.values(), [-1.0, 127.0, -1.0, 127.0]);
    // The source is a row of the target, and is read before any of it is written.
    let x = floats(&[3, 2]);
    call!(tenon_assign(x.slice(0, 1, 2, 1).unwrap().slice(1, 1, i64::MIN, -1).unwrap().0, x.0))
        .unwrap();
    assert_eq!(x.values(), [3.0, 2.0].repeat(3));
}

#[test]
fn impossible_views_are_refused() {
    let x = floats(&[2, 3]);
    fails(x.transpose(&[0]), Shape, "name each axis once");
    fails(x.transpose(&[1, 1]), Shape, "named twice");
    fails(x.broadcast(&[3]), Shape, "x is [2, 3], which does not broadcast to [3]");
    fails(x.broadcast(&[4, 3]), Shape, "does not broadcast");
}

#[test]
fn a_quantized_view_keeps_its_blocks_whole() {
    let x = floats(&[2, 64]).cast(Q8_0).unwrap();
    assert_eq!((x.strides(), ask!(tenon_tensor_bytes(x.0)).unwrap()), (vec![2, 1], 4 * 34));
    let right = x.slice(1, 32, 64, 1).unwrap().values();
    assert_eq!(right, [&x.values()[32..64], &x.values()[96..]].concat());
    assert_eq!(x.reshape(&[4, 32]).unwrap().values(), x.values());
    fails(x.transpose(&[1, 0]), Shape, "must stay on the last axis");
    fails(x.slice(1, 16, 48, 1), Shape, "cuts through");
    fails(x.slice(1, 0, 64, 2), Shape, "cuts through");
    fails(x.reshape(&[8, 16]), Shape, "whole blocks");
    fails(floats(&[32]).cast(Q4_0).unwrap().broadcast(&[64]), Shape, "does not broadcast");
}
