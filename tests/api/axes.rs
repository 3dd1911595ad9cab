//! Views that drop or add an axis, and `stack`, on every backend that can be used here.

use std::ptr::null;

use tenon::ffi::DType::*;
use tenon::ffi::ErrorKind::{Argument, Index, Shape};
use tenon::ffi::{Op, TENON_TENSOR_CONTIGUOUS};

use crate::common::abi::{Backend, Result, Tensor, cpu};
use crate::support::{fails, floats, weak_float};

fn select(x: &Tensor, axis: i64, index: i64) -> Result<Tensor> {
    make!(tenon_select(x.0, axis, index))
}

fn squeeze(x: &Tensor, axes: &[i64]) -> Result<Tensor> {
    make!(tenon_squeeze(x.0, axes.as_ptr(), axes.len()))
}

fn stack(parts: &[&Tensor], axis: i64) -> Result<Tensor> {
    let handles: Vec<_> = parts.iter().map(|part| part.0).collect();
    compute!(tenon_stack(handles.as_ptr(), handles.len(), axis))
}

fn seen(x: Result<Tensor>) -> (Vec<usize>, Vec<f64>) {
    x.map(|x| (x.shape(), x.values())).unwrap()
}

#[test]
fn select_drops_its_axis_and_shares_memory() {
    for backend in Backend::usable() {
        let x = backend.counting(F32, &[2, 3]);
        assert_eq!(seen(select(&x, 0, -1)), (vec![3], vec![3.0, 4.0, 5.0]));
        assert_eq!(seen(select(&select(&x, -1, 1).unwrap(), 0, 1)), (vec![], vec![4.0]));
        call!(tenon_assign(weak_float(9.0).0, select(&x, 1, -3).unwrap().0)).unwrap();
        assert_eq!(x.values(), [9.0, 1.0, 2.0, 9.0, 4.0, 5.0]);
        for index in [3, -4, i64::MAX, i64::MIN] {
            fails(
                select(&x, 1, index),
                Index,
                &format!("index {index} is out of range for axis 1"),
            );
        }
    }
    assert_eq!(seen(select(&floats(&[2, 0]), 0, 1)), (vec![0], vec![]));
    fails(select(&floats(&[2, 0]), 1, 0), Index, "index 0");
    fails(select(&floats(&[]), 0, 0), Shape, "axis 0 is out of range");
}

#[test]
fn squeeze_and_unsqueeze_change_only_the_shape() {
    let x = floats(&[1, 2, 1]);
    assert_eq!(seen(make!(tenon_squeeze(x.0, null(), 0))), (vec![2], vec![0.0, 1.0]));
    assert_eq!(squeeze(&x, &[-1]).unwrap().shape(), [1, 2]);
    assert_eq!(squeeze(&x, &[2, 0]).unwrap().address(), x.address());
    assert_eq!(squeeze(&x, &[]).unwrap().shape(), [1, 2, 1]);
    fails(squeeze(&x, &[1]), Shape, "its axis 1 is not of size 1");
    fails(squeeze(&x, &[0, -3]), Shape, "named twice");

    let x = floats(&[2, 3]);
    for (axis, shape) in [(0, [1, 2, 3]), (-3, [1, 2, 3]), (1, [2, 1, 3]), (-1, [2, 3, 1])] {
        let view = make!(tenon_unsqueeze(x.0, axis)).unwrap();
        assert_eq!((view.shape(), view.address()), (shape.into(), x.address()));
        assert_eq!(view.flags(), TENON_TENSOR_CONTIGUOUS);
        // A new axis is no broadcast, so the view can be written.
        compute!(tenon_unary(Op::Abs as i32, view.0), view.0).unwrap();
    }
    for axis in [3, -4, i64::MIN] {
        fails(make!(tenon_unsqueeze(x.0, axis)), Shape, "out of range for a new axis");
    }
    fails(make!(tenon_unsqueeze(floats(&[1; 8]).0, 0)), Shape, "a rank of 9");
}

#[test]
fn axis_size_counts_elements() {
    let x = floats(&[2, 64]).cast(Q8_0).unwrap();
    assert_eq!([0, -1].map(|axis| ask!(tenon_tensor_axis_size(x.0, axis)).unwrap()), [2, 64]);
    fails(ask!(tenon_tensor_axis_size(x.0, 2)), Shape, "axis 2 is out of range");
}

#[test]
fn a_diagonal_is_read_and_written_at_any_offset() {
    for backend in Backend::usable() {
        for offset in [-3, -2, -1, 0, 1, 3, 4, i64::MAX, i64::MIN] {
            let x = backend.counting(F32, &[2, 3, 4]);
            // The rows run backwards, so the two strides that add up have opposite signs.
            let flipped = x.slice(1, -1, i64::MIN, -1).unwrap();
            let is_on_it = |at: &usize| (at % 4) as i64 - (at / 4 % 3) as i64 == offset;
            let mut values = flipped.values();
            let expected: Vec<_> = (0..24).filter(is_on_it).map(|at| values[at]).collect();
            let diagonal = make!(tenon_diagonal(flipped.0, offset)).unwrap();
            assert_eq!(diagonal.shape(), [2, expected.len() / 2]);
            assert_eq!(diagonal.values(), expected);

            call!(tenon_assign(weak_float(-1.0).0, diagonal.0)).unwrap();
            (0..24).filter(is_on_it).for_each(|at| values[at] = -1.0);
            assert_eq!(flipped.values(), values);
        }
    }
    fails(make!(tenon_diagonal(floats(&[3]).0, 0)), Shape, "[batch.., rows, columns]");
}

#[test]
fn stack_adds_an_axis_and_promotes() {
    for backend in Backend::usable() {
        let (a, b) = (backend.counting(I8, &[2]), backend.tensor(F16, &[2], &[5.0, 0.5]));
        assert_eq!(seen(stack(&[&a, &b, &a], 0)), (vec![3, 2], vec![0.0, 1.0, 5.0, 0.5, 0.0, 1.0]));
        let columns = stack(&[&a, &b], -1).unwrap();
        assert_eq!((columns.dtype(), columns.values()), (F16, vec![0.0, 5.0, 1.0, 0.5]));
        // The parts are the rows of the very tensor that they are written to.
        let rows = [1, 0].map(|row| select(&columns, 0, row).unwrap());
        compute!(tenon_stack([rows[0].0, rows[1].0].as_ptr(), 2, 0), columns.0).unwrap();
        assert_eq!(columns.values(), [1.0, 0.5, 0.0, 5.0]);
    }
    let x = floats(&[2]);
    assert_eq!(seen(stack(&[&floats(&[]); 2], 0)), (vec![2], vec![0.0; 2]));
    fails(stack(&[&x, &floats(&[3])], 0), Shape, "tensor 0 is [2] and tensor 1 is [3]");
    fails(stack(&[&x], 2), Shape, "out of range");
    fails(stack(&[], 0), Argument, "count is 0");
    fails(stack(&[&floats(&[]), &weak_float(1.0)], 0), Argument, "tensor 1 is a weak scalar");
}

#[test]
fn quantized_blocks_stay_on_the_last_axis() {
    let x = cpu().counting(F32, &[2, 32]).cast(Q8_0).unwrap();
    let row = select(&x, 0, 1).unwrap();
    assert_eq!(row.values(), x.values()[32..]);
    // One block is not an axis of size 1.
    assert_eq!(make!(tenon_squeeze(x.0, null(), 0)).unwrap().shape(), [2, 32]);
    assert_eq!(
        stack(&[&select(&x, 0, 0).unwrap(), &row], 0).unwrap().read().unwrap(),
        x.read().unwrap()
    );
    let moved = [
        select(&x, 1, 0),
        make!(tenon_unsqueeze(x.0, -1)),
        make!(tenon_diagonal(x.0, 0)),
        stack(&[&x], 2),
    ];
    for view in moved {
        fails(view, Shape, "must stay on the last axis");
    }
}
