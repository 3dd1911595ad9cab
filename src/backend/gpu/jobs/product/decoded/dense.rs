//! On any GPU with matrix instructions: slices of the weights are decoded into a temporary, and go
//! through the dense product.

use super::operands::{Activations, Operands};
use crate::backend::gpu::instructions::Instructions;
use crate::backend::gpu::jobs::copy::cast;
use crate::backend::gpu::jobs::matrix::Matrix;
use crate::backend::gpu::jobs::product;
use crate::backend::gpu::jobs::product::plan::{Product, ProductArgs};
use crate::backend::gpu::kernel::{Grid, Kernel};
use crate::backend::gpu::lineage::is_new;
use crate::backend::gpu::queue::Queue;
use crate::error::{ErrorKind, Result};
use crate::tensor::{DType, Tensor};

const FINISH: Kernel<1> = Kernel { name: "quant_finish", constants: ["FORMAT"] };

/// For a slice's weights, and likewise for its sums, unless that is under [`LEAST_LINES`].
const SLICE_BYTES: usize = 64 << 20;
const LEAST_LINES: usize = 256;
/// The cycles that the launches of a slice take.
const START: f64 = 10_000.0;
/// Since most of the rates are guesses, it must look this many times as fast.
const MARGIN: f64 = 1.25;

#[repr(C)]
struct Args {
    of: Operands,
    sums: Matrix,
}

/// In a cycle of one compute unit: the multiplications of `quant_gemm.cu`, those of the dense
/// product, and the bytes from memory. Only sm_90's come from timings, and the rest from the
/// vendors' peak rates. By those, f16 gains nothing on NVIDIA's other GPUs, nor on gfx90a, where it
/// takes the instructions for f32.
fn rates(queue: &Queue) -> Option<[f64; 3]> {
    Some(match (queue.gpu.instructions?, queue.device().sm_number()) {
        (Instructions::Mma, Some(80)) => [250.0, 700.0, 10.0],
        (Instructions::Mma, Some(90 | 100 | 103)) => [410.0, 1000.0, 18.0],
        (Instructions::Mma, _) => return None,
        (Instructions::Mfma, _) if Instructions::flush_subnormals(queue.device()) => return None,
        (Instructions::Mfma, _) => [100.0, 300.0, 8.0],
        (Instructions::Wmma11, _) => [200.0, 360.0, 6.0],
        (Instructions::Wmma12, _) => [200.0, 600.0, 6.0],
    })
}

fn is_faster(queue: &Queue, plan: &ProductArgs, slices: usize) -> bool {
    let Some([integers, halves, bytes]) = rates(queue) else { return false };
    let [m, n, k, units] = [plan.m, plan.n, plan.k, queue.device().units].map(|it| it as f64);
    // The passes that the integers do without. A small device has more of the memory for each unit.
    let passes = (4.0 * n * k + 8.0 * m * n + 2.0 * m * k) / (bytes * units.max(16.0));
    let product = plan.m.next_multiple_of(64) as f64 * n * k / (halves * units);
    MARGIN * (START * slices as f64 + passes + product) < m * n * k / (integers * units)
}

/// Says whether it took the product, which it does not if the temporaries have no room.
pub fn multiply(queue: &Queue, product: Product, plan: &ProductArgs) -> Result<bool> {
    let &ProductArgs { m, n, k, .. } = plan;
    let slices = n.div_ceil((SLICE_BYTES / (2 * k).max(4 * m)).max(LEAST_LINES));
    if !is_faster(queue, plan, slices) {
        return Ok(false);
    }
    let lines = n.div_ceil(slices).next_multiple_of(128).min(n);
    let temporaries = || -> Result<_> {
        let weights = queue.temporary(DType::F16, &[lines, k][..].into())?;
        let sums = queue.temporary(DType::F32, &[m, lines.next_multiple_of(4)][..].into())?;
        Ok((weights, sums, Activations::of(queue, plan, None)?))
    };
    let (weights, sums, activations) = match temporaries() {
        Err(error) if error.kind() == ErrorKind::Memory => return Ok(false),
        outcome => outcome?,
    };
    for first in (0..n).step_by(lines) {
        let count = lines.min(n - first);
        let slice = |x: &Tensor, axis, first| x.view(x.layout().sliced(axis, first, count, 1));
        let (right, result) = (&slice(&weights, 0, 0), &slice(&sums, 1, 0));
        cast(queue, &slice(product.right, 0, first), right)?;
        product::multiply(queue, Product { left: &activations.halves, right, bias: None, result })?;

        let args = Args { of: activations.operands(plan, first, count), sums: Matrix::of(result) };
        let mut grid = Grid::of_threads(count, 256);
        grid.blocks[1] = m.div_ceil(4).min(1 << 15);
        // SAFETY: the kernel stops at the edges of this slice.
        unsafe { queue.launch(&FINISH, [plan.right.dtype], grid, &args) }?;
        if !is_new(product.result) {
            queue.note_partial_write();
        }
    }
    Ok(true)
}
