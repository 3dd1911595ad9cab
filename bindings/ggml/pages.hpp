// Host memory that costs nothing while it is not used.
#pragma once

#include <tenon.hpp>

namespace tenon::ggml {

/// A u8 vector of zeros on the CPU, whose pages are made as they are first written.
Tensor untouched_bytes(size_t count);

/// Gives back the whole pages in a range of `untouched_bytes`. They lose their values.
void discard_pages(void *start, size_t bytes);

/// If the range is in a read-only mapping of a file, takes its pages off this process's account.
/// They stay in the system's cache, and come back if they are read again. This is for Linux.
void release_file_pages(const void *start, size_t bytes);

} // namespace tenon::ggml
