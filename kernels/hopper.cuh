// The instructions that only sm_90a has: bulk copies of tiles, the barriers on which they end, and
// products by a group of four waves straight from shared memory.
#pragma once

/// A `CUtensorMap`: how a batch of matrices lies in memory, and the size of the box that one copy
/// moves. Elements outside the matrices read as zeros, and are not written.
struct alignas(64) TensorMap {
    u64 opaque[16];
};

/// Shared memory is named by its 32-bit addresses.
DEVICE u32 shared_address(const void *place) { return u32(__cvta_generic_to_shared(place)); }

/// Its phase flips when all have arrived, and every byte that was expected has too.
struct Barrier {
    u32 at;

    DEVICE void set_up(int arrivals) const {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(at), "r"(arrivals));
    }
    DEVICE void arrive_expecting(int bytes) const {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(at), "r"(bytes)
                     : "memory");
    }
    DEVICE void arrive() const {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(at) : "memory");
    }
    /// At its twin in one block of the cluster.
    DEVICE void arrive_in(int block) const {
        asm volatile("{ .reg .b32 twin; mapa.shared::cluster.u32 twin, %0, %1;"
                     "mbarrier.arrive.shared::cluster.b64 _, [twin]; }" ::"r"(at),
                     "r"(block)
                     : "memory");
    }
    /// Until the phase with this parity has ended.
    DEVICE void await(u32 parity) const {
        for (u32 has_ended = 0; !has_ended;) {
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                         "selp.u32 %0, 1, 0, p; }"
                         : "=r"(has_ended)
                         : "r"(at), "r"(parity)
                         : "memory");
        }
    }
};

/// Also makes new barriers known to the other blocks.
DEVICE void sync_cluster() {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

/// Starts to copy a box into the same place in the first BLOCKS blocks of the cluster, or with 1,
/// into this block.
template <int BLOCKS>
DEVICE void fetch_box(u32 to, const TensorMap &from, int along, int across, int matrix,
                      Barrier arrival) {
#define FETCH "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
#define OPERANDS "r"(to), "l"(&from), "r"(along), "r"(across), "r"(matrix), "r"(arrival.at)
    if constexpr (BLOCKS == 1) {
        asm volatile(FETCH " [%0], [%1, {%2, %3, %4}], [%5];" ::OPERANDS : "memory");
    } else {
        asm volatile(FETCH ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;" ::OPERANDS,
                     "h"(u16((1 << BLOCKS) - 1))
                     : "memory");
    }
#undef FETCH
#undef OPERANDS
}

/// Likewise into this block, from a map with a fourth axis.
DEVICE void fetch_box(u32 to, const TensorMap &from, int along, int across, int matrix, int batch,
                      Barrier arrival) {
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(to),
                 "l"(&from), "r"(along), "r"(across), "r"(matrix), "r"(batch), "r"(arrival.at)
                 : "memory");
}

/// Each thread that wrote part of a box calls this before the box is sent.
DEVICE void publish_to_copies() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

DEVICE void send_box(const TensorMap &to, int along, int across, int matrix, u32 from) {
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];"
                 "cp.async.bulk.commit_group;" ::"l"(&to),
                 "r"(along), "r"(across), "r"(matrix), "r"(from)
                 : "memory");
}

DEVICE void send_box(const TensorMap &to, int along, int across, int matrix, int batch, u32 from) {
    asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group"
                 " [%0, {%1, %2, %3, %4}], [%5]; cp.async.bulk.commit_group;" ::"l"(&to),
                 "r"(along), "r"(across), "r"(matrix), "r"(batch), "r"(from)
                 : "memory");
}

/// Until plain loads see every box that this thread sent.
DEVICE void await_delivered() {
    asm volatile("cp.async.bulk.wait_group 0; fence.proxy.async;" ::: "memory");
}

/// Until all but the last LEFT boxes that this thread sent have been read from shared memory.
template <int LEFT>
DEVICE void await_sent() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(LEFT) : "memory");
}

/// A box of 64 runs of 128 bytes, whose 16-byte chunks are permuted by the run's number.
constexpr int BOX_BYTES = 8192;

/// Names the `step`th 16 terms of an operand, which is one box for each 64 rows. If it IS_DOWN, a
/// run holds one term of 64 rows, and otherwise 64 terms of one row.
template <bool IS_DOWN>
DEVICE u64 operand_at(u32 boxes, int step) {
    constexpr u64 SWIZZLED = u64(1) << 62, EIGHT_RUNS = u64(1024 / 16) << 32;
    constexpr u64 NEXT_BOX = u64(BOX_BYTES / 16) << 16;
    return SWIZZLED | EIGHT_RUNS | NEXT_BOX | (boxes + step * (IS_DOWN ? 2048 : 32)) / 16 % 16384;
}

#if ITEM == DTYPE_F16
#define WGMMA(N) "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.f16.f16 "
#else
#define WGMMA(N) "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.bf16.bf16 "
#endif
// clang-format off
#define NAMES_10(t) "%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9,"
#define NAMES_60 NAMES_10() NAMES_10(1) NAMES_10(2) NAMES_10(3) NAMES_10(4) NAMES_10(5)
#define NAMES_120 NAMES_60 NAMES_10(6) NAMES_10(7) NAMES_10(8) NAMES_10(9) NAMES_10(10) NAMES_10(11)
#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_64(i) SUMS_16(i), SUMS_16(i + 16), SUMS_16(i + 32), SUMS_16(i + 48)

/// Starts to add 16 terms to a tile of 64 rows and 2 N columns. A lane has `sums[4 j + 2 h + e]` for
/// row `lane / 4 + 8 h` of its wave's 16, and column `8 j + 2 (lane % 4) + e`.
/// Unless it ADDS, the sums start from zero.
template <int LEFT_IS_DOWN, int RIGHT_IS_DOWN, int ADDS = 1, int N>
DEVICE void start_product(float (&sums)[N], u64 left, u64 right) {
    if constexpr (N == 64) {
        asm volatile(WGMMA(128) "{" NAMES_60 "%60,%61,%62,%63}, %64, %65, %68, 1, 1, %66, %67;"
                     : SUMS_64(0) : "l"(left), "l"(right), "n"(LEFT_IS_DOWN), "n"(RIGHT_IS_DOWN), "n"(ADDS));
    } else {
        asm volatile(WGMMA(256) "{" NAMES_120 "%120,%121,%122,%123,%124,%125,%126,%127}, "
                     "%128, %129, %132, 1, 1, %130, %131;"
                     : SUMS_64(0), SUMS_64(64) : "l"(left), "l"(right), "n"(LEFT_IS_DOWN), "n"(RIGHT_IS_DOWN), "n"(ADDS));
    }
}

/// With the left operand in registers: `left[2 j + h]` has the two terms that would be a lane's
/// `sums[4 j + 2 h + e]`. They must stay as they are until the product has ended.
template <int RIGHT_IS_DOWN, int ADDS = 1, int N>
DEVICE void start_product_from(float (&sums)[N], const u32 *left, u64 right) {
#define OPERANDS "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(right), "n"(ADDS), "n"(RIGHT_IS_DOWN)
    if constexpr (N == 32) {
        asm volatile(WGMMA(64) "{" NAMES_10() NAMES_10(1) NAMES_10(2) "%30,%31}, {%32,%33,%34,%35}, %36, %37, 1, 1, %38;"
                     : SUMS_16(0), SUMS_16(16) : OPERANDS);
    } else {
        asm volatile(WGMMA(128) "{" NAMES_60 "%60,%61,%62,%63}, {%64,%65,%66,%67}, %68, %69, 1, 1, %70;"
                     : SUMS_64(0) : OPERANDS);
    }
#undef OPERANDS
}
// clang-format on

DEVICE void open_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void close_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Until all but the last LEFT groups of products have ended.
template <int LEFT>
DEVICE void await_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(LEFT) : "memory");
}

/// Keeps the compiler from moving a use of the sums across this point.
template <int N>
DEVICE void pin(float (&sums)[N]) {
    UNROLL for (int i = 0; i < N; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}
