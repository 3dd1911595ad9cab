// Indices along an axis, which are all checked before a job writes anything. The host's half is
// jobs/indices.rs.
#pragma once

#include "dtype.cuh"
#include "fault.cuh"
#include "walk.cuh"

struct Indices {
    const char *data;
    i32 bytes, is_signed;
    /// That of the axis.
    i64 size;
    /// Not 0 if check.cu found an index out of range. Null if there are so few that each block
    /// checks them for itself.
    u32 *verdict;
    Fault *fault;
    /// Locates each index once, however it is broadcast.
    Walk<1> distinct;

    DEVICE u64 index(i64 offset) const {
        const int spare = is_signed != 0 ? 64 - 8 * bytes : 0;
        return u64(i64(load_bits(data + offset, bytes) << spare) >> spare);
    }

    /// Counted from the start of the axis. Another thread may have changed the indices since the
    /// check, so ask `is_inside` before using it.
    DEVICE u64 position(u64 index) const {
        return is_signed != 0 && i64(index) < 0 ? index + u64(size) : index;
    }
    DEVICE bool is_inside(u64 position) const { return position < u64(size); }

    /// Whether one of the indices `first`, `first + step` and so on is out of range, and which.
    DEVICE bool find_stray(i64 first, i64 step, u64 &stray) const {
        NO_UNROLL for (i64 number = first; number < distinct.count; number += step) {
            i64 offset[1];
            distinct.locate(number, offset);
            stray = index(offset[0]);
            if (!is_inside(position(stray)))
                return true;
        }
        return false;
    }

    DEVICE void report(u64 stray) const {
        raise_fault(fault, is_signed != 0 ? SIGNED_INDEX : UNSIGNED_INDEX, stray, u64(size));
    }

    /// Whether the job may write. The whole block must ask.
    DEVICE bool are_valid() const {
        if (verdict != nullptr)
            return *verdict == 0;
        u64 stray;
        const bool has_stray = find_stray(threadIdx.x, blockDim.x, stray);
        if (has_stray && blockIdx.x == 0)
            report(stray);
        return __syncthreads_or(has_stray) == 0;
    }
};
