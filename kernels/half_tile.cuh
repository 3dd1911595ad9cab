// Tiles of 16-bit items in shared memory, and their way in from a matrix that has chunks.
//
// INSTRUCTIONS  those that will read them: the `Instructions` of the host
#pragma once

#include "matrix.cuh"

#define MMA 1
#define MFMA 2
#define WMMA_11 3
#define WMMA_12 4

/// The items in 16 bytes, and in a line of a panel.
constexpr int CHUNK = 8, PANEL = 64;

/// LINES runs of LENGTH items, cut into panels. The chunks of a panel's line are shuffled by the
/// line's number, so that the same chunk of 8 lines lies in 8 different sets of banks.
///
/// AMD reads a tile that is DOWN an item at a time, each lane from a run of 4 or more lines. Those
/// are shuffled alike, so that they take one register for their address.
template <int LINES, int LENGTH, bool DOWN = false>
struct alignas(16) HalfTile {
    static constexpr int PANELS = (LENGTH + PANEL - 1) / PANEL;
    char bytes[PANELS * LINES * PANEL * 2];

    /// Item `place + item` of line `first + line`. `first` is a multiple of 16, and `place` has no
    /// bit in common with `item`. In this form most of the sum is known as the kernel compiles.
    DEVICE const char *at(u32 first, u32 place, u32 line, u32 item) const {
        constexpr u32 RUN = INSTRUCTIONS == MFMA ? 4 : INSTRUCTIONS == WMMA_12 ? 8 : 16;
        const u32 shuffle = DOWN && INSTRUCTIONS != MMA ? line % 16 / RUN * 32 : line % 8 * 16;
        const u32 own = line * PANEL * 2 + (item * 2 ^ shuffle);
        return bytes + (place / PANEL * LINES + first) * PANEL * 2 + (own ^ place % PANEL * 2);
    }
};

#if TENON_CUDA
DEVICE u32 shared_address(const void *place) { return u32(__cvta_generic_to_shared(place)); }

/// Closes the group of the copies that this thread has started since the last.
DEVICE void close_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
/// Waits until at most so many of this thread's groups are under way.
template <int GROUPS>
DEVICE void await_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(GROUPS) : "memory");
}
#else
DEVICE void close_copies() {}
template <int GROUPS>
DEVICE void await_copies() {}
#endif

/// gfx90a's matrix instructions for 16 bits take subnormal operands and sums as zero.
#if defined(__gfx90a__)
constexpr bool FLUSHES = true;
#else
constexpr bool FLUSHES = false;
#endif

/// A thread's share of copying tiles. NVIDIA copies in the background. On AMD the chunks wait in
/// registers between `start` and `finish`.
template <int LINES, int LENGTH, int THREADS, bool DOWN = false>
struct TileCopier {
    using Tile = HalfTile<LINES, LENGTH, DOWN>;
    static constexpr int PASS = THREADS / (PANEL / CHUNK), PASSES = LINES / PASS;
    static_assert(PASSES * PASS == LINES, "even shares");
    /// Where this thread's first chunk is.
    const char *from;
#if !TENON_CUDA
    // A struct here would be left in scratch memory.
    typedef u32 Chunk __attribute__((vector_size(16)));
    Chunk held[PASSES][Tile::PANELS];
    typedef u16 Items __attribute__((vector_size(16)));
    /// If the device FLUSHES: the least magnitudes above zero that have passed, less one.
    Items smallest = ~Items{};
#endif

    static DEVICE int line(u32 own) { return own / (PANEL / CHUNK); }
    static DEVICE int item(u32 own) { return own % (PANEL / CHUNK) * CHUNK; }
    static DEVICE char *place(Tile &tile, u32 own, int pass, int panel) {
        return const_cast<char *>(tile.at(pass * PASS, panel * PANEL, line(own), item(own)));
    }

    /// For a first tile at `first`, whose lines are `step` bytes apart.
    DEVICE TileCopier(const char *first, i64 step)
        : from(first + line(fresh_thread()) * step + item(fresh_thread()) * 2) {}

    /// Copies `lines` of `length` items, rounded up to whole chunks. The rest of the tile is zeros.
    DEVICE void start(Tile &tile, i64 step, int lines, int length) {
        const u32 own = fresh_thread();
        const char *next = from;
        UNROLL for (int pass = 0; pass < PASSES; ++pass, next += PASS * step) {
            UNROLL for (int panel = 0; panel < Tile::PANELS; ++panel) {
                const bool is_in =
                    line(own) < lines - pass * PASS && item(own) < length - panel * PANEL;
                const char *const chunk = next + panel * PANEL * 2;
#if TENON_CUDA
                asm volatile("{ .reg .pred out; setp.eq.u32 out, %2, 0;"
                             "cp.async.cg.shared.global.L2::128B [%0], [%1], 16, out; }" ::"r"(
                                 shared_address(place(tile, own, pass, panel))),
                             "l"(chunk), "r"(u32(is_in))
                             : "memory");
#else
                held[pass][panel] = Chunk{};
                if (is_in)
                    held[pass][panel] = *reinterpret_cast<const Chunk *>(chunk);
#endif
            }
        }
    }

    DEVICE void finish(Tile &tile) {
#if !TENON_CUDA
        const u32 own = fresh_thread();
        UNROLL for (int pass = 0; pass < PASSES; ++pass) {
            UNROLL for (int panel = 0; panel < Tile::PANELS; ++panel) {
                *reinterpret_cast<Chunk *>(place(tile, own, pass, panel)) = held[pass][panel];
                if constexpr (FLUSHES) {
                    const Items sizes = (bit_cast<Items>(held[pass][panel]) & 0x7fff) - 1;
                    smallest = sizes < smallest ? sizes : smallest;
                }
            }
        }
#endif
    }

    /// Whether a magnitude above zero and under that of these bits has passed.
    DEVICE bool has_seen_under(u16 bits) const {
        bool has_one = false;
#if !TENON_CUDA
        UNROLL for (int i = 0; i < CHUNK; ++i) has_one |= smallest[i] < bits - 1;
#endif
        return has_one;
    }
};
