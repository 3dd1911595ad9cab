// Merges the sorted runs of each line in pairs, and keeps the first entries of each pair. A block
// makes one tile of the output.

#include "entries.cuh"
#include "walk.cuh"

constexpr int TILE = TILE_THREADS * EACH;

struct Args {
    Target target;
    const char *source;
    /// The entries of a line and of a run, and those that are wanted of a pair. A line's last run
    /// may be short.
    i64 length, run, kept;
    /// Gives the offsets of a pair in the target and of its line in the source, the pair's first
    /// entry in the line, and the tile's in the pair.
    Walk<4> tiles;
};

KERNEL(TILE_THREADS) {
    __shared__ Tile tile;
    __shared__ i64 splits[2];
    const int thread = int(threadIdx.x);
    NO_UNROLL for (i64 number = blockIdx.x; number < a.tiles.count; number += gridDim.x) {
        i64 offsets[4];
        a.tiles.locate(number, offsets);
        const Entry *pair = reinterpret_cast<const Entry *>(a.source + offsets[1]) + offsets[2];
        const i64 both = least(2 * a.run, a.length - offsets[2]), left = least(a.run, both);
        const i64 first = offsets[3], rest = least(a.kept, both) - first;
        if (rest <= 0)
            continue;
        const int count = int(least<i64>(rest, TILE));
        if (thread < 2)
            splits[thread] =
                split<const Entry *, i64>(pair, 0, left, left, both - left, first + thread * count);
        __syncthreads();

        const int from_left = int(splits[1] - splits[0]);
        const i64 starts[2] = {splits[0], left + first - splits[0] - from_left};
        Entry own[EACH];
        UNROLL for (int i = 0; i < EACH; ++i) {
            const int place = thread + i * TILE_THREADS;
            own[i] = place < count ? pair[(place < from_left ? starts[0] : starts[1]) + place]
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
                a.target.put(offsets[0], first + place, tile[place]);
        }
    }
}
