//! The product on which a fast path checks itself.

use super::plan::{Product, ProductArgs};
use super::portable;
use crate::backend::gpu::jobs::matrix::transposed;
use crate::backend::gpu::jobs::self_check::{compare, sample};
use crate::backend::gpu::queue::Queue;
use crate::error::Result;
use crate::tensor::DType;

/// The batch, m, n and k. No size fills whole tiles, and the inner axis outlasts a kernel's stages.
const SIZES: [usize; 4] = [2, 120, 104, 136];

/// Compares `fast` with the portable kernel, on a product with the layouts and the bias of `like`.
pub fn trial(
    queue: &Queue,
    dtype: DType,
    like: &ProductArgs,
    fast: impl FnOnce(Product) -> Result<()>,
) -> Result<()> {
    let [batch, m, n, k] = SIZES;
    let operand = |rows, runs_down, seed| match runs_down {
        true => sample(queue, dtype, &[batch, k, rows], seed).map(|x| transposed(&x)),
        false => sample(queue, dtype, &[batch, rows, k], seed),
    };
    let (left, right) =
        (&operand(m, like.left.runs_down, 1)?, &operand(n, like.right.runs_down, 2)?);
    let bias = sample(queue, dtype, &[n], 3)?;
    let bias = (!like.bias.data.is_null()).then_some(&bias);
    compare(
        queue,
        (dtype, &[batch, m, n]),
        |result| fast(Product { left, right, bias, result }),
        |result| {
            let product = Product { left, right, bias, result };
            portable::multiply(queue, product, ProductArgs::of(product))
        },
    )
}
