//! Attention: which kernel takes which.

mod decode;
mod halves;
mod hopper;
mod plan;
mod portable;

use super::operands::resident;
use crate::backend::gpu::queue::Queue;
use crate::backend::job::Attention;
use crate::error::Result;
use crate::tensor::Tensor;

pub fn attend(queue: &Queue, job: Attention, result: &Tensor) -> Result<()> {
    let (q, k, v) = (resident(queue, job.q)?, resident(queue, job.k)?, resident(queue, job.v)?);
    let mask = job.mask.map(|mask| resident(queue, mask)).transpose()?;
    let filled = job.filled.map(|filled| resident(queue, filled)).transpose()?;
    let (mask, filled) = (mask.as_deref(), filled.as_deref());
    let job = Attention { q: &q, k: &k, v: &v, mask, filled, ..job };
    if decode::suits(queue, job, result) {
        return decode::attend(queue, job, result);
    }
    if halves::attend(queue, job, result)? {
        return Ok(());
    }
    portable::attend(queue, job, result)
}
