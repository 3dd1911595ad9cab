//! What a GPU can do, and up to what size.

use super::Level;
use super::driver::Device;
use crate::backend::{Capability, Op};
use crate::tensor::DTypeSet;

/// The hardware features that the kernels use, separated by spaces.
pub fn features(_device: &Device, _level: Level) -> String {
    String::new()
}

/// Kernels count in 64 bits, so the limit is the most elements that the device's memory holds in
/// the narrowest of the dtypes.
pub fn of(device: &Device, op: Op, dtypes: DTypeSet) -> Option<Capability> {
    if !super::jobs::is_written(op, dtypes) {
        return None;
    }
    let held =
        dtypes.iter().map(|dtype| device.memory / dtype.item_bytes() * dtype.item_elements());
    Some(Capability { max_elements: held.max()?, feature: c"" })
}
