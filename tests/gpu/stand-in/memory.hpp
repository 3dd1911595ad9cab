// Device memory and pinned host memory: poisoned at first, and between guard pages.
#pragma once

#include <cstddef>

namespace stand_in {

/// In place of a device's number: pinned memory, and memory that the stand-in never gave out.
constexpr int pinned = -1, pageable = -2;

void *allocate(int owner, size_t bytes);
void release(void *start);
size_t bytes_in_use(int device);

/// Whose memory this is. A range that runs past the end of an allocation is refused.
int owner_of(const void *start, size_t bytes);

} // namespace stand_in
