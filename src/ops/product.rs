//! Matrix products.

use super::axes::{broadcast_to, check_min_rank};
use super::checked::Checked;
use super::{Output, present};
use crate::backend::{Op, Primitive};
use crate::error::{ensure, error};
use crate::tensor::{Shape, Tensor, broadcast_shapes};

/// NumPy's `matmul`: a vector is a row on the left and a column on the right.
pub fn matmul(a: &Tensor, b: &Tensor, into: Option<&Tensor>) -> Output {
    let operands = [Some(a), Some(b)];
    let checked = Checked::new(Op::Matmul, &operands, into)?;
    if let (&[m, k], &[inner, n]) = (&a.layout().shape[..], &b.layout().shape[..])
        && k == inner
    {
        // Two plain matrices need none of the views below, which cost as much as a small product.
        return checked.run(&[m, n][..].into(), &Primitive::Matmul, &[a, b]);
    }
    check_min_rank("a", a, 1, "a vector or a matrix")?;
    check_min_rank("b", b, 1, "a vector or a matrix")?;
    let (a_is_vector, b_is_vector) = (a.rank() == 1, b.rank() == 1);
    let left = if a_is_vector { a.layout().with_unit_axis(0) } else { *a.layout() };
    let right = if b_is_vector { b.layout().with_unit_axis(1) } else { *b.layout() };
    let (left_batch, &[m, k]) = left.shape.split_last_chunk().expect("rank 2 or more");
    let (right_batch, &[inner, n]) = right.shape.split_last_chunk().expect("rank 2 or more");

    let both = || format!("a is {} and b is {}", a.shape(), b.shape());
    ensure!(k == inner, Shape, "{}; inner sizes {k} and {inner} differ", both());
    let batch = broadcast_shapes(left_batch, right_batch);
    let batch =
        batch.ok_or_else(|| error!(Shape, "{}; their batch sizes don't broadcast", both()))?;
    let shape = Shape::joined(&[
        &batch,
        &[m][usize::from(a_is_vector)..],
        &[n][usize::from(b_is_vector)..],
    ])?;

    checked.produce(&shape, |result| {
        let a = &broadcast_to("a", &a.view(left), &Shape::joined(&[&batch, &[m, k]])?)?;
        let b = &broadcast_to("b", &b.view(right), &Shape::joined(&[&batch, &[k, n]])?)?;
        let mut matrices = *result.layout();
        if a_is_vector {
            matrices = matrices.with_unit_axis(batch.len());
        }
        if b_is_vector {
            matrices = matrices.with_unit_axis(batch.len() + 1);
        }
        checked.send(&Primitive::Matmul, &[a, b], &result.view(matrices))
    })
}

pub fn linear(x: &Tensor, w: &Tensor, bias: Option<&Tensor>, into: Option<&Tensor>) -> Output {
    let operands = [Some(x), Some(w), bias];
    let checked = Checked::new(Op::Linear, &operands, into)?;
    check_min_rank("x", x, 1, "[batch.., in]")?;
    let [n, inner] = w.shape()[..] else {
        return Err(error!(Shape, "w is {}; it must be [out, in]", w.shape()));
    };
    let mut shape = x.shape();
    let k = std::mem::replace(&mut shape[x.rank() - 1], n);
    ensure!(
        k == inner,
        Shape,
        "x is {} and w is {}; inner sizes {k} and {inner} differ",
        x.shape(),
        w.shape()
    );
    let bias = bias.map(|bias| broadcast_to("bias", bias, &Shape::filled(n, 1))).transpose()?;
    checked.run(&shape, &Primitive::Linear, &present([Some(x), Some(w), bias.as_ref()]))
}
