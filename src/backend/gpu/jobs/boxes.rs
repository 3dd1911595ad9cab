//! Describing matrices to Hopper's bulk copies, which move them in boxes. The kernels' half is
//! `hopper.cuh`.

use super::matrix::{Matrix, has_mma};
use crate::backend::gpu::driver::{Boxes, TensorMap};
use crate::backend::gpu::queue::Queue;
use crate::tensor::DType;

/// Whether kernels may use `hopper.cuh`. Later GPUs lack its products.
pub fn is_hopper(queue: &Queue) -> bool {
    has_mma(queue) && queue.device().sm_number() == Some(90)
}

/// For matrices of `rows` and `columns`, in boxes of `runs` runs of 128 bytes. Each of one or two
/// `outer` axes has a count, and a step in bytes. With a step of 0 there is one matrix along it.
/// `None` if bulk copies can't take them as they lie.
pub fn map_of(
    queue: &Queue,
    matrix: &Matrix,
    [rows, columns]: [usize; 2],
    outer: &[(usize, isize)],
    runs: usize,
) -> Option<TensorMap> {
    let (sizes, between) = match matrix.runs_down {
        true => ([rows, columns], matrix.column_step),
        false => ([columns, rows], matrix.row_step),
    };
    let [third, fourth] =
        [0, 1].map(|axis| *outer.get(axis).filter(|it| it.1 != 0).unwrap_or(&(1, between)));
    let positive = |step: isize| u64::try_from(step).ok().filter(|&step| step > 0);
    let boxes = Boxes {
        data: matrix.has_chunks.then_some(matrix.data)?,
        item_bytes: DType::from_number(matrix.dtype)?.item_bytes(),
        rank: 2 + outer.len() as u32,
        sizes: [sizes[0], sizes[1], third.0, fourth.0].map(|size| size as u64),
        steps: [positive(between)?, positive(third.1)?, positive(fourth.1)?],
        runs: runs as u32,
    };
    queue.gpu.driver.platform.tensor_map(&boxes)
}
