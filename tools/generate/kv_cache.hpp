// One layer's keys and values for the tokens so far.
#pragma once

#include <tenon.hpp>

namespace generate {

class KvCache {
public:
    KvCache(int64_t heads, int64_t head_dim, tenon::DType dtype, tenon::Backend backend)
        : slots_(tenon::zeros({2 * heads, 0, head_dim}, dtype, backend)), heads_(heads) {}

    /// Makes room for `capacity` tokens in all.
    void reserve(int64_t capacity) {
        tenon::Tensor larger =
            tenon::zeros({2 * heads_, capacity, slots_.size(2)}, slots_.dtype(), slots_.backend());
        larger.slice(1, {0, length_}) = slots_.slice(1, {0, length_});
        slots_ = std::move(larger);
        // No later request has the old block's size, so the allocator would keep it for nothing.
        slots_.backend().trim_memory();
    }

    /// Takes [2 * heads, tokens, head_dim]: the keys' heads, then the values'.
    void append(const tenon::Tensor &keys_and_values) {
        const int64_t end = length_ + keys_and_values.size(1);
        slots_.slice(1, {length_, end}) = keys_and_values;
        length_ = end;
    }

    /// Forgets all but the first `length` tokens.
    void rewind(int64_t length) { length_ = length; }

    tenon::Tensor keys() const { return slots_.slice(0, {0, heads_}).slice(1, {0, length_}); }
    tenon::Tensor values() const { return slots_.slice(0, {heads_, {}}).slice(1, {0, length_}); }

private:
    tenon::Tensor slots_;
    int64_t heads_, length_ = 0;
};

} // namespace generate
