// Merges the sorted runs of each line in pairs, and keeps the first entries of each pair. A block
// makes one tile of the output.

#include "entries.cuh"
#include "walk.cuh"

constexpr int TILE = TILE_THREADS * EACH;

struct Args {
    Target target;
    const char *source;
    /// Where each tile starts and ends in its left run, or null if its block must search for that.
    i64 *splits;
    /// Whether this launch finds those, and writes nothing else.
    i64 is_searching;
    /// The entries of a line and of a run, and those that are wanted of a pair. A line's last run
    /// may be short.
    i64 length, run, kept;
    /// Gives the offsets of a pair in the target and of its line in the source, the pair's first
    /// entry in the line, and the tile's in the pair.
    Walk<4> tiles;
};

/// A tile's place in its pair of runs.
struct Piece {
    i64 target_offset, first, left, right;
    const Entry *pair;
    /// Not above 0 past the end of a short pair.
    i64 count;

    DEVICE Piece(const Args &a, i64 number) {
        i64 offsets[4];
        a.tiles.locate(number, offsets);
        const i64 both = least(2 * a.run, a.length - offsets[2]);
        target_offset = offsets[0], first = offsets[3];
        left = least(a.run, both), right = both - left;
        pair = reinterpret_cast<const Entry *>(a.source + offsets[1]) + offsets[2];
        count = least<i64>(least(a.kept, both) - first, TILE);
    }

    /// The entries of the left run that come before the tile's start (`end` 0) or its end (1).
    DEVICE i64 search(int end) const {
        return split(pair, i64(0), left, left, right, first + end * count);
    }
};

KERNEL(TILE_THREADS) {
    if (a.is_searching != 0) {
        NO_UNROLL for (i64 i = thread_number(); i < 2 * a.tiles.count; i += thread_count()) {
            const Piece piece(a, i / 2);
            if (piece.count > 0)
                a.splits[i] = piece.search(int(i % 2));
        }
        return;
    }
    __shared__ Tile tile;
    __shared__ i64 splits[2];
    const int thread = int(threadIdx.x);
    NO_UNROLL for (i64 number = blockIdx.x; number < a.tiles.count; number += gridDim.x) {
        const Piece piece(a, number);
        if (piece.count <= 0)
            continue;
        const int count = int(piece.count);
        if (thread < 2)
            splits[thread] =
                a.splits != nullptr ? a.splits[2 * number + thread] : piece.search(thread);
        __syncthreads();

        const int from_left = int(splits[1] - splits[0]);
        const i64 starts[2] = {splits[0], piece.left + piece.first - splits[0] - from_left};
        Entry own[EACH];
        UNROLL for (int i = 0; i < EACH; ++i) {
            const int place = thread + i * TILE_THREADS;
            own[i] = place < count ? piece.pair[(place < from_left ? starts[0] : starts[1]) + place]
                                   : padding();
        }
        UNROLL for (int i = 0; i < EACH; ++i) tile[thread + i * TILE_THREADS] = own[i];
        __syncthreads();
        merge(tile, 0, from_left, from_left, count - from_left, least(thread * EACH, count), own);
        __syncthreads();
        UNROLL for (int i = 0; i < EACH; ++i) tile[thread * EACH + i] = own[i];
        __syncthreads();
        UNROLL for (int i = 0; i < EACH; ++i) {
            const int place = thread + i * TILE_THREADS;
            if (place < count)
                a.target.put(piece.target_offset, piece.first + place, tile[place]);
        }
    }
}
