//! Weak scalars: numbers from the host that go with a tensor on any backend.

use crate::error::Result;
use crate::registry;
use crate::tensor::{BackendId, Scalar, Tensor};

pub fn weak_scalar(value: Scalar) -> Result<Tensor> {
    Tensor::of_scalar(registry::get(BackendId::CPU)?, value)
}
