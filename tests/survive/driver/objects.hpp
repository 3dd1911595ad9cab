// What the driver holds: handles, and the memory that it has lent.
#pragma once

#include "call.hpp"

namespace survive {

using Handles = std::vector<uint64_t>;

struct Objects {
    Handles backends, tensors, files, values, graphs, freed;
    // DLPack exports that nobody has taken yet.
    std::vector<void *> exports;
    tenon_backend cpu = 0;
    // Where this sequence makes its tensors.
    tenon_backend home = 0;
};
inline Objects held;
// What the next call may have written even if it fails, as a graph's run may.
inline Handles may_change;

// One of `live`, or at times a handle that is freed, forged or of another kind.
uint64_t handle(const Handles &live);
uint64_t handle(uint64_t usual);
inline tenon_backend backend() { return handle(one_in(16) ? pick(held.backends) : held.home); }

// Each frees any number, and requires that to work just if the handle is live.
void free_tensor(uint64_t number);
void free_file(uint64_t number);
void free_value(uint64_t number);
void free_graph(uint64_t number);

// Host memory against a guard page. It is unmapped once its last user lets go, so that any later
// use is a fault.
struct Buffer;
Buffer *new_buffer(size_t bytes);
// One that is lent already and may be written, or null.
Buffer *lent_buffer();
uint8_t *data_of(const Buffer *buffer);
size_t size_of(const Buffer *buffer);
void forbid_writes(Buffer *buffer);

// The context of `release`, which must then be called exactly once.
void *lend(Buffer *buffer);
void release(void *loan);
// For a loan that Tenon has refused.
void take_back(void *context);

void end_step();
// Frees everything, and requires that nothing is then left in use or lent.
void free_all();

} // namespace survive
