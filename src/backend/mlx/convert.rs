//! Casts by our rules, where MLX's differ.

use super::graph::{Array, Graph};
use crate::tensor::DType::{self, *};

/// Whether the device may take subnormals of `dtype` for zeros, as Metal does. Their bits are safe.
pub fn flushes(graph: &Graph, dtype: DType) -> bool {
    graph.is_gpu() && matches!(dtype, F32 | Bf16)
}

/// Between dense dtypes.
pub fn convert(x: Array, to: DType) -> Array {
    match (x.dtype, to) {
        (from, _) if from == to => x,
        (from, _) if from.is_float() && to.integer_range().is_some() => saturate(x, to),
        (from, Bool) if flushes(x.graph, from) => {
            (x.bits(if from == F32 { U32 } else { U16 }) << 1).ne(0)
        }
        (F64, F16 | Bf16) | (I32 | U32 | I64 | U64, Bf16) => round_to_odd(x).astype(to),
        // An integer that f32 rounds is past the largest f16 either way.
        (_, F16 | Bf16) | (F16 | Bf16, _) => x.astype(F32).astype(to),
        _ => x.astype(to),
    }
}

/// C leaves a float that is out of range undefined, so none reaches MLX's cast.
fn saturate(x: Array, to: DType) -> Array {
    let range = to.integer_range().expect("the dtype is an integer");
    let x = x.astype(x.dtype.working());
    // Both limits are 0 or a power of two, which any float holds.
    let too_large = x.ge((range.end() + 1) as f64);
    let inside = x.maximum(*range.start() as f64).unless(too_large | x.is_nan(), 0.0);
    inside.astype(to).unless(too_large, *range.end())
}

/// An f32 that rounds to 16 bits as `x` itself would: `x` truncated, with the last bit set if that
/// lost anything. MLX goes through the nearest f32, which can land on a tie that `x` is not on.
fn round_to_odd(x: Array) -> Array {
    let nearest = x.astype(F32);
    let back = convert(nearest, x.dtype);
    let overshot = back.gt(x).unless(x.lt(0), back.lt(x));
    ((nearest.bits(U32) - overshot.astype(U32)) | back.ne(x).astype(U32)).bits(F32)
}
