//! Attention, by MLX's fused kernel. Where MLX has none, as on the CPU, it holds every score at
//! once, so queries go through in pieces.

use std::ops::Range;

use super::convert::convert;
use super::graph::{Array, PIECE, fail};
use super::range::is_finite;
use super::store::Store;
use super::table::Operation;
use super::{normalize, product};
use crate::backend::filled::{each_part, integers_in};
use crate::backend::job::Attention;
use crate::error::error;
use crate::tensor::DType::{self, *};
use crate::tensor::Tensor;

const HIDDEN: f64 = f64::NEG_INFINITY;

/// Each is `[batch, heads, length, dim]`, but any axis of the mask may have size 1.
#[derive(Clone, Copy)]
struct Operands<'g> {
    q: Array<'g>,
    k: Array<'g>,
    v: Array<'g>,
    mask: Option<Array<'g>>,
    scale: f64,
    causal: bool,
}

impl<'g> Operands<'g> {
    /// These queries, and the keys that any of them can see.
    fn piece(self, rows: Range<usize>) -> Self {
        let Self { q, k, v, mask, causal, .. } = self;
        let seen = 0..k.size(2) - if causal { q.size(2) - rows.end } else { 0 };
        let cut =
            |x: Array<'g>, axis, range| if x.size(axis) == 1 { x } else { x.slice(axis, range) };
        Self {
            q: q.slice(2, rows.clone()),
            k: k.slice(2, seen.clone()),
            v: v.slice(2, seen.clone()),
            mask: mask.map(|mask| cut(cut(mask, 2, rows), 3, seen)),
            ..self
        }
    }

    /// What is added to the scores, for the mask and for causality. A float mask keeps its dtype.
    fn bias(self) -> Array<'g> {
        let (graph, queries, keys) = (self.q.graph, self.q.size(2), self.k.size(2));
        let bias = match self.mask {
            Some(mask) if mask.dtype == Bool => self.q.like(HIDDEN).unless(mask, 0.0),
            mask => mask.unwrap_or_else(|| self.q.like(0.0).reshape(&[1; 4])),
        };
        if !self.causal {
            return bias;
        }
        let last_seen = graph.count_to(queries).reshape(&[queries, 1]) + (keys - queries) as i128;
        bias.unless(graph.count_to(keys).gt(last_seen), HIDDEN)
    }

    fn astype(self, dtype: DType) -> Self {
        let [q, k, v] = [self.q, self.k, self.v].map(|x| x.astype(dtype));
        Self { q, k, v, ..self }
    }

    fn hides_keys(self) -> bool {
        self.mask.is_some() || self.causal && self.q.size(2) > 1
    }

    fn fused(self) -> Array<'g> {
        let Self { q, k, v, scale, causal, .. } = self;
        let (graph, queries, group) = (q.graph, q.size(2), q.size(1) / k.size(1));
        // Metal has no kernel for these, and MLX would then round the scores to 16 bits.
        if q.dtype != F32 && queries <= 8 && (queries * group > 32 || queries > k.size(2)) {
            return self.astype(F32).fused().astype(q.dtype);
        }
        // On the CPU, MLX's own causal rule only lowers a score to the least float.
        if self.mask.is_none() && (graph.is_gpu() || !self.hides_keys()) {
            return graph.apply(Operation::Attention, &[q, k, v], &[causal.into()], scale);
        }
        let exact = self.bias();
        let mut bias = narrowed(exact, q.dtype);
        if graph.is_gpu() && self.mask.is_some_and(|mask| mask.dtype != Bool) {
            // Metal multiplies it by log2(e). This keeps the largest finite, and in their order.
            let inner = bias.maximum(-(2f64.powi(126))).minimum(2f64.powi(126));
            bias = inner + (bias - inner) * 0.25;
        }
        let mixed = graph.apply(Operation::Attention, &[q, k, v, bias], &[0], scale);
        mixed.unless(is_blind(exact), 0.0)
    }

    /// `x`, which has a row for each query, times the matrix of its key head in `by`.
    fn times(self, x: Array<'g>, by: Array<'g>) -> Array<'g> {
        let [batch, heads, queries] = [0, 1, 2].map(|axis| self.q.size(axis));
        // The heads that share keys make one tall matrix.
        let tall = [batch, by.size(1), heads / by.size(1) * queries, by.size(2)];
        let x = x.broadcast(&[batch, heads, queries, by.size(2)]).reshape(&tall);
        product::floats(x, by).reshape(&[batch, heads, queries, by.size(3)])
    }

    /// For f64, and for sums too long to leave to MLX.
    fn composed(self) -> Array<'g> {
        let (Self { q, k, v, scale, .. }, bias) = (self, self.bias());
        let scores = self.times(q, k.swap_axes(2, 3)) * scale + narrowed(bias, q.dtype);
        let mixed = self.times(normalize::softmax(scores, 3, false), v);
        mixed.unless(is_blind(scores), f64::NAN).unless(is_blind(bias), 0.0)
    }

    /// The other two weigh a hidden value by zero, and let scores, masks and sums overflow, all of
    /// which leave a result that is not finite. This does neither. The operands are f64.
    fn careful(self) -> Array<'g> {
        let (Self { q, k, v, scale, .. }, bias) = (self, self.bias().astype(F64));
        let (k, is_hidden) = (k.swap_axes(2, 3), bias.eq(HIDDEN));
        // Scores past the range of f64 are told apart by what they are when shrunk twice.
        let (shrink, grow) = (2f64.powi(-550), |x| x * 2f64.powi(550) * 2f64.powi(550));
        let dots = self.times(q, k);
        let shrunk = (self.times(q * shrink, k * shrink) * scale)
            .unless(is_finite(dots), dots * shrink * (scale * shrink));
        let shrunk = (shrunk + bias * shrink * shrink).unless(is_hidden, HIDDEN);
        let plain = dots * scale + bias;
        let scores: Array = grow(shrunk);
        let scores = scores.unless(is_finite(plain), plain);
        let gaps = grow(shrunk - shrunk.with(Operation::Max, &[3]).unless(is_blind(shrunk), 0.0));
        let scores = gaps.unless(is_finite(scores.with(Operation::Max, &[3])), scores);

        // Halves leave room for rounding beside the largest f64.
        let halves = normalize::softmax(scores, 3, false) * 0.5;
        let means = self.times(halves, v.like(0.0).unless(is_finite(v), v)) * 2.0;
        let seen = q.like(1.0).unless(is_hidden, 0.0);
        // A NaN counts as both infinities, whose sum it is.
        let reached = |infinity: f64| {
            let counts = self.times(seen, (v.eq(infinity) | v.is_nan()).astype(F64));
            q.like(0.0).unless(counts.gt(0.0), infinity)
        };
        means.maximum(f64::MIN).minimum(f64::MAX) + reached(f64::INFINITY) + reached(HIDDEN)
    }
}

/// An f64 bias is first shifted, which the softmax doesn't see, so that its differences are kept.
fn narrowed(bias: Array, dtype: DType) -> Array {
    if bias.dtype != F64 || dtype == F64 {
        return bias.astype(dtype);
    }
    let peak = bias.with(Operation::Max, &[3]);
    (bias - bias.like(0.0).unless(is_finite(peak), peak)).astype(dtype)
}

/// Whether each row of scores or biases is all minus infinity.
fn is_blind(x: Array) -> Array {
    x.with(Operation::Max, &[3]).eq(HIDDEN)
}

/// 16-bit scores are too coarse, so 16-bit operands stay so only for the GPU's kernel, which keeps
/// its scores in f32 and has these dims for any number of queries.
fn operand_dtype(
    store: &Store,
    job: &Attention,
    [dim, value_dim]: [usize; 2],
    result: DType,
) -> DType {
    let stays = store.graph.is_gpu()
        && job.mask.is_none_or(|mask| mask.dtype() == Bool)
        && dim == value_dim
        && matches!(dim, 64 | 128);
    if stays { result } else { result.working() }
}

/// MLX must know its arrays' shapes, so this waits for the lengths.
fn over_filled<'g>(
    store: &'g Store,
    job: Attention,
    filled: &Tensor,
    result: &Tensor,
) -> Array<'g> {
    let (dtype, mut parts) = (filled.dtype(), Vec::new());
    let read = |one: &Tensor| {
        Ok(store.compact(one, dtype).with_bytes(|bytes| integers_in(bytes, dtype).sum()))
    };
    each_part(job, filled, result, read, |part, to| {
        let mixed = convert(attention(store, part, to), to.dtype());
        parts.try_reserve(1).map_err(|_| error!(Memory, "there is no memory for the batch"))?;
        parts.push(mixed.broadcast(&to.shape()));
        Ok(())
    })
    .unwrap_or_else(|error| fail(error));
    store.graph.concatenate(&parts, 0).reshape(&result.shape())
}

pub fn attention<'g>(store: &'g Store, job: Attention, result: &Tensor) -> Array<'g> {
    if let Some(filled) = job.filled {
        return over_filled(store, job, filled, result);
    }
    let (graph, shape) = (&store.graph, result.shape());
    let (batch, &[heads, queries, value_dim]) = shape.split_last_chunk().expect("rank 3 or more");
    let [key_heads, keys, dim] = *job.k.shape().last_chunk().expect("rank 3 or more");
    if keys == 0 {
        return graph.full(0.0, result.dtype(), &[]);
    }
    let can_fuse = result.dtype() != F64 && keys.max(dim) <= graph.longest_run();
    let dtype = match can_fuse {
        true => operand_dtype(store, &job, [dim, value_dim], result.dtype()),
        false => result.dtype().working(),
    };
    let count: usize = batch.iter().product();
    let read = |x: &Tensor, heads, length, dim| match dim {
        0 => graph.full(0.0, dtype, &[count, heads, length, 1]),
        _ => store.read(x, dtype).reshape(&[count, heads, length, dim]),
    };
    let mask = job.mask.map(|mask| {
        let compact = store.compact(
            mask,
            if mask.dtype().is_float() && mask.dtype() != F64 { dtype } else { mask.dtype() },
        );
        let sizes = [vec![1; shape.len() - compact.rank()], compact.shape()].concat();
        let (outer, inner) = sizes.split_at(batch.len());
        match outer.iter().all(|&size| size == 1) {
            true => compact.reshape(&[&[1], inner].concat()),
            false => {
                compact.broadcast(&[batch, inner].concat()).reshape(&[&[count], inner].concat())
            }
        }
    });
    let all = Operands {
        q: read(job.q, heads, queries, dim),
        k: read(job.k, key_heads, keys, dim),
        v: read(job.v, key_heads, keys, value_dim),
        mask,
        scale: job.scale,
        causal: job.causal,
    };

    // With more queries than keys, the first see nothing.
    let blind = if job.causal { queries.saturating_sub(keys) } else { 0 };
    let in_pieces = |scores: usize, attend: &dyn Fn(Operands<'g>) -> Array<'g>| {
        let step = scores / (count * heads).saturating_mul(keys);
        graph.in_pieces((queries - blind, step), 2, |rows| {
            attend(all.piece(blind + rows.start..blind + rows.end))
        })
    };
    // A GPU needs large pieces to be busy, and mostly holds no scores at all.
    let scores = if graph.is_gpu() { 4 * PIECE } else { PIECE / 16 };
    let mut mixed = in_pieces(scores, &|it| if can_fuse { it.fused() } else { it.composed() });
    // Looking at the result waits for it, which a step of decoding in f16 is spared: it hides
    // nothing, and nothing in it can overflow.
    let is_safe = result.dtype() == F16 && !all.hides_keys() && job.scale.abs() < 1e18;
    let is_all_finite = || {
        let all = is_finite(mixed).reshape(&[mixed.elements()]).with(Operation::All, &[0]);
        all.with_bytes(|bytes| bytes != [0])
    };
    if !(1e-30..1e30).contains(&job.scale.abs()) || !is_safe && !is_all_finite() {
        mixed = in_pieces(PIECE / 64, &|it| convert(it.astype(F64).careful(), dtype));
    }
    if blind > 0 {
        mixed = graph
            .concatenate(&[graph.full(0.0, dtype, &[count, heads, blind, value_dim]), mixed], 2);
    }
    mixed.reshape(&shape)
}
