//! Large products with quantized weights, on the matrix instructions for f16.
//!
//! Rounding both sides to f16 moves a term by under 1/254 of its weight times its block's largest
//! activation, which is what rounding the activations to 8 bits may do.

mod dense;
mod hopper;
mod operands;

use super::plan::{Product, ProductArgs};
use crate::backend::gpu::jobs::boxes::is_hopper;
use crate::backend::gpu::queue::Queue;
use crate::error::Result;

/// With fewer multiplications, starting the kernels is most of the time, and a few microseconds are
/// not worth compiling more of them.
const LEAST_WORK: usize = 1 << 24;
/// The kernels count in 32 bits.
const MOST: usize = 1 << 27;

/// Says whether it took the product, which it does if it should be faster than `quant_gemm.cu`. The
/// operands are in the form that that takes, and 256 weights fill `pitch` chunks of shared memory.
pub fn multiply(queue: &Queue, product: Product, plan: &ProductArgs, pitch: usize) -> Result<bool> {
    if plan.work() < LEAST_WORK || plan.m.max(plan.n).max(plan.k) > MOST {
        return Ok(false);
    }
    if is_hopper(queue) && plan.k <= hopper::MOST_TERMS {
        return hopper::multiply(queue, plan, pitch);
    }
    dense::multiply(queue, product, plan)
}
