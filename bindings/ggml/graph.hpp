// Which of ggml's ops Tenon takes, and a graph's translation into calls.
#pragma once

#include "program.hpp"

namespace tenon::ggml {

/// Whether `backend` computes the node exactly as ggml defines it.
bool supports(Backend backend, const ggml_tensor &node) noexcept;

/// Whether the node works in place on a result that ggml will compute, and so hold in its memory.
bool writes_into_declined(Backend backend, const ggml_tensor &node) noexcept;

/// Builds of one API version may still number their ops differently. This throws if the host does,
/// as far as it lets us see.
void check_host_numbering();

struct Translation {
    std::shared_ptr<Steps> steps;
    /// The nodes of each op, by ggml's name for it, and one "graphs".
    std::map<std::string, uint64_t> counts;
};

Translation translate(Backend backend, const ggml_cgraph &graph);

/// Computes a graph whose translation is not stale, and gives the steps that repeat it fused. They
/// are null if it could not be recorded.
std::shared_ptr<Steps> record(Backend backend, const ggml_cgraph &graph);

/// Two graphs have the same form only if they have the same translation.
std::string form_of(const ggml_cgraph &graph);

} // namespace tenon::ggml
