// The layers of neural networks that take options.
#pragma once

#include "tensor.hpp"

namespace tenon {

/// As in C, a `base` or a `scale` of 0 means its default.
struct RopeOptions {
    /// Added to every position: the number of tokens that came before.
    int64_t offset = 0;
    double base = 10000;
    /// Multiplies every position.
    double scale = 1;
    /// Only the first `dim` elements of a row turn. 0 means all.
    int64_t dim = 0;
    /// Pair neighbours, as GGUF's Llama does, rather than the two halves, as Hugging Face's does.
    bool interleaved = false;
    /// Each row's position, in place of 0, 1, 2, ...
    Tensor positions = {}; // NOLINT(readability-redundant-member-init)
    /// Each pair's frequency in radians, in place of those from `base`.
    Tensor frequencies = {}; // NOLINT(readability-redundant-member-init)
};

/// Rotary position embedding of `x`, which is [batch.., length, dim].
inline Tensor rope(const Tensor &x, const RopeOptions &options = {}, Into out = {}) {
    tenon_rope_options raw{};
    raw.struct_size = sizeof raw;
    raw.offset = options.offset;
    raw.base = options.base;
    raw.scale = options.scale;
    raw.dim = options.dim;
    raw.interleaved = options.interleaved ? 1 : 0;
    raw.positions = options.positions.handle();
    raw.frequencies = options.frequencies.handle();
    return detail::compute(out, tenon_rope, x.handle(), &raw);
}

struct AttentionOptions {
    /// Hides later keys, aligned so that the last query sees every key.
    bool causal = false;
    /// A bool mask keeps where true, and a float mask is added to the scores.
    Tensor mask = {}; // NOLINT(readability-redundant-member-init)
    /// 0 means 1 / sqrt(dim).
    double scale = 0;
    /// How many keys of a cache count: one integer, or one for each batch entry.
    Tensor filled = {}; // NOLINT(readability-redundant-member-init)
};

/// Each operand is [batch.., heads, length, dim]. `k` and `v` may have fewer heads than `q`.
inline Tensor attention(const Tensor &q, const Tensor &k, const Tensor &v,
                        const AttentionOptions &options = {}, Into out = {}) {
    tenon_attention_options raw{};
    raw.struct_size = sizeof raw;
    raw.scale = options.scale;
    raw.mask = options.mask.handle();
    raw.causal = options.causal ? 1 : 0;
    raw.filled = options.filled.handle();
    return detail::compute(out, tenon_attention, q.handle(), k.handle(), v.handle(), &raw);
}

} // namespace tenon
