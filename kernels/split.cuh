// Work that several blocks share within one launch. Each writes its part to memory, and the last to
// finish joins them all in a fixed order. None waits for another.
#pragma once

/// For each piece of shared work, the blocks that have finished. The last one leaves it at 0 again,
/// and no launch gets here before the one ahead has ended. MOST_PIECES in jobs/split.rs is its
/// length.
__device__ u32 arrivals[2048] = {};

/// The whole block asks. If it is the last, it sees what the others wrote before they asked.
DEVICE bool is_last_to_arrive(i64 piece, u32 blocks) {
    __syncthreads();
    bool is_last = false;
    if (threadIdx.x == 0) {
        __threadfence();
        is_last = atomicInc(&arrivals[piece], blocks - 1) == blocks - 1;
        __threadfence();
    }
    return __syncthreads_or(is_last) != 0;
}
