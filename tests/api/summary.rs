//! Tensors as text.

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::Argument;

use crate::common::abi::{Tensor, cpu, listed_text};
use crate::support::{fails, floats, weak_integer};

fn summary(x: &Tensor) -> String {
    listed_text(&|text, capacity, size| {
        call!(tenon_tensor_summary(x.0, text.cast(), capacity, size))
    })
}

#[test]
fn a_small_tensor_is_shown_whole_with_its_columns_aligned() {
    let x = cpu().tensor(F32, &[2, 2], &[1.0, -2.5, 30.0, 0.1]);
    assert_eq!(summary(&x), "f32 [2, 2] on cpu\n[[   1, -2.5],\n [  30,  0.1]]");
    let transposed = floats(&[2, 1, 2]).transpose(&[2, 1, 0]).unwrap();
    assert_eq!(summary(&transposed), "f32 [2, 1, 2] on cpu\n[[[0, 2]],\n\n [[1, 3]]]");
}

#[test]
fn every_kind_of_value_is_readable() {
    let shown = |dtype, values: &[f64]| {
        summary(&cpu().tensor(dtype, &[values.len()], values))
            .split_once('\n')
            .unwrap()
            .1
            .to_string()
    };
    assert_eq!(shown(Bool, &[1.0, 0.0]), "[true, false]");
    assert_eq!(shown(I64, &[-1e30]), "[-9223372036854775808]");
    assert_eq!(shown(U64, &[1e30]), "[18446744073709551615]");
    assert_eq!(shown(F16, &[f64::NAN, f64::NEG_INFINITY, -0.0]), "[nan, -inf, -0]");
    assert_eq!(shown(F64, &[1.0 / 3.0, 1e-7, 1234567.0]), "[0.333333, 1e-7, 1.23457e6]");
    assert_eq!(shown(Q4_0, &[-8.0; 32]), format!("[{}]", ["-8"; 32].join(", ")));
}

#[test]
fn scalars_and_empty_tensors() {
    assert_eq!(summary(&floats(&[])), "f32 [] on cpu\n0");
    assert_eq!(summary(&weak_integer(-7)), "i64 [] weak scalar\n-7");
    assert_eq!(summary(&floats(&[2, 0])), "f32 [2, 0] on cpu\n[]");
}

#[test]
fn a_large_tensor_shows_only_its_ends() {
    assert!(!summary(&floats(&[1000])).contains("..."));
    assert_eq!(summary(&floats(&[1001])), "f32 [1001] on cpu\n[0, 1, 2, ..., 998, 999, 1000]");
    for shape in [&[1 << 30, 1 << 30][..], &[100; 8]] {
        let text = summary(&floats(&[]).broadcast(shape).unwrap());
        assert!(text.contains("...") && text.len() < 20_000, "{} bytes", text.len());
    }
}

#[test]
fn a_buffer_with_no_room_for_the_nul_is_untouched() {
    let x = floats(&[2]);
    let mut buffer = vec![b'#'; summary(&x).len()];
    let (text, capacity) = (buffer.as_mut_ptr().cast(), buffer.len());
    fails(ask!(tenon_tensor_summary(x.0, text, capacity)), Argument, "capacity is");
    assert!(buffer.iter().all(|&byte| byte == b'#'));
}
