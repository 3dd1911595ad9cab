//! The attributes of ops, as the kernels of every backend take them.
//!
//! Those of the ops with optional operands hold the operands too, as `T`: a reference to whatever
//! the backend knows a tensor as.

use std::ops::Deref;

/// The ops of the reduce family that have kernels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reduction {
    Sum,
    Prod,
    Mean,
    Max,
    Min,
    Argmax,
    Argmin,
    Any,
    All,
}

/// Element `i` of the result, in row-major order, depends only on `i` and `seed`.
/// `docs/semantics.md` defines the numbers, which every backend must reproduce.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Random {
    pub distribution: Distribution,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Distribution {
    Uniform { low: f64, high: f64 },
    Normal { mean: f64, deviation: f64 },
}

/// Pair `i` of a row turns by `(offset + position) * scale * frequency(i)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rotation {
    /// Unless frequencies are given, `frequency(i)` is `base^(-i / pairs)`.
    pub base: f64,
    pub scale: f64,
    pub offset: i64,
    /// Only the first `2 * pairs` elements of a row turn.
    pub pairs: usize,
    /// Pair `i` is elements `2i` and `2i + 1`, rather than `i` and `i + pairs`.
    pub interleaved: bool,
}

/// Normalises the last axis. `weight` and `bias` are vectors of that length.
#[derive(Clone, Copy)]
pub struct Norm<T> {
    pub x: T,
    pub weight: Option<T>,
    pub bias: Option<T>,
    pub epsilon: f64,
    /// Subtract the mean first: layer norm rather than RMS norm.
    pub centered: bool,
}

#[derive(Clone, Copy)]
pub struct Rope<T> {
    /// `[batch.., length, dim]`.
    pub x: T,
    /// `[batch.., length]`. Without it, a row's position is its index along `length`.
    pub positions: Option<T>,
    /// `[pairs]`.
    pub frequencies: Option<T>,
    pub rotation: Rotation,
}

/// Each operand is `[batch.., heads, length, dim]` with the result's batch. `k` and `v` have as many
/// heads as each other, which divides the number that `q` has.
#[derive(Clone, Copy)]
pub struct Attention<T> {
    pub q: T,
    pub k: T,
    pub v: T,
    /// `[batch.., heads, queries, keys]`.
    pub mask: Option<T>,
    pub scale: f64,
    pub causal: bool,
}

impl<'a, T: Deref> Norm<&'a T> {
    #[inline(always)]
    pub fn dereferenced(self) -> Norm<&'a T::Target> {
        let Self { x, weight, bias, epsilon, centered } = self;
        let [weight, bias] = [weight, bias].map(|it| it.map(T::deref));
        Norm { x, weight, bias, epsilon, centered }
    }
}

impl<'a, T: Deref> Rope<&'a T> {
    #[inline(always)]
    pub fn dereferenced(self) -> Rope<&'a T::Target> {
        let Self { x, positions, frequencies, rotation } = self;
        let [positions, frequencies] = [positions, frequencies].map(|it| it.map(T::deref));
        Rope { x, positions, frequencies, rotation }
    }
}

impl<'a, T: Deref> Attention<&'a T> {
    #[inline(always)]
    pub fn dereferenced(self) -> Attention<&'a T::Target> {
        let Self { q, k, v, mask, scale, causal } = self;
        Attention { q, k, v, mask: mask.map(T::deref), scale, causal }
    }
}
