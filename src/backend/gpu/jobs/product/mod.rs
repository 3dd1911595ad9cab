//! Matrix products. There are several kernels, each quickest for some dtypes and shapes, and this
//! offers a product to them in turn until one takes it.

mod blas;
mod check;
mod decoded;
mod gemv;
mod halves;
mod hopper;
mod plan;
mod portable;
mod quantized;

pub use self::plan::{Product, ProductArgs};
use super::matrix::transposed;
use super::operands::resident;
use crate::backend::gpu::queue::Queue;
use crate::error::Result;
use crate::tensor::Tensor;

pub fn matmul(queue: &Queue, a: &Tensor, b: &Tensor, result: &Tensor) -> Result<()> {
    let (left, right) = (resident(queue, a)?, resident(queue, b)?);
    multiply(queue, Product { left: &left, right: &transposed(&right), bias: None, result })
}

pub fn linear(
    queue: &Queue,
    x: &Tensor,
    w: &Tensor,
    bias: Option<&Tensor>,
    result: &Tensor,
) -> Result<()> {
    let (x, w) = (resident(queue, x)?, resident(queue, w)?);
    let bias = bias.map(|bias| resident(queue, bias)).transpose()?;
    let (right, bias) = (&*w, bias.as_deref());
    if x.rank() > 1 {
        return multiply(queue, Product { left: &x, right, bias, result });
    }
    let [left, result] = &[&x, result].map(|row| row.view(row.layout().with_unit_axis(0)));
    multiply(queue, Product { left, right, bias, result })
}

fn multiply(queue: &Queue, product: Product) -> Result<()> {
    if product.right.dtype().is_quantized() {
        return quantized::multiply(queue, product);
    }
    let plan = ProductArgs::of(product);
    if gemv::suits(queue, product, &plan) {
        return gemv::multiply(queue, &plan);
    }
    // BLAS is up to 5% faster on Hopper, unless it needs another pass for a bias.
    let is_biased = product.bias.is_some();
    if is_biased && hopper::multiply(queue, product, &plan)?
        || blas::multiply(queue, product, &plan)?
        || !is_biased && hopper::multiply(queue, product, &plan)?
        || halves::multiply(queue, product, &plan)?
    {
        return Ok(());
    }
    portable::multiply(queue, product, plan)
}
