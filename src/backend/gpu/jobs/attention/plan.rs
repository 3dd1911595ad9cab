//! The sizes and strides that the kernels for many queries work from.

use crate::backend::gpu::driver::Address;
use crate::backend::gpu::jobs::matrix::{Matrix, transposed};
use crate::backend::gpu::walk::{Step, Walk, stride};
use crate::backend::job::Attention;
use crate::tensor::{Class, DType, Tensor};

/// In keys. NVIDIA's instructions truncate as they add, which over this many equal terms can take an
/// eighth of the tolerance.
pub const LONGEST_MMA_RUN: usize = 1 << 17;

/// The `Filled` of `filled.cuh`.
#[repr(C)]
pub struct Filled {
    data: Address,
    bytes: i32,
    is_signed: i32,
}

impl Filled {
    pub fn of(filled: Option<&Tensor>) -> Self {
        let dtype = filled.map_or(DType::I64, |x| x.dtype());
        Self {
            data: filled.map_or(std::ptr::null_mut(), Tensor::address),
            bytes: dtype.item_bytes() as i32,
            is_signed: (dtype.class() == Class::Signed).into(),
        }
    }
}

/// The `Args` of `attention.cuh`.
#[repr(C)]
pub struct AttentionArgs {
    q: Matrix,
    k: Matrix,
    v: Matrix,
    mask: Matrix,
    result: Matrix,
    pub queries: usize,
    pub keys: usize,
    pub dim: usize,
    pub value_dim: usize,
    scale: f64,
    quick_scale: f32,
    is_causal: i32,
    filled: Filled,
    heads: Walk<6>,
}

impl AttentionArgs {
    /// No operand is a weak scalar, and the mask has a dtype that `attention.cuh` reads.
    pub fn of(job: Attention, result: &Tensor) -> Self {
        let Attention { q, k, v, mask, filled, scale, causal } = job;
        let head_axis = q.rank() - 3;
        let size = |x: &Tensor, axis: usize| x.layout().shape[head_axis + axis];
        Self {
            q: Matrix::of(q),
            k: Matrix::of(k),
            v: Matrix::of(&transposed(v)),
            mask: mask.map_or(Matrix::NONE, Matrix::of),
            result: Matrix::of(result),
            queries: size(q, 1),
            keys: size(k, 1),
            dim: size(q, 2),
            value_dim: size(v, 2),
            scale,
            quick_scale: quick_scale(scale),
            is_causal: causal.into(),
            filled: Filled::of(filled),
            heads: Walk::new(heads(job, result)),
        }
    }

    /// The multiplications that its scores take, hidden ones included.
    pub fn work(&self) -> usize {
        (self.heads.count * self.queries).saturating_mul(self.keys).saturating_mul(self.dim)
    }

    /// For blocks that take `rows` queries and `columns` of their result.
    pub fn blocks(&self, rows: usize, columns: usize) -> usize {
        self.heads.count * self.queries.div_ceil(rows) * self.value_dim.div_ceil(columns)
    }
}

/// Steps in `q`, `k`, `v`, the mask, the result and the filled lengths. The heads that share keys are
/// the first axis, the heads of the keys the second, and the batch the rest.
pub fn heads(job: Attention, result: &Tensor) -> impl Iterator<Item = Step<6>> {
    let (Attention { q, k, v, mask, filled, .. }, head_axis) = (job, job.q.rank() - 3);
    let strides = move |axis| {
        [Some(q), Some(k), Some(v), mask, Some(result), filled.filter(|_| axis < head_axis)]
            .map(|x| x.map_or(0, |x| stride(x, axis)))
    };
    let [heads, key_heads] = [q, k].map(|x| x.layout().shape[head_axis]);
    let ([in_q, in_k, in_v, in_mask, in_result, _], many) =
        (strides(head_axis), (heads / key_heads) as isize);
    let own = [
        (heads / key_heads, [in_q, 0, 0, in_mask, in_result, 0]),
        (key_heads, [in_q * many, in_k, in_v, in_mask * many, in_result * many, 0]),
    ];
    let batch = (0..head_axis).rev().map(move |axis| (q.layout().shape[axis], strides(axis)));
    own.into_iter().chain(batch)
}

/// NaN, which has every row redone with care, if f32 could lose the scale itself or products that it
/// would bring back into range.
pub fn quick_scale(scale: f64) -> f32 {
    if (1e-30..1e30).contains(&scale.abs()) { scale as f32 } else { f32::NAN }
}

/// The `WIDE_MASK` of `scores.cuh`.
pub fn has_wide_mask(job: &Attention, working: DType) -> bool {
    working != DType::F64 && job.mask.is_some_and(|mask| mask.dtype() == DType::F64)
}
