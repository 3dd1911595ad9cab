//! The flag by which a checking kernel keeps the later kernels of its job from writing.

use super::map::{self, Side};
use crate::backend::Op;
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::walk::Walk;
use crate::error::Result;
use crate::tensor::{DType, Scalar, Shape, Tensor};

/// A u32 of 0.
pub fn verdict(queue: &Queue) -> Result<Tensor> {
    let verdict = queue.temporary(DType::U32, &Shape::default())?;
    let walk = Walk::new(map::steps(&[], &verdict).iter().copied());
    let sides = [Side::of(&verdict), Side::Scalar(Scalar::Signed(0))];
    map::launch(queue, Op::Cast, DType::I64, &sides, walk).map(|()| verdict)
}
