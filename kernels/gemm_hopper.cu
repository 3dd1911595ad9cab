// The product of 16-bit operands on sm_90a. A block stays on its multiprocessor and takes tile after
// tile: one thread feeds a ring of stages by bulk copies, and two groups of four waves each multiply
// 64 rows. The blocks of a cluster take tiles one above the other, and share the right operand.
//
// ITEM, OUTPUT            the dtypes of the operands and of the result
// LEFT_DOWN, RIGHT_DOWN   whether that operand runs down its columns
// TILE_COLUMNS            128 or 256
// CLUSTER                 1 or 2 blocks
// PIECES                  3 if the left operand is f32, as the three matrices of pieces.cu; else 1
// LONGEST                 the most terms in one running sum, or 0 if all fit

#include "dtype.cuh"
#include "hopper.cuh"

struct Args {
    TensorMap left, right, result;
    /// n values, or null.
    const float *bias;
    i32 m, n, k, batch;
    /// 1, or 0 for an operand that all the batch shares.
    i32 left_step, right_step;
};

constexpr int ROWS = 128, DEPTH = 64, THREADS = 384, SUMS = TILE_COLUMNS / 2;
constexpr int LEFT_BOXES = ROWS / 64, RIGHT_BOXES = TILE_COLUMNS / 64;
constexpr int STAGE_BYTES = (LEFT_BOXES + RIGHT_BOXES) * BOX_BYTES;
/// Shared memory has the stages, then two strips for each multiplying wave, then the barriers.
constexpr int STAGES = (192 << 10) / STAGE_BYTES, STRIP_BYTES = 16 * 128;
constexpr int STRIPS_AT = STAGES * STAGE_BYTES, BARRIERS_AT = STRIPS_AT + 8 * 2 * STRIP_BYTES;

/// One side's place in the ring.
struct Ring {
    u32 start, stage = 0, parity = 0;

    DEVICE u32 boxes() const { return start + stage * STAGE_BYTES; }
    DEVICE Barrier filled() const { return {start + BARRIERS_AT + 16 * stage}; }
    DEVICE Barrier emptied() const { return {filled().at + 8}; }
    DEVICE void advance() {
        if (++stage == STAGES)
            stage = 0, parity ^= 1;
    }
};

/// Calls `body(matrix, row, column)` for each of this block's tiles. Those that run together come
/// from a band of 2048 rows, and so share more of the cache.
template <class Body>
DEVICE void each_tile(const Args &a, Body body) {
    constexpr u32 HEIGHT = ROWS * CLUSTER, BAND = 2048 / HEIGHT;
    const u32 down = (a.m + HEIGHT - 1) / HEIGHT, across = (a.n + TILE_COLUMNS - 1) / TILE_COLUMNS;
    NO_UNROLL for (u32 number = blockIdx.x / CLUSTER; number < down * across * a.batch;
                   number += gridDim.x / CLUSTER) {
        const u32 tile = number % (down * across), band = tile / (BAND * across);
        const u32 in_band = tile % (BAND * across), height = least(BAND, down - band * BAND);
        const u32 row = (band * BAND + in_band % height) * HEIGHT + blockIdx.x % CLUSTER * ROWS;
        body(int(number / (down * across)), int(row), int(in_band / height * TILE_COLUMNS));
    }
}

template <int BLOCKS, bool IS_DOWN>
DEVICE void fetch(u32 to, const TensorMap &from, int matrix, int row, int term, Barrier arrival) {
    fetch_box<BLOCKS>(to, from, IS_DOWN ? row : term, IS_DOWN ? term : row, matrix, arrival);
}

DEVICE void feed(const Args &a, Ring ring) {
    each_tile(a, [&](int matrix, int row, int column) {
        NO_UNROLL for (int piece = 0; piece < PIECES; ++piece) {
            const int left = (matrix * a.left_step) * PIECES + piece, right = matrix * a.right_step;
            NO_UNROLL for (int term = 0; term < a.k; term += DEPTH, ring.advance()) {
                ring.emptied().await(ring.parity ^ 1);
                ring.filled().arrive_expecting(STAGE_BYTES);
                UNROLL for (int i = 0; i < LEFT_BOXES; ++i) {
                    fetch<1, LEFT_DOWN>(ring.boxes() + i * BOX_BYTES, a.left, left, row + 64 * i,
                                        term, ring.filled());
                }
                UNROLL for (int share = 0; share < RIGHT_BOXES; share += CLUSTER) {
                    const int i = share + blockIdx.x % CLUSTER;
                    fetch<CLUSTER, RIGHT_DOWN>(ring.boxes() + (LEFT_BOXES + i) * BOX_BYTES, a.right,
                                               right, column + 64 * i, term, ring.filled());
                }
            }
        }
    });
}

/// Adds the next `terms`, one or more. Each stage is given back while the next one multiplies.
DEVICE void add_terms(float (&sums)[SUMS], Ring &ring, int terms) {
    const int lane = threadIdx.x % 32, group = threadIdx.x / 128 - 1;
    Barrier earlier = {0};
    pin(sums);
    NO_UNROLL for (; terms > 0; terms -= DEPTH, ring.advance()) {
        const u32 left = ring.boxes() + group * BOX_BYTES;
        const u32 right = ring.boxes() + LEFT_BOXES * BOX_BYTES;
        ring.filled().await(ring.parity);
        open_products();
        UNROLL for (int step = 0; step < DEPTH / 16; ++step) {
            start_product<LEFT_DOWN, RIGHT_DOWN>(sums, operand_at<LEFT_DOWN>(left, step),
                                                 operand_at<RIGHT_DOWN>(right, step));
        }
        close_products();
        await_products<1>();
        if (earlier.at != 0 && lane < CLUSTER)
            earlier.arrive_in(lane);
        earlier = ring.emptied();
    }
    await_products<0>();
    pin(sums);
    if (lane < CLUSTER)
        earlier.arrive_in(lane);
}

/// The instructions truncate as they add, by an amount that grows with the sum. There are no
/// registers for a second set of sums, so between runs each sum's upper half moves to `uppers`,
/// two to a word, and the small, exact remainder goes on.
DEVICE void add_in_runs(float (&sums)[SUMS], Ring &ring, int terms) {
    u32 uppers[SUMS / 2] = {};
    while (true) {
        add_terms(sums, ring, least(terms, LONGEST));
        UNROLL for (int i = 0; i < SUMS; ++i) {
            sums[i] += bit_cast<float>(i % 2 == 0 ? uppers[i / 2] << 16 : uppers[i / 2] & ~0xffffu);
        }
        terms -= LONGEST;
        if (terms <= 0)
            return;
        UNROLL for (int i = 0; i < SUMS; i += 2) {
            uppers[i / 2] = __byte_perm(bit_cast<u32>(sums[i]), bit_cast<u32>(sums[i + 1]), 0x7632);
            UNROLL for (int e = i; e < i + 2; ++e) {
                const float rest = sums[e] - bit_cast<float>(bit_cast<u32>(sums[e]) & ~0xffffu);
                // An infinity or a NaN is all in its upper half.
                sums[e] = rest == rest ? rest : 0;
            }
        }
    }
}

/// Each wave sends its 16 rows on by itself, 128 bytes of each at a time.
DEVICE void write(const Args &a, float (&sums)[SUMS], char *strips, int matrix, int row,
                  int column) {
    using S = Stored<OUTPUT>;
    constexpr int WIDTH = 128 / sizeof(S);
    const int lane = threadIdx.x % 32, pair = 2 * (lane % 4);
    if (a.bias != nullptr) {
        UNROLL for (int i = 0; i < SUMS; i += 4) UNROLL for (int e = 0; e < 2; ++e) {
            const float bias = a.bias[least(column + 2 * i + pair + e, a.n - 1)];
            sums[i + e] += bias, sums[i + 2 + e] += bias;
        }
    }
    UNROLL for (int first = 0; first < TILE_COLUMNS; first += WIDTH) {
        char *const strip = strips + first / WIDTH % 2 * STRIP_BYTES;
        if (lane == 0)
            await_sent<1>();
        __syncwarp();
        UNROLL for (int eight = 0; eight < WIDTH; eight += 8) UNROLL for (int h = 0; h < 2; ++h) {
            const float *const two = sums + (first + eight) / 2 + 2 * h;
            const int byte = (eight + pair) * sizeof(S) ^ lane / 4 * 16;
            *reinterpret_cast<Pack<S, 2> *>(strip + (lane / 4 + 8 * h) * 128 + byte) = {
                {convert<S>(two[0]), convert<S>(two[1])}};
        }
        publish_to_copies();
        __syncwarp();
        if (lane == 0)
            send_box(a.result, column + first, row, matrix, shared_address(strip));
    }
}

DEVICE void multiply(const Args &a, Ring ring, char *strips) {
    const int wave = threadIdx.x / 32 - 4;
    each_tile(a, [&](int matrix, int row, int column) {
        float sums[SUMS] = {};
        NO_UNROLL for (int piece = 1; piece < PIECES; ++piece) {
            add_terms(sums, ring, a.k);
            // A piece of 0 times an infinity is no NaN of the product. A true one comes again.
            UNROLL for (float &sum : sums) sum = sum == sum ? sum * (1.0f / 256) : 0;
        }
        if constexpr (LONGEST == 0)
            add_terms(sums, ring, a.k);
        else
            add_in_runs(sums, ring, a.k);
        write(a, sums, strips + wave * 2 * STRIP_BYTES, matrix, row + 16 * wave, column);
    });
    await_sent<0>();
}

static_assert(sizeof(Args) == ARGUMENT_BYTES, "the host has another Args");
extern "C" __global__ void __cluster_dims__(CLUSTER, 1, 1) __launch_bounds__(THREADS, 1)
    ENTRY(ARGUMENT Args a) {
    extern __shared__ __align__(1024) char shared[];
    const Ring ring = {shared_address(shared)};
    if (threadIdx.x < STAGES) {
        const Ring own = {ring.start, threadIdx.x};
        own.filled().set_up(1), own.emptied().set_up(8 * CLUSTER);
        publish_to_copies();
    }
    sync_cluster();
    // A block's barriers must outlive the other's arrivals.
    if (threadIdx.x < 128) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        if (threadIdx.x == 0)
            feed(a, ring);
        sync_cluster();
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        multiply(a, ring, shared + STRIPS_AT);
        sync_cluster();
    }
}
