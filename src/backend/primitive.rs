//! The steps that a backend can be asked to take.
//!
//! A primitive is an op with its attributes and without its tensors. It is a plain value, so it can
//! be stored and run again on others. A [`Job`](super::Job) joins it to tensors. Each variant says
//! which inputs it takes, in their order, and has one result unless it says otherwise.

pub use tenon_base::attributes::{Distribution, Random, Reduction, Rotation};

use super::Op;
use crate::tensor::{DType, Scalar};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Primitive {
    Fill(Scalar),
    /// Element `i` is `start + i * step`, in f64.
    Arange {
        start: f64,
        step: f64,
    },
    /// It may take one u64 or i64 element, not weak, which is added to its seed and wraps round.
    Random(Random),
    /// Copies its input, broadcast to the result's shape and converted to its dtype.
    Cast,
    /// An elementwise op on inputs that broadcast to the result's shape, computed in `working`.
    Map {
        op: Op,
        working: DType,
    },
    /// Bit `i` of `axes` is set if axis `i` is reduced. The result keeps those axes, with size 1.
    Reduce {
        op: Op,
        axes: u32,
    },
    Cumsum {
        axis: usize,
    },
    /// The first positions of `axis` in stable sorted order: as many as the result has room for.
    Argsort {
        axis: usize,
        descending: bool,
    },
    /// Two new results: the values at the positions that `Argsort` gives, and those positions.
    TopK {
        axis: usize,
        largest: bool,
    },
    /// `x` and `indices`.
    Take {
        axis: usize,
    },
    /// `x` and `indices`, which has the result's shape, as `x` has apart from `axis`.
    TakeAlong {
        axis: usize,
    },
    /// `x`, `indices` and `updates`, which has the shape that a take would have. Unless it `adds`,
    /// each is converted as by a cast, and the last for a position replaces what was there.
    Scatter {
        axis: usize,
        adds: bool,
    },
    /// `[batch.., m, k]` and `[batch.., k, n]`, with the result's batch.
    Matmul,
    /// `x` is `[batch.., k]`, `w` is `[n, k]`, and a bias, if there is one, is `[n]`.
    Linear,
    Softmax {
        axis: usize,
        log: bool,
    },
    /// The tensors of a [`Norm`](super::job::Norm) that it has.
    Norm {
        epsilon: f64,
        centered: bool,
        has_weight: bool,
    },
    /// The tensors of a [`Rope`](super::job::Rope) that it has.
    Rope {
        rotation: Rotation,
        has_positions: bool,
    },
    /// The tensors of an [`Attention`](super::job::Attention) that it has.
    Attention {
        scale: f64,
        causal: bool,
        has_mask: bool,
    },
}

/// The kernel for an op of the reduce family, if it has one.
#[inline]
pub fn reduction_of(op: Op) -> Option<Reduction> {
    macro_rules! same_names {
        ($($name:ident)*) => { match op { $(Op::$name => Some(Reduction::$name),)* _ => None } };
    }
    same_names!(Sum Prod Mean Max Min Argmax Argmin Any All)
}
