// What a compiled kernel and the stand-in driver know of each other. It includes nothing, since
// every kernel's compile reads it.
#pragma once

namespace stand_in {

constexpr unsigned max_threads = 1024;
constexpr unsigned max_shared_bytes = 64 << 10;
/// Watched for writes, past the dynamic shared memory that a launch asked for.
constexpr unsigned shared_margin = 1024;
/// The most that a lane can offer to its wave at once.
constexpr unsigned max_offer = 128;
/// Fresh memory holds this byte, which makes a NaN of every float type.
constexpr unsigned char poison = 0xff;

struct Dim3 {
    unsigned x, y, z;
};

/// What the lanes of a wave brought to one meeting.
struct Offers {
    alignas(64) unsigned char of_lane[64][max_offer];
    unsigned long long present;
};

/// Each module exports one, as `stand_in_module`.
struct Module {
    // Set by the module.
    const char *name;
    void (*run)(const void *argument);
    unsigned argument_bytes, launch_bound;
    /// All of its zero-filled data, which is its shared memory, static and dynamic.
    unsigned char *shared_start, *shared_end, *dynamic_shared;

    // Set by the driver, for the thread that is running.
    Dim3 thread, block, block_size, grid_size;
    unsigned lane, wave_size;
    Offers *offers;
    void (*meet_block)();
    const Offers *(*meet_wave)();
    int *votes;
    void (*stop)(const char *why, unsigned line);
};

} // namespace stand_in
