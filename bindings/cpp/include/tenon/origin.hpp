// Where a tensor's values come from. A write to a temporary is seen later only if another tensor
// names the same values, so each `Tensor` remembers whether one may.
#pragma once

#include <atomic>
#include <cstdint>

namespace tenon::detail {

enum class Origin : uint8_t {
    /// Another tensor, or the host, may hold the values.
    shared,
    /// A constructor such as `zeros` made them.
    made,
    /// They were computed or copied from others, which a write does not reach.
    copied,
};

/// Atomic, since several threads may take views of one const tensor.
class OriginMark {
public:
    Origin get() const noexcept { return origin_.load(std::memory_order_relaxed); }
    void set(Origin origin) noexcept { origin_.store(origin, std::memory_order_relaxed); }
    void share() const noexcept {
        if (get() != Origin::shared)
            origin_.store(Origin::shared, std::memory_order_relaxed);
    }

private:
    mutable std::atomic<Origin> origin_{Origin::shared};
};

} // namespace tenon::detail
