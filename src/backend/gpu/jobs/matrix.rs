//! The last two axes of a tensor, as the kernels of products and attention take them.

use std::borrow::Cow;

use super::copy::{cast, fill};
use super::operands::converted;
use crate::backend::gpu::driver::Address;
use crate::backend::gpu::instructions::Instructions;
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::walk::stride;
use crate::error::Result;
use crate::tensor::{DType, Scalar, Tensor};

/// The `Matrix` of `matrix.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Matrix {
    pub data: Address,
    /// In bytes, and 0 along an axis of size 1.
    pub row_step: isize,
    pub column_step: isize,
    pub dtype: i32,
    /// Whether neighbours in memory lie down a column, and not along a row.
    pub runs_down: bool,
    /// Whether runs have no gaps, and each starts at a multiple of 4 elements.
    pub has_fours: bool,
    /// Likewise, at a multiple of [`CHUNK`] bytes.
    pub has_chunks: bool,
}

/// The bytes of the widest access.
pub const CHUNK: usize = 16;

impl Matrix {
    pub const NONE: Self = Self {
        data: std::ptr::null_mut(),
        row_step: 0,
        column_step: 0,
        dtype: 0,
        runs_down: false,
        has_fours: false,
        has_chunks: false,
    };

    /// Of a resident tensor. A vector is one row.
    pub fn of(x: &Tensor) -> Self {
        let rows = x.rank().checked_sub(2).map_or(0, |axis| stride(x, axis));
        Self::with_row_step(x, rows)
    }

    /// With rows that may come from a batch axis.
    pub fn with_row_step(x: &Tensor, row_step: isize) -> Self {
        let (last, item) = (x.rank() - 1, x.dtype().item_bytes());
        let column_step = stride(x, last);
        let runs_down = row_step != 0 && row_step.abs() < column_step.abs();
        let step = if runs_down { row_step } else { column_step };
        let has_runs = step == item as isize;
        // Every stride but the run's own says where runs start.
        let strides = (0..=last).map(|axis| stride(x, axis));
        let runs = strides.clone().filter(|&stride| stride == step).count();
        let starts = strides
            .filter(|&stride| stride != step || runs > 1)
            .fold(x.address().addr(), |bits, stride| bits | stride as usize);
        Self {
            data: x.address(),
            row_step,
            column_step,
            dtype: x.dtype() as i32,
            runs_down,
            has_fours: has_runs && starts.is_multiple_of(CHUNK.min(4 * item)),
            has_chunks: has_runs && starts.is_multiple_of(CHUNK),
        }
    }
}

pub fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::Bf16)
}

/// Whether it is f32 or narrower.
pub fn is_short_float(x: &Tensor) -> bool {
    x.dtype() == DType::F32 || is_half(x.dtype())
}

/// Whether kernels may use NVIDIA's `mma.sync`, in the shapes that came with sm_80.
pub fn has_mma(queue: &Queue) -> bool {
    queue.gpu.instructions == Some(Instructions::Mma)
}

/// With its last two axes swapped.
pub fn transposed(x: &Tensor) -> Tensor {
    let (mut layout, last) = (*x.layout(), x.rank() - 1);
    layout.shape.swap(last - 1, last);
    layout.strides.swap(last - 1, last);
    x.repeated(layout)
}

/// The resident `x` in a dtype that `slab.cuh` reads when it computes in `working`.
pub fn readable<'a>(queue: &Queue, x: &'a Tensor, working: DType) -> Result<Cow<'a, Tensor>> {
    let dtype = x.dtype();
    // Integers of one width wrap alike.
    let wraps_alike =
        !working.is_float() && !dtype.is_float() && dtype.item_bytes() == working.item_bytes();
    if dtype.working() == working || wraps_alike {
        return Ok(Cow::Borrowed(x));
    }
    converted(queue, x, working).map(Cow::Owned)
}

/// Whether `half_tile.cuh` can copy a matrix of this size as it lies.
pub fn is_in_chunks(matrix: &Matrix, rows: usize, columns: usize) -> bool {
    let run = if matrix.runs_down { rows } else { columns };
    matrix.has_chunks && run.is_multiple_of(CHUNK / 2)
}

/// The 16-bit `x` if it `is_ready`. Otherwise a copy whose rows start at chunks, and are followed by
/// zeros up to the next. Rows and batches that were broadcast still are.
pub fn in_chunks<'a>(queue: &Queue, x: &'a Tensor, is_ready: bool) -> Result<Cow<'a, Tensor>> {
    if is_ready {
        return Ok(Cow::Borrowed(x));
    }
    let (mut distinct, last) = (*x.layout(), x.rank() - 1);
    (0..last).filter(|&axis| stride(x, axis) == 0).for_each(|axis| distinct.shape[axis] = 1);
    let (mut shape, length) = (distinct.shape, distinct.shape[last]);
    shape[last] = length.next_multiple_of(CHUNK / 2);
    let padded = queue.temporary(x.dtype(), &shape)?;
    let columns = |start, count| padded.view(padded.layout().sliced(last, start, count, 1));
    let copy = columns(0, length);
    cast(queue, &x.view(distinct), &copy)?;
    if shape[last] > length {
        fill(queue, Scalar::Float(0.0), &columns(length, shape[last] - length))?;
    }
    let layout = copy.layout().broadcast(&x.shape()).expect("only axes of size 1 grow");
    Ok(Cow::Owned(copy.view(layout)))
}
