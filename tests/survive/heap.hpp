// A test double of glibc's heap, which takes its place in the program that links it.
//
// With TENON_CPU_POOL=0, each CPU tensor, scratch and repacked copy is one request for memory that
// is aligned to 64. Those are the blocks, and each lies against a guard page.
#pragma once

#include <cstddef>

namespace survive::heap {

enum class Failure {
    none,
    // The chosen block, however often it is asked for.
    one_block,
    // That block and every later one.
    later_blocks,
    // The chosen request of any kind, and every later one.
    everything,
};

struct Requests {
    size_t blocks, all;
};

// Starts the counts afresh. `number` chooses a request, counting from 0.
void plan(Failure kind, size_t number = 0);
Requests requests();
bool has_refused();

// Whether new blocks start at their guard page, or end at it.
inline bool guards_the_start = false;

} // namespace survive::heap
