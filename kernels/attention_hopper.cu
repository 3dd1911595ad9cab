// Flash attention on sm_90a, with no mask but the causal one. A block stays on its multiprocessor
// and takes tile after tile of queries. One thread feeds it by bulk copies, and each group of four
// waves has 64 queries. A step scores some keys and adds the values of the step before, even across
// tiles, and the groups take turns at the products, so that one weighs while another multiplies.
//
// ITEM    the dtype of the operands and of the result
// DIM     64 or 128: both dims, rounded up
// GROUPS  those that multiply: 2, or with a dim of 64, 3

#include "attention.cuh"
#include "hopper.cuh"
#include "stream.cuh"

struct HopperArgs {
    /// Their axes are the dim, the rows, the heads and the batch.
    TensorMap q, k, v, result;
    /// Every query sees a key, and the scale is positive.
    Args plain;
    /// Of one batch entry, and those that share keys.
    u32 heads, sharing;
    /// See `each_tile`. It is even.
    u32 paired_heads;
    /// 1, or 0 for an operand that all the batch shares.
    i32 q_step, k_step, v_step;
};

constexpr int QUERIES = 64 * GROUPS, KEYS = 128, WAVES = 4 * GROUPS, BOXES = DIM / 64;
constexpr int QUERY_BYTES = QUERIES * DIM * 2, KEY_BYTES = KEYS * DIM * 2, STRIP_BYTES = 16 * 128;
/// Shared memory has two tiles of queries, 128 KiB of keys and values, each wave's results, the
/// barriers, and what the two tiles are.
constexpr int KEYS_AT = 2 * QUERY_BYTES, KEY_SLOTS = (128 << 10) / KEY_BYTES;
constexpr int STRIPS_AT = KEYS_AT + KEY_SLOTS * KEY_BYTES, BARRIERS_AT = STRIPS_AT + QUERY_BYTES;
constexpr int TILES_AT = BARRIERS_AT + 16 * (2 + KEY_SLOTS);

extern __shared__ __align__(1024) char shared[];

/// One side's place in a ring of slots.
template <int AT, int BYTES, int SLOTS, int FIRST_BARRIER>
struct Ring {
    u32 count = 0;

    DEVICE u32 slot() const { return count % SLOTS; }
    DEVICE u32 boxes() const { return shared_address(shared) + AT + slot() * BYTES; }
    DEVICE Barrier filled() const {
        return {shared_address(shared) + BARRIERS_AT + 16 * (FIRST_BARRIER + slot())};
    }
    DEVICE Barrier emptied() const { return {filled().at + 8}; }
    DEVICE void await_filled() const { filled().await(count / SLOTS % 2); }
    DEVICE void await_emptied() const { emptied().await(~(count / SLOTS) % 2); }
    DEVICE void give_back() const {
        if (lane() == 0)
            emptied().arrive();
    }
    DEVICE Ring take() { return {count++}; }
};
using QueryRing = Ring<0, QUERY_BYTES, 2, 0>;
using KeyRing = Ring<KEYS_AT, KEY_BYTES, KEY_SLOTS, 2>;

struct alignas(16) Tile {
    /// No steps means that there are no more tiles.
    int query, head, batch, steps;
};

DEVICE Tile &tile_in(QueryRing ring) {
    return reinterpret_cast<Tile *>(shared + TILES_AT)[ring.slot()];
}

/// The keys that a query sees.
DEVICE int horizon_of(const Args &a, int query) {
    return a.is_causal ? least(query + 1 - int(a.queries), 0) + int(a.keys) : int(a.keys);
}

/// Calls `body(head, query)` for each of this block's tiles. Causal tiles differ in length, so they
/// are dealt to and fro, longest first. To keep few heads in the cache at a time, the first heads
/// go two by two, with a long tile of one and a short tile of the other dealt as one.
template <class Body>
DEVICE void each_tile(const HopperArgs &a, Body body) {
    const u32 down = (u32(a.plain.queries) + QUERIES - 1) / QUERIES;
    const u32 pairs = a.paired_heads / 2 * down, rest = u32(a.plain.heads.count) - a.paired_heads;
    NO_UNROLL for (u32 turn = 0;; ++turn) {
        const u32 round = turn / 2, is_second = turn % 2;
        const u32 number =
            round * gridDim.x + (round % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x);
        if (number >= pairs + rest * down)
            return;
        u32 head = number / down, tile = number % down;
        if (number < pairs)
            head = 2 * head + is_second, tile = is_second ? tile : down - 1 - tile;
        else if (is_second)
            continue;
        else if (a.plain.is_causal)
            head = a.paired_heads + (number - pairs) % rest,
            tile = down - 1 - (number - pairs) / rest;
        body(head, int(tile * QUERIES));
    }
}

/// Queries and keys have a column of boxes for each 64 of the dim, and values a row for each 64
/// keys.
template <int ROWS, bool IS_VALUES, class Slot>
DEVICE void fetch(Slot slot, const TensorMap &from, int row, int head, int batch) {
    slot.filled().arrive_expecting(ROWS * DIM * 2);
    UNROLL for (int i = 0; i < ROWS / 64; ++i) UNROLL for (int j = 0; j < BOXES; ++j) {
        const int box = IS_VALUES ? i * BOXES + j : j * (ROWS / 64) + i;
        fetch_box(slot.boxes() + box * BOX_BYTES, from, 64 * j, row + 64 * i, head, batch,
                  slot.filled());
    }
}

DEVICE void feed(const HopperArgs &a) {
    QueryRing queries;
    KeyRing ring;
    // The values of a step follow the keys of the next.
    int late_key = -1, late_head = 0, late_batch = 0;
    const auto fetch_values = [&] {
        ring.await_emptied();
        fetch<KEYS, true>(ring.take(), a.v, late_key, late_head, late_batch * a.v_step);
    };
    each_tile(a, [&](u32 number, int query) {
        const int head = number % a.heads, batch = number / a.heads, key_head = head / a.sharing;
        const int end = horizon_of(a.plain, query + QUERIES - 1);
        queries.await_emptied();
        tile_in(queries) = {query, head, batch, (end + KEYS - 1) / KEYS};
        fetch<QUERIES, false>(queries.take(), a.q, query, head, batch * a.q_step);
        NO_UNROLL for (int key = 0; key < end; key += KEYS) {
            ring.await_emptied();
            fetch<KEYS, false>(ring.take(), a.k, key, key_head, batch * a.k_step);
            if (late_key >= 0)
                fetch_values();
            late_key = key, late_head = key_head, late_batch = batch;
        }
    });
    fetch_values();
    queries.await_emptied();
    tile_in(queries).steps = 0;
    queries.filled().arrive();
}

#if ITEM == DTYPE_F16
#define PAIR "f16x2"
#else
#define PAIR "bf16x2"
#endif

DEVICE u32 rounded_pair(float low, float high) {
    u32 pair;
    asm("cvt.rn." PAIR ".f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

/// Only the lower word changes, which saves the instructions of a carry.
DEVICE u64 moved(u64 operand, u32 bytes) {
    return operand >> 32 << 32 | (u32(operand) + bytes / 16);
}

/// What a lane of a multiplying group holds. It has a share of two rows.
struct Multiplier {
    const HopperArgs &a;
    const int wave = uniform_wave_number() - 4, group = wave / 4;
    const float rate = a.plain.quick_scale * 1.442695041f;
    QueryRing queries;
    KeyRing ring;
    float scores[KEYS / 2] = {}, sums[DIM / 2] = {};
    u32 weights[KEYS / 4];
    /// A weight is `2^(rate score - shift)`.
    float shifts[2], totals[2];
    /// The keys that each row sees from this step on, less the lane's first column, and
    /// those that the wave's first row sees.
    int horizons[2], wave_horizon;
    /// Two numbers, of which one becomes NaN when a result is not finite.
    u32 probe = 0;

    DEVICE void await_turn() const {
        asm volatile("bar.sync %0, 256;" ::"r"(1 + group) : "memory");
    }
    DEVICE void pass_turn() const {
        asm volatile("bar.arrive %0, 256;" ::"r"(group == GROUPS - 1 ? 1 : 2 + group) : "memory");
    }

    /// The shuffles show the compiler that branches on these values keep the wave together.
    DEVICE Tile next_tile() {
        queries.await_filled();
        const Tile tile = tile_in(queries);
        const int row = tile.query + 16 * wave;
        wave_horizon = horizon_of(a.plain, shuffle(row, 0));
        UNROLL for (int h = 0; h < 2; ++h) {
            horizons[h] = horizon_of(a.plain, row + lane() / 4 + 8 * h) - lane() % 4 * 2;
        }
        return {tile.query, tile.head, tile.batch, shuffle(tile.steps, 0)};
    }

    DEVICE void start_scores(KeyRing keys) {
        const u64 left = operand_at<false>(queries.boxes() + group * BOX_BYTES, 0);
        const u64 right = operand_at<false>(keys.boxes(), 0);
        const auto at = [](u64 start, int rows, int step) {
            return moved(start, step / 4 * rows * 128 + step % 4 * 32);
        };
        open_products();
        start_product<false, false, false>(scores, left, right);
        UNROLL for (int step = 1; step < DIM / 16; ++step) {
            start_product<false, false>(scores, at(left, QUERIES, step), at(right, KEYS, step));
        }
        close_products();
    }

    DEVICE void start_sums(KeyRing values) {
        const u64 right = operand_at<true>(values.boxes(), 0);
        open_products();
        UNROLL for (int step = 0; step < KEYS / 16; ++step) {
            start_product_from<true>(sums, weights + 4 * step,
                                     moved(right, step / 4 * BOXES * BOX_BYTES + step % 4 * 2048));
        }
        close_products();
    }

    /// The lane's largest exponent in each row, once what is hidden is gone.
    DEVICE void find_peaks(float (&peaks)[2]) {
        if (wave_horizon < KEYS) {
            UNROLL for (int i = 0; i < KEYS / 2; ++i) {
                scores[i] = i / 4 * 8 + i % 2 < horizons[i / 2 % 2] ? scores[i] : -infinity();
            }
        }
        wave_horizon -= KEYS, horizons[0] -= KEYS, horizons[1] -= KEYS;
        float tops[4];
        UNROLL for (int i = 0; i < KEYS / 2; ++i) {
            tops[i % 4] = i < 4 ? scores[i] : fmaxf(tops[i % 4], scores[i]);
        }
        UNROLL for (int h = 0; h < 2; ++h) peaks[h] = fmaxf(tops[2 * h], tops[2 * h + 1]) * rate;
    }

    static DEVICE float row_peak(float peak) {
        return wave_reduce<4>(peak, [](float x, float y) { return fmaxf(x, y); });
    }

    DEVICE void start_rows(const float (&peaks)[2]) {
        UNROLL for (int h = 0; h < 2; ++h) shifts[h] = row_peak(peaks[h]), totals[h] = 0;
        UNROLL for (int i = 0; i < DIM / 2; ++i) sums[i] = 0;
    }

    /// Most steps skip this, since the shifts move only when a weight of the wave would pass 2^8.
    DEVICE void follow(const float (&peaks)[2]) {
        if (!in_any_lane(fmaxf(peaks[0] - shifts[0], peaks[1] - shifts[1]) > 8))
            return;
        float factors[2];
        UNROLL for (int h = 0; h < 2; ++h) {
            const float shift = fmaxf(shifts[h], row_peak(peaks[h]));
            factors[h] = power_of_two(shifts[h] - shift);
            shifts[h] = shift, totals[h] *= factors[h];
        }
        UNROLL for (int i = 0; i < DIM / 2; ++i) sums[i] *= factors[i / 2 % 2];
    }

    DEVICE void weigh() {
        UNROLL for (int i = 0; i < KEYS / 4; ++i) {
            const float low = power_of_two(fmaf(scores[2 * i], rate, -shifts[i % 2]));
            const float high = power_of_two(fmaf(scores[2 * i + 1], rate, -shifts[i % 2]));
            totals[i % 2] += low + high;
            weights[i] = rounded_pair(low, high);
        }
    }

    /// What turns sums into results. A huge shift is rounded too coarsely to keep the weights in
    /// range, so its row becomes NaN, and is redone.
    DEVICE void final_factors(float (&factors)[2]) const {
        UNROLL for (int h = 0; h < 2; ++h) {
            const float inverse = __fdividef(1, wave_sum<4>(totals[h]));
            factors[h] = fabsf(shifts[h]) < 0x1p24f ? inverse : bit_cast<float>(~0u);
        }
    }

    /// Each wave sends its 16 rows on by itself.
    DEVICE void write(const Tile &tile, const float (&factors)[2]) {
        const u32 strips = shared_address(shared) + STRIPS_AT + wave * BOXES * STRIP_BYTES;
        await_sent<0>();
        __syncwarp();
        UNROLL for (int step = 0; step < DIM / 16; ++step) {
            u32 pairs[4];
            UNROLL for (int i = 0; i < 4; ++i) {
                const float *const two = sums + 8 * step + 2 * i;
                pairs[i] = rounded_pair(two[0] * factors[i % 2], two[1] * factors[i % 2]);
                asm("fma.rn." PAIR " %0, %1, %2, %0;" : "+r"(probe) : "r"(pairs[i]), "r"(0));
            }
            const u32 chunk = (step % 4 * 2 + lane() / 16) ^ lane() % 8;
            const u32 to = strips + step / 4 * STRIP_BYTES + lane() % 16 * 128 + chunk * 16;
            asm volatile(
                "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(to),
                "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
                : "memory");
        }
        publish_to_copies();
        __syncwarp();
        if (lane() == 0) {
            UNROLL for (int i = 0; i < BOXES; ++i) {
                send_box(a.result, 64 * i, tile.query + 16 * wave, tile.head, tile.batch,
                         strips + i * STRIP_BYTES);
            }
        }
    }

    /// If it IS_FIRST in its tile, it ends the one before, which is `tile`.
    template <bool IS_FIRST>
    DEVICE void step(const Tile &tile) {
        const KeyRing keys = ring.take(), values = ring.take();
        float peaks[2], factors[2];
        keys.await_filled();
        pin(sums);
        await_turn();
        start_scores(keys);
        values.await_filled();
        start_sums(values);
        pass_turn();
        if constexpr (IS_FIRST)
            final_factors(factors);
        await_products<1>();
        pin(scores);
        keys.give_back();
        find_peaks(peaks);
        await_products<0>();
        pin(sums);
        values.give_back();
        if constexpr (IS_FIRST)
            write(tile, factors), start_rows(peaks);
        else
            follow(peaks);
        weigh();
    }

    /// Says whether one of the wave's results is not finite.
    DEVICE bool run() {
        float peaks[2], factors[2];
        if (group == GROUPS - 1)
            pass_turn();
        Tile tile = next_tile();
        const KeyRing keys = ring.take();
        keys.await_filled();
        start_scores(keys);
        await_products<0>();
        pin(scores);
        keys.give_back();
        find_peaks(peaks), start_rows(peaks), weigh();
        while (true) {
            NO_UNROLL for (int left = tile.steps - 1; left > 0; --left) step<false>(tile);
            queries.take().give_back();
            const Tile next = next_tile();
            if (next.steps == 0)
                break;
            step<true>(tile);
            tile = next;
        }
        ring.await_filled();
        pin(sums);
        start_sums(ring);
        final_factors(factors);
        await_products<0>();
        pin(sums);
        write(tile, factors);
        // The last turn that was passed.
        if (group == 0)
            await_turn();
        return in_any_lane((probe & 0x7fff7fff) != 0);
    }
};

static_assert(sizeof(HopperArgs) == ARGUMENT_BYTES, "the host has another Args");
extern "C" __global__ void __launch_bounds__(128 + 32 * WAVES, 1) ENTRY(ARGUMENT HopperArgs a) {
    if (threadIdx.x < 2 + KEY_SLOTS) {
        const Barrier filled = {shared_address(shared) + BARRIERS_AT + 16 * threadIdx.x};
        filled.set_up(1), Barrier{filled.at + 8}.set_up(WAVES);
        publish_to_copies();
    }
    __syncthreads();
    await_earlier_kernels();
    if (uniform_wave_number() < 4) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(GROUPS == 2 ? 40 : 32));
        if (threadIdx.x == 0)
            feed(a);
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(GROUPS == 2 ? 232 : 160));
        if (Multiplier{a}.run()) {
            await_delivered();
            __syncwarp();
            each_tile(a, [&](u32 head, int query) {
                const Share<QUERIES, DIM> work(a.plain, head, query, 0);
                redo_share(a.plain, work, 16 * (uniform_wave_number() - 4), 16, false);
            });
        }
        await_sent<0>();
    }
}
