//! The fused ops of neural networks.

use super::objects::{compute, optional_tensor, tensor};
use super::{args, tenon_status, tenon_tensor};
use crate::backend::Op;
use crate::backend::job::{Attention, Norm, Rope};
use crate::backend::primitive::Rotation;
use crate::error::ensure;
use crate::ops::{Output, elementwise, network};
use crate::tensor::Tensor;

/// The options of `tenon_rope`.
#[repr(C)]
pub struct tenon_rope_options {
    pub struct_size: usize,
    /// Added to every position: the number of tokens that came before.
    pub offset: i64,
    /// Pair `i` has the frequency `base^(-2i / dim)`. Default: 10000.
    pub base: f64,
    /// Multiplies every position. Default: 1.
    pub scale: f64,
    /// Rotate only the first `dim` elements of each row, an even number. Default: all.
    pub dim: i64,
    /// Non-zero pairs element `2i` with `2i + 1`, as GGUF's Llama does. Default: element `i` with
    /// `i + dim / 2`, as Hugging Face's does.
    pub interleaved: u64,
    /// Each row's position, broadcast to [batch.., length]. Default: 0, 1, 2, ... along length.
    pub positions: tenon_tensor,
    /// Each pair's frequency in radians, [dim / 2], in place of those from `base`.
    pub frequencies: tenon_tensor,
}

/// The options of `tenon_attention`.
#[repr(C)]
pub struct tenon_attention_options {
    pub struct_size: usize,
    /// Multiplies the scores. Default, and so the meaning of 0: 1 / sqrt(dim).
    pub scale: f64,
    /// Broadcast to [batch.., heads, queries, keys]. A bool mask keeps where true, and a float mask
    /// is added to the scores.
    pub mask: tenon_tensor,
    /// Non-zero hides later keys, aligned so that the last query sees every key.
    pub causal: u64,
    /// How many keys of a cache are filled: one integer, or integers that broadcast to [batch..].
    /// The result is that of `k`, `v` and `mask` cut to so many keys, whatever the rest holds. It is
    /// clamped to the range from 0 to keys. Default: all.
    pub filled: tenon_tensor,
}

/// `exp(x)` over its sum along `axis`, computed without overflow. A row of only minus infinity is
/// fully masked, and gives zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_softmax(
    x: tenon_tensor,
    axis: i64,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("softmax", into, out, |into| {
        network::softmax(Op::Softmax, &*tensor("x", x)?, axis, into)
    })
}

/// The logarithm of `tenon_softmax`, computed without underflow.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_log_softmax(
    x: tenon_tensor,
    axis: i64,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("log_softmax", into, out, |into| {
        network::softmax(Op::LogSoftmax, &*tensor("x", x)?, axis, into)
    })
}

/// `(x - mean) / sqrt(variance + epsilon) * weight + bias` over the last axis. `weight` and `bias`
/// are vectors of that length, or 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_layer_norm(
    x: tenon_tensor,
    weight: tenon_tensor,
    bias: tenon_tensor,
    epsilon: f64,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("layer_norm", into, out, |into| norm([x, weight, bias], epsilon, true, into))
}

/// `x / sqrt(mean(x * x) + epsilon) * weight` over the last axis. `weight` is a vector of that
/// length, or 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_rms_norm(
    x: tenon_tensor,
    weight: tenon_tensor,
    epsilon: f64,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("rms_norm", into, out, |into| norm([x, weight, 0], epsilon, false, into))
}

#[inline]
fn norm(handles: [tenon_tensor; 3], epsilon: f64, centered: bool, into: Option<&Tensor>) -> Output {
    let [x, weight, bias] = handles;
    let x = &*tensor("x", x)?;
    let (weight, bias) = (optional_tensor("weight", weight)?, optional_tensor("bias", bias)?);
    let (weight, bias) = (weight.as_deref(), bias.as_deref());
    network::norm(Norm { x, weight, bias, epsilon, centered }, into)
}

/// Rotary position embedding of `x`, which is [batch.., length, dim]: each pair of elements in a
/// row turns by the row's position times the pair's frequency.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_rope(
    x: tenon_tensor,
    options: *const tenon_rope_options,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("rope", into, out, |into| {
        let (x, options) = (tensor("x", x)?, args::options(options)?);
        let positions = optional_tensor("positions", options.positions)?;
        let frequencies = optional_tensor("frequencies", options.frequencies)?;
        let dim = options.dim;
        ensure!(dim >= 0 && dim % 2 == 0, Shape, "dim is {dim}; it must be even and not negative");
        let rope = Rope {
            x: &x,
            positions: positions.as_deref(),
            frequencies: frequencies.as_deref(),
            rotation: Rotation {
                base: options.base,
                scale: options.scale,
                offset: options.offset,
                pairs: dim as usize / 2,
                interleaved: options.interleaved != 0,
            },
        };
        network::rope(rope, into)
    })
}

/// `silu(gate) * up`, with broadcasting.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_swiglu(
    gate: tenon_tensor,
    up: tenon_tensor,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("swiglu", into, out, |into| {
        elementwise::map(Op::Swiglu, [&*tensor("gate", gate)?, &*tensor("up", up)?], into)
    })
}

/// `softmax(scale * q k^T + mask) v`, in memory that grows linearly with length. Each operand is
/// [batch.., heads, length, dim], and a matrix is one head. `k` and `v` may have fewer heads than
/// `q`, each serving as many consecutive query heads, and `v` may have another dim. The dtypes may
/// differ, as with an f16 cache under f32 queries. A query that sees no key gives zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_attention(
    q: tenon_tensor,
    k: tenon_tensor,
    v: tenon_tensor,
    options: *const tenon_attention_options,
    into: tenon_tensor,
    out: *mut tenon_tensor,
) -> tenon_status {
    compute("attention", into, out, |into| {
        let (q, k, v) = (tensor("q", q)?, tensor("k", k)?, tensor("v", v)?);
        let tenon_attention_options { scale, mask, causal, filled, .. } = args::options(options)?;
        let (mask, filled) = (optional_tensor("mask", mask)?, optional_tensor("filled", filled)?);
        let (mask, filled) = (mask.as_deref(), filled.as_deref());
        network::attention(
            Attention { q: &q, k: &k, v: &v, mask, filled, scale, causal: causal != 0 },
            into,
        )
    })
}
