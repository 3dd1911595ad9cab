// What ggml calls a backend: an object that computes graphs on one device.
#pragma once

#include "host.hpp"

namespace tenon::ggml {

/// Null if there is no memory.
ggml_backend_t make_stream(ggml_backend_dev_t device, Backend backend) noexcept;

/// 0 or less means Tenon's own default.
void set_thread_count(ggml_backend_t stream, int threads);

/// A graph stops as soon as `callback`, which may be null, returns true.
void set_abort_callback(ggml_backend_t stream, ggml_abort_callback callback, void *data);

/// Whether this thread has made a CPU stream that has not yet been given a graph.
bool is_awaiting_first_graph();

} // namespace tenon::ggml
