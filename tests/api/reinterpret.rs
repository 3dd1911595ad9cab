//! Views of a tensor's bytes.

use std::ptr::null;

use tenon::ffi::DType::{self, *};
use tenon::ffi::ErrorKind::*;
use tenon::ffi::TENON_TENSOR_READ_ONLY;

use crate::common::abi::{Backend, Result, Tensor, cpu};
use crate::support::{fails, floats, weak_float};

fn view(x: &Tensor, dtype: DType, shape: &[i64], strides: &[i64], start: usize) -> Result<Tensor> {
    let strides = if strides.is_empty() { null() } else { strides.as_ptr() };
    make!(tenon_reinterpret(x.0, dtype as i32, shape.as_ptr(), shape.len(), strides, start))
}

#[test]
fn any_dtype_and_strides_share_the_bytes() {
    let x = floats(&[6]);
    assert_eq!(view(&x, U32, &[1], &[], 4).unwrap().values(), [f64::from(1f32.to_bits())]);
    assert_eq!(view(&x, F32, &[2, 3], &[1, 1], 8).unwrap().values(), [2., 3., 4., 3., 4., 5.]);
    assert_eq!(view(&x, F32, &[3], &[-2], 20).unwrap().values(), [5., 3., 1.]);
    let tail = view(&x.slice(0, 4, 6, 1).unwrap(), U8, &[8], &[], 0).unwrap();
    let last = view(&tail, F32, &[], &[], 4).unwrap();
    drop(tail);
    call!(tenon_assign(weak_float(9.0).0, last.0)).unwrap();
    assert_eq!(x.values(), [0., 1., 2., 3., 4., 9.]);
    drop(x);
    assert_eq!(last.values(), [9.0]);
}

#[test]
fn an_overlapping_into_is_noticed() {
    let x = floats(&[100]);
    let [from, to] = [0, 4].map(|start| view(&x, F32, &[99], &[], start).unwrap());
    compute!(tenon_copy(from.0), to.0).unwrap();
    assert_eq!(x.values()[97..], [96., 97., 98.]);
}

#[test]
fn a_write_through_either_side_reaches_a_product_with_the_other() {
    let w = cpu().full(F32, &[64, 64], 1.0).unwrap().cast(Q8_0).unwrap();
    let bytes = view(&w, U8, &[64 * 68], &[], 0).unwrap();
    let again = view(&bytes, Q8_0, &[64, 64], &[], 0).unwrap();
    call!(tenon_tensor_declare_constant(again.0)).unwrap();
    let (x, ones) = (cpu().full(F32, &[1, 64], 1.0).unwrap(), w.read().unwrap());
    let sums = || [&w, &again].map(|w| x.linear(w).unwrap().values()[0].round());
    assert_eq!(sums(), [64.0; 2]);
    bytes.write(&[0; 64 * 68]).unwrap();
    assert_eq!(sums(), [0.0; 2]);
    w.write(&ones).unwrap();
    assert_eq!(sums(), [64.0; 2]);
}

#[test]
fn a_view_keeps_its_tensors_terms() {
    let bits = view(&weak_float(1.0), U64, &[], &[], 0).unwrap();
    assert_ne!(bits.flags() & TENON_TENSOR_READ_ONLY, 0);
    let mut host = [0f32; 2];
    let data = host.as_mut_ptr().cast();
    let lent = make!(tenon_tensor_borrow(F32 as i32, &2, 1, data, 8, null())).unwrap();
    let bytes = view(&lent, U8, &[8], &[], 0).unwrap();
    call!(tenon_tensor_revoke(lent.0)).unwrap();
    fails(call!(tenon_tensor_read(bytes.0, data, 8)), Handle, "revoked");
}

#[test]
fn what_is_not_inside_plain_bytes_is_refused() {
    let x = floats(&[4, 8]);
    fails(view(&x, F64, &[17], &[], 0), Argument, "outside the 128 bytes");
    fails(view(&x, F32, &[2], &[-1], 0), Argument, "outside");
    fails(view(&x, F32, &[2], &[i64::MAX], 4), Argument, "outside");
    fails(view(&x.slice(0, 0, 1, 1).unwrap(), F32, &[9], &[], 0), Argument, "outside the 32");
    fails(view(&x, U8, &[0], &[], usize::MAX), Argument, "x has 128 bytes");
    fails(view(&x, F32, &[1], &[], 2), Argument, "not aligned");
    fails(view(&x, Q8_0, &[8], &[], 0), Shape, "whole blocks");
    fails(view(&x.transpose(&[1, 0]).unwrap(), U8, &[1], &[], 0), Argument, "contiguous");
    let packed = make!(tenon_pack(floats(&[64, 32]).cast(Q4_0).unwrap().0)).unwrap();
    fails(view(&packed, U8, &[1], &[], 0), Argument, "not packed");
    let elsewhere = Backend::open("auto").unwrap().counting(F32, &[2]);
    fails(view(&elsewhere, U8, &[1], &[], 0), Unsupported, "auto can't view");
}
