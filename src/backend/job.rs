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
//! - A job that fails has written nothing, unless a device's driver failed in the middle of it.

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
    /// `updates` has the shape that a take of `indices` would have. Unless it `adds`, each is
    /// converted as by a cast, and the last for a position replaces what was there.
    Scatter {
        x: &'a Tensor,
        indices: &'a Tensor,
        updates: &'a Tensor,
        axis: usize,
        adds: bool,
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

/// A job's tensor operands, in the op table's order.
pub type Inputs<'a> = [Option<&'a Tensor>; 4];

impl<'a> Job<'a> {
    /// The op whose capability covers the job.
    #[inline]
    pub fn op(&self, result: &Tensor) -> Op {
        match *self {
            Self::Map { op, .. } | Self::Reduce { op, .. } => op,
            Self::Fill(_) => Op::Full,
            Self::Arange { .. } => Op::Arange,
            Self::Random(Random { distribution: Distribution::Uniform { .. }, .. }) => Op::Uniform,
            Self::Random(_) => Op::Normal,
            Self::Cast(x) if x.dtype() == result.dtype() => Op::Copy,
            Self::Cast(_) => Op::Cast,
            Self::Cumsum { .. } => Op::Cumsum,
            Self::Argsort { .. } => Op::Argsort,
            Self::Take { .. } => Op::Take,
            Self::TakeAlong { .. } => Op::TakeAlong,
            Self::Scatter { adds: true, .. } => Op::ScatterAdd,
            Self::Scatter { .. } => Op::Scatter,
            Self::Matmul { .. } => Op::Matmul,
            Self::Linear { .. } => Op::Linear,
            Self::Softmax { log: true, .. } => Op::LogSoftmax,
            Self::Softmax { .. } => Op::Softmax,
            Self::Norm(Norm { centered: true, .. }) => Op::LayerNorm,
            Self::Norm(_) => Op::RmsNorm,
            Self::Rope(_) => Op::Rope,
            Self::Attention(_) => Op::Attention,
        }
    }

    #[inline]
    pub fn inputs(&self) -> Inputs<'a> {
        match *self {
            Self::Map { inputs, .. } => std::array::from_fn(|i| inputs.get(i).copied()),
            Self::Fill(_) | Self::Arange { .. } | Self::Random(_) => [None; 4],
            Self::Cast(x)
            | Self::Reduce { x, .. }
            | Self::Cumsum { x, .. }
            | Self::Argsort { x, .. }
            | Self::Softmax { x, .. } => [Some(x), None, None, None],
            Self::Take { x, indices, .. } | Self::TakeAlong { x, indices, .. } => {
                [Some(x), Some(indices), None, None]
            }
            Self::Scatter { x, indices, updates, .. } => {
                [Some(x), Some(indices), Some(updates), None]
            }
            Self::Matmul { a, b } => [Some(a), Some(b), None, None],
            Self::Linear { x, w, bias } => [Some(x), Some(w), bias, None],
            Self::Norm(Norm { x, weight, bias, .. }) => [Some(x), weight, bias, None],
            Self::Rope(Rope { x, positions, frequencies, .. }) => {
                [Some(x), positions, frequencies, None]
            }
            Self::Attention(Attention { q, k, v, mask, .. }) => [Some(q), Some(k), Some(v), mask],
        }
    }

    /// Calls `body` with this job on other tensors, which stand where [`inputs`](Self::inputs) has any.
    #[inline]
    pub fn with_inputs<T>(self, others: &Inputs, body: impl FnOnce(Job) -> T) -> T {
        let Some(x) = others[0] else { return body(self) };
        let all = others.map(|other| other.unwrap_or(x));
        let [_, second, third, _] = all;
        body(match self {
            Self::Map { op, working, inputs } => {
                Job::Map { op, working, inputs: &all[..inputs.len()] }
            }
            Self::Fill(_) | Self::Arange { .. } | Self::Random(_) => self,
            Self::Cast(_) => Job::Cast(x),
            Self::Reduce { op, axes, .. } => Job::Reduce { op, x, axes },
            Self::Cumsum { axis, .. } => Job::Cumsum { x, axis },
            Self::Argsort { axis, descending, .. } => Job::Argsort { x, axis, descending },
            Self::Softmax { axis, log, .. } => Job::Softmax { x, axis, log },
            Self::Take { axis, .. } => Job::Take { x, indices: second, axis },
            Self::TakeAlong { axis, .. } => Job::TakeAlong { x, indices: second, axis },
            Self::Scatter { axis, adds, .. } => {
                Job::Scatter { x, indices: second, updates: third, axis, adds }
            }
            Self::Matmul { .. } => Job::Matmul { a: x, b: second },
            Self::Linear { .. } => Job::Linear { x, w: second, bias: others[2] },
            Self::Norm(norm) => Job::Norm(Norm { x, weight: others[1], bias: others[2], ..norm }),
            Self::Rope(rope) => {
                Job::Rope(Rope { x, positions: others[1], frequencies: others[2], ..rope })
            }
            Self::Attention(it) => {
                Job::Attention(Attention { q: x, k: second, v: third, mask: others[3], ..it })
            }
        })
    }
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
