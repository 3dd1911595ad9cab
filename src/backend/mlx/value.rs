//! What a formula reads: a job's tensor, or a node of a fused program.

use super::convert::convert;
use super::graph::{Array, Graph};
use super::host;
use super::store::Store;
use crate::tensor::{DType, Scalar, Tensor};

#[derive(Clone, Copy)]
pub enum Value<'g, 't> {
    Stored(&'g Store, &'t Tensor),
    Number(&'g Graph, Scalar),
    Built(Array<'g>),
}

impl<'g> Value<'g, '_> {
    pub fn dtype(self) -> DType {
        match self {
            Self::Stored(_, x) => x.dtype(),
            Self::Number(_, value) => value.dtype(),
            Self::Built(array) => array.dtype,
        }
    }

    /// An array of `dtype` that broadcasts to its values.
    pub fn compact(self, dtype: DType) -> Array<'g> {
        match self {
            Self::Stored(store, x) => store.compact(x, dtype),
            Self::Number(graph, value) => host::scalar(graph, value, dtype),
            Self::Built(array) => convert(array, dtype),
        }
    }
}
