// Sorts runs that fit a block, by merging, and keeps the first entries of each. A run is a whole
// line or a tile of one.

#include "entries.cuh"
#include "indices.cuh"

enum Kind : i32 { ENTRIES, BOOLS, UNSIGNED, SIGNED, FLOATS, SIGNED_INDICES };

struct Source {
    const char *data;
    /// The bytes from one element to the next.
    i64 step;
    Kind kind;
    i32 bytes;
    /// The bits of a float's infinity, or the size of the axis that indices are for.
    u64 limit;
    /// All ones for a descending order.
    u64 flip;

    /// An unsigned number that orders as the element does, with both zeros equal and NaN largest.
    DEVICE u64 key(u64 bits) const {
        const u64 sign = u64(1) << (8 * bytes - 1), size = bits & ~sign;
        const bool has_sign = bits != size;
        switch (kind) {
        case BOOLS:
            return u64(bits != 0);
        case SIGNED:
            return bits ^ sign;
        case FLOATS:
            return size > limit ? sign + limit + 1 : has_sign ? sign - size : sign + size;
        case SIGNED_INDICES:
            return has_sign ? limit + size - sign : size;
        default:
            return bits;
        }
    }
};

struct Args {
    Target target;
    Source source;
    /// The elements of a line.
    i64 length;
    /// A run has 2^run_bits places, and the first `kept` of them are wanted.
    i32 run_bits, kept;
    /// Gives a run's offsets in the target and the source, and its first position in its line.
    Walk<3> runs;
};

/// A bitonic network.
DEVICE void sort_own(Entry (&own)[EACH]) {
    UNROLL for (int width = 2; width <= EACH; width *= 2) {
        UNROLL for (int gap = width / 2; gap > 0; gap /= 2) {
            UNROLL for (int i = 0; i < EACH; ++i) {
                const int j = i ^ (gap == width / 2 ? width - 1 : gap);
                if (i < j) {
                    const Entry x = own[i], y = own[j];
                    own[i] = least(x, y), own[j] = most(y, x);
                }
            }
        }
    }
}

DEVICE void sort_runs(Tile &tile, int run, int kept) {
    const int thread = int(threadIdx.x);
    Entry own[EACH];
    UNROLL for (int i = 0; i < EACH; ++i) own[i] = tile[thread * EACH + i];
    sort_own(own);
    UNROLL for (int i = 0; i < EACH; ++i) tile[thread * EACH + i] = own[i];
    __syncthreads();
    // Once runs are long enough, only their first `sorted` entries are merged, by fewer threads.
    int sorted = EACH;
    NO_UNROLL for (int width = EACH; width < run; width *= 2) {
        const int merged = sorted < kept ? 2 * sorted : sorted;
        const int first = thread * EACH & (merged - 1);
        const int pair = (thread * EACH - first) << (__ffs(2 * width) - __ffs(merged));
        const bool has_work = pair < int(blockDim.x) * EACH;
        if (has_work)
            merge(tile, pair, sorted, pair + width, sorted, first, own);
        __syncthreads();
        if (has_work) {
            UNROLL for (int i = 0; i < EACH; ++i) tile[pair + first + i] = own[i];
        }
        __syncthreads();
        sorted = merged;
    }
}

KERNEL(TILE_THREADS) {
    __shared__ Tile tile;
    const Source &source = a.source;
    const int run = 1 << a.run_bits, at_once = int(blockDim.x) * EACH >> a.run_bits;
    NO_UNROLL for (i64 first = i64(blockIdx.x) * at_once; first < a.runs.count;
                   first += i64(gridDim.x) * at_once) {
        // Whether a place of the tile is among the first `count` of its run, and inside its line.
        const auto locate = [&](int place, int count, i64(&offsets)[3]) {
            const i64 number = first + (place >> a.run_bits);
            if (number >= a.runs.count || (place & (run - 1)) >= count)
                return false;
            a.runs.locate(number, offsets);
            return offsets[2] + (place & (run - 1)) < a.length;
        };
        NO_UNROLL for (int place = threadIdx.x; place < int(blockDim.x) * EACH;
                       place += blockDim.x) {
            i64 offsets[3];
            Entry entry = padding();
            if (locate(place, run, offsets)) {
                const int within = place & (run - 1);
                const char *from = source.data + offsets[1] + within * source.step;
                entry = source.kind == ENTRIES
                            ? *reinterpret_cast<const Entry *>(from)
                            : Entry::of(source.key(load_bits(from, source.bytes)) ^ source.flip,
                                        u64(offsets[2] + within));
            }
            tile[place] = entry;
        }
        __syncthreads();
        sort_runs(tile, run, a.kept);
        NO_UNROLL for (int place = threadIdx.x; place < int(blockDim.x) * EACH;
                       place += blockDim.x) {
            i64 offsets[3];
            if (locate(place, a.kept, offsets))
                a.target.put(offsets[0], place & (run - 1), tile[place]);
        }
    }
}
