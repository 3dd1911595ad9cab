//! Weak scalars: numbers from the host that go with a tensor on any backend.

use crate::error::Result;
use crate::registry;
use crate::tensor::{BackendId, Scalar, Shape, Tensor};

pub fn weak_scalar(value: Scalar) -> Result<Tensor> {
    let cpu = registry::get(BackendId::CPU)?;
    let mut tensor = Tensor::allocate(cpu, value.dtype(), &Shape::default())?;
    value.store(tensor.unshared_bytes());
    Ok(tensor.into_weak(value))
}
