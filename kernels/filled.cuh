// How many of a cache's keys are filled, which only the device knows.
//
// FILLED  whether attention has such lengths. Without them, no kernel has any code for them.
#pragma once

#include "dtype.cuh"

struct Filled {
    /// An integer for each batch entry.
    const char *data;
    i32 bytes, is_signed;

    /// The one at `offset`, held to the range from 0 to `capacity`.
    DEVICE i64 at(i64 offset, i64 capacity) const {
        const u64 bits = load_bits(data + offset, bytes);
        const bool is_negative = is_signed != 0 && bits >> (8 * bytes - 1) != 0;
        return is_negative ? 0 : i64(least(bits, u64(capacity)));
    }
};
