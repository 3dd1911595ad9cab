//! The work that the op layer hands to a backend, already checked.
//!
//! What every backend can rely on, and must do:
//! - The result is not empty, has the right shape and dtype, and does not overlap itself. It may be
//!   strided. It shares no memory with an input, except that it may be the very same view as one
//!   that the op table marks `in_place`.
//! - Inputs may be strided or empty, and of any dtype that the op table allows. The backend converts
//!   them to the [working](crate::tensor::DType::working) dtype of the result, unless the job names
//!   another, and rounds once, as it stores.
//! - An input may be a weak scalar, which lives on the host: see [`Tensor::weak`].
//! - A job that fails has written nothing.

use super::Op;
use crate::tensor::{DType, Scalar, Tensor};

#[derive(Clone, Copy)]
pub enum Job<'a> {
    Fill(Scalar),
    /// Element `i` is `start + i * step`, in f64.
    Arange {
        start: f64,
        step: f64,
    },
    Random(Random),
    /// Copies `x`, broadcast to the result's shape and converted to its dtype.
    Cast(&'a Tensor),
    /// An elementwise op on inputs that broadcast to the result's shape, computed in `working`.
    Map {
        op: Op,
        working: DType,
        inputs: &'a [&'a Tensor],
    },
    /// Bit `i` of `axes` is set if axis `i` is reduced. The result keeps those axes, with size 1.
    Reduce {
        op: Op,
        x: &'a Tensor,
        axes: u32,
    },
    Cumsum {
        x: &'a Tensor,
        axis: usize,
    },
    /// The first positions of `axis` in stable sorted order: as many as the result has room for.
    Argsort {
        x: &'a Tensor,
        axis: usize,
        descending: bool,
    },
    Take {
        x: &'a Tensor,
        indices: &'a Tensor,
        axis: usize,
    },
    /// `indices` has the result's shape, and so has `x` apart from `axis`.
    TakeAlong {
        x: &'a Tensor,
        indices: &'a Tensor,
        axis: usize,
    },
    /// `updates` has the shape that a take of `indices` would have.
    ScatterAdd {
        x: &'a Tensor,
        indices: &'a Tensor,
        updates: &'a Tensor,
        axis: usize,
    },
    /// `a` is `[batch.., m, k]` and `b` is `[batch.., k, n]`, with the result's batch.
    Matmul {
        a: &'a Tensor,
        b: &'a Tensor,
    },
    /// `x` is `[batch.., k]`, `w` is `[n, k]` and `bias` is `[n]`.
    Linear {
        x: &'a Tensor,
        w: &'a Tensor,
        bias: Option<&'a Tensor>,
    },
    Softmax {
        x: &'a Tensor,
        axis: usize,
        log: bool,
    },
    Norm(Norm<'a>),
    Rope(Rope<'a>),
    Attention(Attention<'a>),
}

/// Element `i` of the result, in row-major order, depends only on `i` and `seed`.
/// `docs/semantics.md` defines the numbers, which every backend must reproduce.
#[derive(Clone, Copy)]
pub struct Random {
    pub distribution: Distribution,
    pub seed: u64,
}

#[derive(Clone, Copy)]
pub enum Distribution {
    Uniform { low: f64, high: f64 },
    Normal { mean: f64, deviation: f64 },
}

/// Normalises the last axis. `weight` and `bias` are vectors of that length.
#[derive(Clone, Copy)]
pub struct Norm<'a> {
    pub x: &'a Tensor,
    pub weight: Option<&'a Tensor>,
    pub bias: Option<&'a Tensor>,
    pub epsilon: f64,
    /// Subtract the mean first: layer norm rather than RMS norm.
    pub centered: bool,
}

/// `x` is `[batch.., length, dim]`. Pair `i` of a row turns by
/// `(offset + position) * scale * frequency(i)`.
#[derive(Clone, Copy)]
pub struct Rope<'a> {
    pub x: &'a Tensor,
    /// `[batch.., length]`. Without it, a row's position is its index along `length`.
    pub positions: Option<&'a Tensor>,
    /// `[pairs]`. Without it, `frequency(i)` is `base^(-i / pairs)`.
    pub frequencies: Option<&'a Tensor>,
    pub base: f64,
    pub scale: f64,
    pub offset: i64,
    /// Only the first `2 * pairs` elements of a row turn.
    pub pairs: usize,
    /// Pair `i` is elements `2i` and `2i + 1`, rather than `i` and `i + pairs`.
    pub interleaved: bool,
}

/// Each operand is `[batch.., heads, length, dim]` with the result's batch. `k` and `v` have as many
/// heads as each other, which divides the number that `q` has.
#[derive(Clone, Copy)]
pub struct Attention<'a> {
    pub q: &'a Tensor,
    pub k: &'a Tensor,
    pub v: &'a Tensor,
    /// `[batch.., heads, queries, keys]`.
    pub mask: Option<&'a Tensor>,
    pub scale: f64,
    pub causal: bool,
}
