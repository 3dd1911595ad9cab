// Tiles of 16-bit items in shared memory, and their way in from a matrix that has chunks.
#pragma once

#include "matrix.cuh"

/// The items in 16 bytes, and in a line of a panel.
constexpr int CHUNK = 8, PANEL = 64;

/// LINES runs of LENGTH items, cut into panels. The chunks of a panel's line are shuffled by the
/// line's number, so that the same chunk of 8 lines lies in 8 different sets of banks.
template <int LINES, int LENGTH>
struct alignas(16) HalfTile {
    static constexpr int PANELS = (LENGTH + PANEL - 1) / PANEL;
    char bytes[PANELS * LINES * PANEL * 2];

    /// Item `place + item` of line `first + line`. `first` is a multiple of 8, and `place` has no
    /// bit in common with `item`. In this form most of the sum is known as the kernel compiles.
    DEVICE const char *at(u32 first, u32 place, u32 line, u32 item) const {
        const u32 own = line * PANEL * 2 + (item * 2 ^ line % 8 * 16);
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

/// A thread's share of copying tiles. NVIDIA copies in the background. On AMD the chunks wait in
/// registers between `start` and `finish`.
template <int LINES, int LENGTH, int THREADS>
struct TileCopier {
    using Tile = HalfTile<LINES, LENGTH>;
    static constexpr int PASS = THREADS / (PANEL / CHUNK), PASSES = LINES / PASS;
    static_assert(PASSES * PASS == LINES, "even shares");
    /// Where this thread's first chunk is.
    const char *from;
#if !TENON_CUDA
    // A struct here would be left in scratch memory.
    typedef u32 Chunk __attribute__((vector_size(16)));
    Chunk held[PASSES][Tile::PANELS];
#endif

    static DEVICE int line() { return threadIdx.x / (PANEL / CHUNK); }
    static DEVICE int item() { return threadIdx.x % (PANEL / CHUNK) * CHUNK; }
    static DEVICE char *place(Tile &tile, int pass, int panel) {
        return const_cast<char *>(tile.at(pass * PASS, panel * PANEL, line(), item()));
    }

    /// For a first tile at `first`, whose lines are `step` bytes apart.
    DEVICE TileCopier(const char *first, i64 step) : from(first + line() * step + item() * 2) {}

    /// Copies `lines` of `length` items, rounded up to whole chunks. The rest of the tile is zeros.
    DEVICE void start(Tile &tile, i64 step, int lines, int length) {
        const char *next = from;
        UNROLL for (int pass = 0; pass < PASSES; ++pass, next += PASS * step) {
            UNROLL for (int panel = 0; panel < Tile::PANELS; ++panel) {
                const bool is_in = line() < lines - pass * PASS && item() < length - panel * PANEL;
                const char *const chunk = next + panel * PANEL * 2;
#if TENON_CUDA
                asm volatile("{ .reg .pred out; setp.eq.u32 out, %2, 0;"
                             "cp.async.cg.shared.global.L2::128B [%0], [%1], 16, out; }" ::"r"(
                                 shared_address(place(tile, pass, panel))),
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
        UNROLL for (int pass = 0; pass < PASSES; ++pass) {
            UNROLL for (int panel = 0; panel < Tile::PANELS; ++panel) {
                *reinterpret_cast<Chunk *>(place(tile, pass, panel)) = held[pass][panel];
            }
        }
#endif
    }
};
