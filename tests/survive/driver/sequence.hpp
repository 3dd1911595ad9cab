// Turns bytes into a sequence of calls. A fault aborts the process.
#pragma once

#include "steps.hpp"

#include <cstddef>
#include <cstdint>

namespace survive {

// Opens cpu, auto and $TENON_TEST_BACKEND, and moves into a new temporary folder.
void start();
// Removes that folder.
void finish();

// Frees all that it makes.
void run_sequence(const uint8_t *data, size_t size);
// These take their input from a seed, which a crash then names.
void run_sequence(uint64_t seed);
// One step, with no argument wrong on purpose. Its tensors stay held.
void run_alone(const Steps &steps, uint64_t seed);

} // namespace survive
