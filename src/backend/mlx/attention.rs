//! Attention, by MLX's fused kernel. Where MLX has none, as on the CPU, it holds every score at
//! once, so queries go through in pieces.

use std::ops::Range;

use super::graph::{Array, PIECE};
use super::store::Store;
use super::table::Operation;
use super::{normalize, product};
use crate::backend::job::Attention;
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

    /// What is added to the scores, for the mask and for causality.
    fn bias(self) -> Array<'g> {
        let (graph, queries, keys) = (self.q.graph, self.q.size(2), self.k.size(2));
        let bias = match self.mask {
            Some(mask) if mask.dtype == Bool => self.q.like(HIDDEN).unless(mask, 0.0),
            mask => mask.unwrap_or_else(|| self.q.like(0.0)),
        };
        if !self.causal {
            return bias;
        }
        let last_seen = graph.count_to(queries).reshape(&[queries, 1]) + (keys - queries) as i128;
        bias.unless(graph.count_to(keys).gt(last_seen), HIDDEN)
    }

    fn fused(self) -> Array<'g> {
        let Self { q, k, v, scale, causal, .. } = self;
        if self.mask.is_none() {
            return q.graph.apply(Operation::Attention, &[q, k, v], &[causal.into()], scale);
        }
        let bias = self.bias();
        let sees_nothing = bias.with(Operation::Max, &[3]).eq(HIDDEN);
        q.graph.apply(Operation::Attention, &[q, k, v, bias], &[0], scale).unless(sees_nothing, 0.0)
    }

    /// For f64, for sums too long to leave to MLX, and for a dim of 0.
    fn composed(self, has_dim: bool) -> Array<'g> {
        let Self { q, k, v, scale, .. } = self;
        let [batch, heads, queries, dim] = [0, 1, 2, 3].map(|axis| q.size(axis));
        let (key_heads, keys) = (k.size(1), k.size(2));
        // The heads that share keys make one tall matrix.
        let grouped = |last| [batch, key_heads, heads / key_heads * queries, last];
        let all = [batch, heads, queries, keys];
        let scores = match has_dim {
            true => {
                product::floats(q.reshape(&grouped(dim)), k.swap_axes(2, 3)).reshape(&all) * scale
            }
            false => q.graph.full(0.0, q.dtype, &all),
        };
        let weights = normalize::softmax(scores + self.bias(), 3, false);
        product::floats(weights.reshape(&grouped(keys)), v).reshape(&[
            batch,
            heads,
            queries,
            v.size(3),
        ])
    }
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

pub fn attention<'g>(store: &'g Store, job: Attention, result: &Tensor) -> Array<'g> {
    let (graph, shape) = (&store.graph, result.shape());
    let (batch, &[heads, queries, value_dim]) = shape.split_last_chunk().expect("rank 3 or more");
    let [key_heads, keys, dim] = *job.k.shape().last_chunk().expect("rank 3 or more");
    if keys == 0 {
        return graph.full(0.0, result.dtype(), &[]);
    }
    let can_fuse = result.dtype() != F64 && dim > 0 && keys.max(dim) <= graph.longest_run();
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
        let compact = store.compact(mask, if mask.dtype() == Bool { Bool } else { dtype });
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
    // A GPU needs large pieces to be busy, and mostly holds no scores at all.
    let scores = if graph.is_gpu() { 4 * PIECE } else { PIECE / 8 };
    let step = scores / (count * heads).saturating_mul(keys);
    let mut mixed = graph.in_pieces((queries - blind, step), 2, |rows| {
        let piece = all.piece(blind + rows.start..blind + rows.end);
        if can_fuse { piece.fused() } else { piece.composed(dim > 0) }
    });
    if blind > 0 {
        mixed = graph
            .concatenate(&[graph.full(0.0, dtype, &[count, heads, blind, value_dim]), mixed], 2);
    }
    mixed.reshape(&shape)
}
