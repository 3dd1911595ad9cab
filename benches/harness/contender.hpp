// What the harness asks of Tenon and of each peer. Their headers stay in contenders/.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "harness/array.hpp"
#include "harness/problem.hpp"

namespace bench {

/// One way in which a library does a problem, with all that can be prepared ahead prepared.
struct Trial {
    std::string variant; ///< tells a library's ways apart; may be empty
    std::function<void()> run;
    std::function<Array()> result; ///< of the latest run
    /// The peer rounds to 16 bits on the way to an f32 result, so it gets that tolerance.
    bool rounds_to_16_bits = false;
};

struct Contender {
    std::string name;
    std::string version;
    /// Every way worth timing; none when the library lacks the op or the dtype. The trials may
    /// refer to the problem, so it must outlive them.
    std::function<std::vector<Trial>(const Problem &)> trials;
};

Contender tenon_contender(int threads);
Contender openblas_contender(int threads);
Contender onednn_contender(int threads);
Contender ggml_contender(int threads);
Contender pytorch_contender(int threads);

/// A `Trial::result` for a library that writes straight into `output`.
inline std::function<Array()> holding(Array output) {
    return [output = std::move(output)] { return output; };
}

/// A callable that passes the next of `items` to `use` on each call, round and round.
template <typename Item, typename Use>
auto in_rotation(std::vector<Item> items, Use use) {
    return [items = std::move(items), use = std::move(use), next = std::size_t{0}]() mutable {
        use(items[next]);
        next = next + 1 == items.size() ? 0 : next + 1;
    };
}

} // namespace bench
