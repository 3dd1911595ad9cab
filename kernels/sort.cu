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

KERNEL_SHARING(TILE_THREADS, WIDE ? 2 : 4) {
    __shared__ Tile tile;
    const Source &source = a.source;
    const int run = 1 << a.run_bits, at_once = int(blockDim.x) * EACH >> a.run_bits;
    NO_UNROLL for (i64 first = i64(blockIdx.x) * at_once; first < a.runs.count;
                   first += i64(gridDim.x) * at_once) {
        // Whether this thread's place `i` is among the first `count` of its run, and in its line.
        i64 located = -1, offsets[3];
        const auto within = [&](int i) { return int(threadIdx.x + i * blockDim.x) & (run - 1); };
        const auto locate = [&](int i, int count) {
            const i64 number = first + ((threadIdx.x + i * blockDim.x) >> a.run_bits);
            if (number >= a.runs.count || within(i) >= count)
                return false;
            if (number != located)
                a.runs.locate(located = number, offsets);
            return offsets[2] + within(i) < a.length;
        };
        const auto place = [&](int i) -> Entry & {
            return tile[int(threadIdx.x + i * blockDim.x)];
        };
        // Nothing uses an element until all are on their way.
        u64 bits[EACH];
        u32 loaded = 0;
        UNROLL for (int i = 0; i < EACH; ++i) {
            place(i) = padding();
            if (!locate(i, run))
                continue;
            const char *from = source.data + offsets[1] + within(i) * source.step;
            if (WIDE && source.kind == ENTRIES) {
                place(i) = *reinterpret_cast<const Entry *>(from);
                continue;
            }
            place(i) = Entry::of(0, u64(offsets[2] + within(i)));
            bits[i] = load_bits(from, source.bytes), loaded |= 1u << i;
        }
        UNROLL for (int i = 0; i < EACH; ++i) {
            if ((loaded >> i & 1) != 0)
                place(i) = source.kind == ENTRIES ? Entry::of(bits[i] >> 32, bits[i])
                                                  : Entry::of(source.key(bits[i]) ^ source.flip,
                                                              u64(place(i).position()));
        }
        __syncthreads();
        sort_runs(tile, run, a.kept);
        NO_UNROLL for (int i = 0; i < EACH; ++i) {
            if (locate(i, a.kept))
                a.target.put(offsets[0], within(i), place(i));
        }
    }
}
