//! Constructors from integers that a double can't hold, on every backend that can be used here.

use tenon::ffi::DType::{self, *};
use tenon::ffi::ErrorKind::{Argument, Dtype, Shape};

use crate::common::abi::{Backend, Result, Tensor, cpu};
use crate::common::number::Number;
use crate::support::{fails, floats, weak_float};

const BIG: i128 = (1 << 60) + 1;
const TOP: i128 = 1 << 64;

fn weak(value: i128) -> Tensor {
    match value {
        TOP => weak_float(value as f64),
        _ => Tensor::weak(if value < 0 { I64 } else { U64 }, Number::Integer(value)),
    }
}

/// The values of an i64 or u64 tensor.
fn integers(x: &Tensor) -> Vec<i128> {
    let value = |&bytes| match x.dtype() {
        I64 => i128::from(i64::from_ne_bytes(bytes)),
        _ => i128::from(u64::from_ne_bytes(bytes)),
    };
    x.read().unwrap().as_chunks().0.iter().map(value).collect()
}

fn arange(backend: Backend, dtype: DType, bounds: [i128; 3]) -> Result<Tensor> {
    let [start, stop, step] = bounds.map(weak);
    compute!(tenon_arange_exact(backend.0, dtype as i32, start.0, stop.0, step.0))
}

#[test]
fn full_keeps_every_bit() {
    for backend in Backend::usable() {
        let full = |dtype: DType, value: Tensor| {
            compute!(tenon_full_exact(backend.0, dtype as i32, &32, 1, value.0))
        };
        assert_eq!(integers(&full(I64, weak(-BIG)).unwrap()), [-BIG; 32]);
        assert_eq!(integers(&full(U64, weak(TOP - 2)).unwrap()), [TOP - 2; 32]);
        assert_eq!(full(Q8_0, weak(127)).unwrap().values(), [127.0; 32]);
        assert_eq!(full(F16, weak_float(0.5)).unwrap().values(), [0.5; 32]);
        fails(full(U8, weak(256)), Dtype, "value is the scalar 256, which does not fit u8");
        fails(full(F32, floats(&[])), Argument, "value is not a weak scalar");
    }
}

#[test]
fn arange_keeps_every_bit() {
    let (least, most) = (i128::from(i64::MIN), i128::from(i64::MAX));
    let cases: [(_, _, &[i128]); 8] = [
        (I64, [5, 0, -2], &[5, 3, 1]),
        (I64, [BIG, BIG + 3, 1], &[BIG, BIG + 1, BIG + 2]),
        (I64, [0, BIG + 1, BIG], &[0, BIG]),
        (I64, [least, most + 1, TOP - 1], &[least, most]),
        (I64, [1, 2, TOP - 1], &[1]),
        (U64, [TOP - 2, TOP, 1], &[TOP - 2, TOP - 1]),
        (U64, [BIG, -1, -BIG], &[BIG, 0]),
        (U64, [-1, -5, 1], &[]),
    ];
    for backend in Backend::usable() {
        for (dtype, bounds, expected) in cases {
            let x = arange(backend, dtype, bounds).unwrap();
            assert_eq!((x.dtype(), integers(&x)), (dtype, expected.into()), "{bounds:?}");
        }
        assert_eq!(arange(backend, F32, [BIG, BIG + 3, 1]).unwrap().shape(), [3]);
    }
}

#[test]
fn arange_writes_into_only_if_it_succeeds() {
    let ([start, stop, step], into) = ([BIG, BIG + 2, 1].map(weak), cpu().counting(I64, &[3]));
    let arange = |into: &Tensor| {
        compute!(tenon_arange_exact(cpu().0, I64 as i32, start.0, stop.0, step.0), into.0)
    };
    fails(arange(&into), Shape, "into is [3] and the result is [2]");
    arange(&into.slice(0, 1, 3, 1).unwrap()).unwrap();
    assert_eq!(integers(&into), [0, BIG, BIG + 1]);
}

#[test]
fn arange_refuses_what_it_can_not_give() {
    assert_eq!(arange(cpu(), U8, [0, 256, 255]).unwrap().values(), [0.0, 255.0]);
    fails(arange(cpu(), U8, [0, 257, 1]), Dtype, "the values reach 256, which does not fit u8");
    fails(arange(cpu(), U64, [-1, 1, 1]), Dtype, "the values reach -1");
    fails(arange(cpu(), Bool, [0, 1, 1]), Dtype, "dtype is bool");
    fails(arange(cpu(), I64, [0, 1, 0]), Argument, "step is 0");
    fails(arange(cpu(), U64, [0, TOP, 1]), Shape, "multiply to more than");
    let one = weak(1);
    for stop in [0.5, 1e300, f64::NAN, f64::INFINITY].map(weak_float) {
        let result = compute!(tenon_arange_exact(cpu().0, I64 as i32, one.0, stop.0, one.0));
        fails(result, Argument, "stop is not a whole number");
    }
}
