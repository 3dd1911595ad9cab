//! The work that the op layer hands to a backend: a primitive and its tensors, already checked.
//!
//! What every backend can rely on, and must do:
//! - A result is not empty, has the right shape and dtype, and does not overlap itself. It may be
//!   strided. It shares no storage with another result, and no memory with an input, except that it
//!   may be the very same view as one that the op table marks `in_place`.
//! - Inputs may be strided or empty, and of any dtype that the op table allows. The backend converts
//!   them to the [working](crate::tensor::DType::working) dtype of the result, unless the primitive
//!   names another, and rounds once, as it stores.
//! - An input may be a weak scalar, which lives on the host: see [`Tensor::weak`].
//! - A job that fails has written nothing that a host can see, unless a device's driver failed in the
//!   middle of it.

use tenon_base::attributes;

use super::Op;
use super::primitive::{Distribution, Primitive, Random, Rotation};
use crate::error::Result;
use crate::tensor::{DType, DTypeSet, Tensor};

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub primitive: &'a Primitive,
    pub inputs: &'a [&'a Tensor],
    /// One or more.
    pub results: &'a [&'a Tensor],
}

impl<'a> Job<'a> {
    #[inline(always)]
    pub fn new(
        primitive: &'a Primitive,
        inputs: &'a [&'a Tensor],
        results: &'a [&'a Tensor],
    ) -> Self {
        Self { primitive, inputs, results }
    }

    /// The op whose capability covers the job.
    #[inline]
    pub fn op(&self) -> Op {
        use Primitive::*;
        match *self.primitive {
            Map { op, .. } | Reduce { op, .. } => op,
            Fill(_) => Op::Full,
            Arange { .. } => Op::Arange,
            Random(self::Random { distribution, .. }) => match distribution {
                Distribution::Uniform { .. } => Op::Uniform,
                Distribution::Normal { .. } => Op::Normal,
            },
            Cast if self.inputs[0].dtype() == self.results[0].dtype() => Op::Copy,
            Cast => Op::Cast,
            Cumsum { .. } => Op::Cumsum,
            Argsort { .. } => Op::Argsort,
            TopK { .. } => Op::TopK,
            Take { .. } => Op::Take,
            TakeAlong { .. } => Op::TakeAlong,
            Scatter { adds: true, .. } => Op::ScatterAdd,
            Scatter { adds: false, .. } => Op::Scatter,
            Matmul => Op::Matmul,
            Linear => Op::Linear,
            Softmax { log: true, .. } => Op::LogSoftmax,
            Softmax { log: false, .. } => Op::Softmax,
            Primitive::Norm { centered: true, .. } => Op::LayerNorm,
            Primitive::Norm { centered: false, .. } => Op::RmsNorm,
            Primitive::Rope { .. } => Op::Rope,
            Primitive::Attention { .. } => Op::Attention,
        }
    }

    /// What a backend's capability must cover: the dtypes, and the most elements in one tensor.
    #[inline]
    pub fn demands(&self) -> (DTypeSet, usize) {
        let (mut dtypes, mut most) = (DTypeSet::default(), 0);
        for x in self.inputs.iter().chain(self.results).filter(|x| x.weak().is_none()) {
            (dtypes, most) = (dtypes.with(x.dtype()), most.max(x.elements()));
        }
        if let Primitive::Map { working: DType::F64, .. } = self.primitive {
            dtypes = dtypes.with(DType::F64);
        }
        (dtypes, most)
    }

    /// The attributes of [`Primitive::Random`] with its whole seed. `read` gives its input's bits.
    pub fn seeded(&self, random: Random, read: impl FnOnce(&Tensor) -> u64) -> Random {
        let more = self.inputs.first().map_or(0, |seed| read(seed));
        Random { seed: random.seed.wrapping_add(more), ..random }
    }

    /// The first input, and two optional ones, of which the second may come without the first.
    fn with_two_optional(&self, has_first: bool) -> (&'a Tensor, [Option<&'a Tensor>; 2]) {
        let first = has_first.then(|| self.inputs[1]);
        (self.inputs[0], [first, self.inputs.get(1 + usize::from(has_first)).copied()])
    }

    #[inline]
    pub fn norm(&self, epsilon: f64, centered: bool, has_weight: bool) -> Norm<'a> {
        let (x, [weight, bias]) = self.with_two_optional(has_weight);
        Norm { x, weight, bias, epsilon, centered }
    }

    #[inline]
    pub fn rope(&self, rotation: Rotation, has_positions: bool) -> Rope<'a> {
        let (x, [positions, frequencies]) = self.with_two_optional(has_positions);
        Rope { x, positions, frequencies, rotation }
    }

    #[inline]
    pub fn attention(&self, scale: f64, causal: bool, has_mask: bool) -> Attention<'a> {
        let x = self.inputs;
        let (mask, filled) = (has_mask.then(|| x[3]), x.get(3 + usize::from(has_mask)).copied());
        Attention { q: x[0], k: x[1], v: x[2], mask, filled, scale, causal }
    }

    /// [`Primitive::TopK`] as two simpler jobs, each of which goes to `run`.
    pub fn sort_and_take(
        &self,
        axis: usize,
        descending: bool,
        mut run: impl FnMut(Job) -> Result<()>,
    ) -> Result<()> {
        let (x, values, positions) = (self.inputs[0], self.results[0], self.results[1]);
        run(Job::new(&Primitive::Argsort { axis, descending }, &[x], &[positions]))?;
        run(Job::new(&Primitive::TakeAlong { axis }, &[x, positions], &[values]))
    }
}

pub type Norm<'a> = attributes::Norm<&'a Tensor>;
pub type Rope<'a> = attributes::Rope<&'a Tensor>;

/// As [`attributes::Attention`], over keys and values that may be only partly filled.
#[derive(Clone, Copy)]
pub struct Attention<'a> {
    pub q: &'a Tensor,
    pub k: &'a Tensor,
    pub v: &'a Tensor,
    pub mask: Option<&'a Tensor>,
    /// `[batch..]`, of integers. Each entry has only this many keys, clamped to from none to all.
    pub filled: Option<&'a Tensor>,
    pub scale: f64,
    pub causal: bool,
}

impl<'a> Attention<'a> {
    #[inline(always)]
    pub fn over_all_keys(self) -> attributes::Attention<&'a Tensor> {
        let Self { q, k, v, mask, scale, causal, .. } = self;
        attributes::Attention { q, k, v, mask, scale, causal }
    }
}
