//! What a GPU can do, and up to what size.

use std::ffi::CStr;

use super::driver::Device;
use super::instructions::Instructions;
use super::source;
use crate::backend::{Capability, Op, has_kernel};
use crate::tensor::{DType, DTypeSet};

/// The hardware features that the kernels use, separated by spaces.
pub fn features(instructions: Option<Instructions>) -> &'static CStr {
    instructions.map_or(c"", Instructions::feature)
}

/// Kernels count in 64 bits, so the limit is the most elements that the device's memory holds in
/// the narrowest of the dtypes.
pub fn of(
    device: &Device,
    instructions: Option<Instructions>,
    op: Op,
    dtypes: DTypeSet,
) -> Option<Capability> {
    if !has_kernel(op, |op| source::map_kernel(op).is_some()) {
        return None;
    }
    let held =
        dtypes.iter().map(|dtype| device.memory / dtype.item_bytes() * dtype.item_elements());
    let is_one_half =
        [DType::F16, DType::Bf16].map(|it| DTypeSet::default().with(it)).contains(&dtypes);
    let multiplies_halves = is_one_half && matches!(op, Op::Matmul | Op::Linear | Op::Attention);
    let feature = features(instructions.filter(|_| multiplies_halves));
    Some(Capability { max_elements: held.max()?, feature })
}
