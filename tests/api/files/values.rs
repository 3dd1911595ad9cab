//! Metadata values.

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::*;
use tenon::ffi::ValueKind;

use super::Value;
use crate::common::abi::cpu;
use crate::support::{fails, floats, weak_integer};

fn facts(value: &Value) -> (i32, i32, usize) {
    let info = value.info();
    (info.kind, info.dtype, info.length)
}

#[test]
fn a_value_gives_back_what_it_was_made_of() {
    let (text, number) = (Value::of_text(b"a\0b"), Value::of_tensor(&weak_integer(-5)).unwrap());
    assert_eq!((facts(&text), text.text()), ((ValueKind::Text as i32, 0, 3), b"a\0b".into()));
    assert_eq!(facts(&number), (ValueKind::Number as i32, I64 as i32, 1));
    assert_eq!(number.tensor().unwrap().shape(), [0; 0]);

    let pair = Value::of_items(&[&number, &number]).unwrap();
    assert_eq!(facts(&pair), (ValueKind::List as i32, I64 as i32, 2));
    assert_eq!(pair.tensor().unwrap().values(), [-5.0, -5.0]);
    let reals = Value::of_tensor(&floats(&[5]).slice(0, 4, 0, -2).unwrap()).unwrap();
    let texts = Value::of_items(&[&Value::of_text(b""), &text]).unwrap();
    let nested = Value::of_items(&[&texts, &reals]).unwrap();
    assert_eq!(facts(&nested), (ValueKind::List as i32, 0, 2));
    assert_eq!(nested.item(0).unwrap().item(1).unwrap().text(), b"a\0b");
    assert_eq!(nested.item(1).unwrap().item(1).unwrap().tensor().unwrap().values(), [2.0]);
}

#[test]
fn what_a_value_is_not_is_an_error() {
    let (text, number) = (Value::of_text(b"a"), Value::of_tensor(&floats(&[])).unwrap());
    fails(text.tensor(), Dtype, "neither a number");
    fails(text.item(0), Argument, "value is not a list");
    fails(ask!(tenon_value_text(number.0, std::ptr::null_mut(), 0)), Dtype, "not a text");
    fails(Value::of_items(&[]).unwrap().item(0), Index, "has 0 items");
    fails(Value::of_items(&[&text, &number]), Dtype, "items must have one type");
    fails(Value::of_tensor(&floats(&[1, 1])), Shape, "rank 0 or 1");
    fails(Value::of_tensor(&cpu().counting(F16, &[2])), Dtype, "tensor is f16, and must be");
    let deepest = (0..32).fold(text, |inner, _| Value::of_items(&[&inner]).unwrap());
    fails(Value::of_items(&[&deepest]), Argument, "limit of 32");

    fails(call!(tenon_tensor_free(number.0)), Handle, "is a value handle, not a tensor");
    let stale = number.0;
    drop(number);
    fails(call!(tenon_value_free(stale)), Handle, "no live value");
}
