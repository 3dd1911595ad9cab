// One layer's keys and values for the tokens so far.
#pragma once

#include <tenon.hpp>

namespace generate {

/// Where the tokens that are being fed go in the text.
struct Place {
    int64_t start = 0;
    /// In a graph, which must serve every place, these stand for `start`: the position of its one
    /// token, and the length of the text with that token.
    tenon::Tensor position, length;
};

class KvCache {
public:
    KvCache(int64_t heads, int64_t head_dim, tenon::DType dtype, tenon::Backend backend)
        : slots_(tenon::zeros({2 * heads, 0, head_dim}, dtype, backend)), heads_(heads) {}

    /// Makes room for `capacity` tokens in all, and keeps the first `length`.
    void reserve(int64_t capacity, int64_t length) {
        tenon::Tensor larger =
            tenon::zeros({2 * heads_, capacity, slots_.size(2)}, slots_.dtype(), slots_.backend());
        larger.slice(1, {0, length}) = slots_.slice(1, {0, length});
        slots_ = std::move(larger);
        // No later request has the old block's size, so the allocator would keep it for nothing.
        slots_.backend().trim_memory();
    }

    /// Stores `keys_and_values`, which is [2 * heads, tokens, head_dim] with the keys' heads first.
    /// Then has each token's `queries` attend to the text up to it.
    tenon::Tensor attend(const tenon::Tensor &queries, const tenon::Tensor &keys_and_values,
                         const Place &place) {
        tenon::AttentionOptions options;
        options.causal = true;
        options.filled = place.length;
        tenon::Slice seen;
        if (place.position.has_value()) {
            scatter(slots_, place.position, keys_and_values, 1, into(slots_));
        } else {
            seen.stop = place.start + keys_and_values.size(1);
            slots_.slice(1, {place.start, seen.stop}) = keys_and_values;
        }
        return attention(queries, slots_.slice(0, {0, heads_}).slice(1, seen),
                         slots_.slice(0, {heads_, {}}).slice(1, seen), options);
    }

private:
    tenon::Tensor slots_;
    int64_t heads_;
};

} // namespace generate
