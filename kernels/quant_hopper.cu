// Many rows times quantized weights on sm_90a. Two groups of four waves each decode 64 lines of
// weights to f16 in registers, as the left operand of their products. A third feeds two rings in
// shared memory: one of activations, and one of weights as stored, 256 of a line at a step.
//
// Of each step, a thread has a span of 64 neighbours in two lines, and gives four of them to each
// product. quant_halves.cu puts the activations in the order that follows from that.
//
// OUTPUT               the result's dtype
// ROWS                 the rows of activations in a tile: 32, 64, 128 or 256
// W_STAGES, X_STAGES   the lengths of the rings

#define ITEM DTYPE_F16
#include "hopper.cuh"
#include "quant_halves.cuh"
#include "split.cuh"

struct Args {
    Operands of;
    /// From quant_halves.cu: for each tile of rows, its stages.
    const char *halves;
    /// With several parts, room for the sums of every block.
    Pack<float, 4> *partial;
    /// The steps in a part of the inner axis. The grid's y counts those parts.
    i64 part_steps;
};

using Staged = Block<FORMAT, format_of(FORMAT).alignment(), true>;

constexpr int LINES = 128, MULTIPLIERS = 256, COPIERS = 96, THREADS = 384, SUMS = ROWS / 2;
constexpr int LENGTH = format_of(FORMAT).length, BYTES_IN_BLOCK = format_of(FORMAT).bytes;
constexpr int STEP_BYTES = 256 / LENGTH * BYTES_IN_BLOCK;
/// The chunks that a line's step can touch. An odd pitch puts eight lines in different banks.
constexpr int CHUNKS = (STEP_BYTES + 31 - format_of(FORMAT).alignment()) / 16, PITCH = CHUNKS | 1;
/// A run is 16 of each span. A stage of activations has this many of a step's four.
constexpr int RUNS = ROWS <= 64 ? 4 : 256 / ROWS, RUN_BYTES = ROWS * 128;
constexpr int X_BYTES = RUNS * RUN_BYTES, W_BYTES = LINES * PITCH * 16;
/// Shared memory has the activations, the weights, and then the barriers of each.
constexpr int W_AT = X_STAGES * X_BYTES, BARRIERS_AT = W_AT + W_STAGES * W_BYTES;

/// One side's place in a ring.
template <int STAGES, int FIRST_BARRIER>
struct Ring {
    u32 start, stage = 0, parity = 0;

    DEVICE Barrier filled() const { return {start + FIRST_BARRIER + 16 * stage}; }
    DEVICE Barrier emptied() const { return {filled().at + 8}; }
    DEVICE void advance() {
        if (++stage == STAGES)
            stage = 0, parity ^= 1;
    }
};
using XRing = Ring<X_STAGES, BARRIERS_AT>;
using WRing = Ring<W_STAGES, BARRIERS_AT + 16 * X_STAGES>;

/// One block's work.
struct Tile {
    i64 line, row;
    int first_step, end_step;
};

DEVICE void feed_activations(const Args &a, const Tile &tile, XRing ring) {
    const char *const from = a.halves + tile.row * ((a.of.k + 255) / 256 * 512);
    await_earlier_kernels();
    NO_UNROLL for (int run = 4 * tile.first_step; run < 4 * tile.end_step;
                   run += RUNS, ring.advance()) {
        ring.emptied().await(ring.parity ^ 1);
        ring.filled().arrive_expecting(X_BYTES);
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                     "[%0], [%1], %2, [%3];" ::"r"(ring.start + ring.stage * X_BYTES),
                     "l"(from + i64(run) * RUN_BYTES), "n"(X_BYTES), "r"(ring.filled().at)
                     : "memory");
    }
}

/// How far into a chunk a block starts.
DEVICE u32 skew_of(const char *block) {
    return u32(reinterpret_cast<u64>(block)) & (16 - Staged::format().alignment());
}

/// It need not wait for quant_halves.cu, which has itself waited for all earlier kernels. A thread
/// copies the same chunk of every eighth line, since those have the same skew.
DEVICE void feed_weights(const Operands &of, const Tile &tile, WRing ring) {
    const int lines = places_left(of.n, tile.line, LINES);
    NO_UNROLL for (int step = tile.first_step; step < tile.end_step; ++step, ring.advance()) {
        const int bytes = least(int(of.k) - 256 * step, 256) / LENGTH * BYTES_IN_BLOCK;
        ring.emptied().await(ring.parity ^ 1);
        NO_UNROLL for (u32 own = threadIdx.x - MULTIPLIERS; own < 8 * CHUNKS; own += COPIERS) {
            const int first = own / CHUNKS, chunk = own % CHUNKS;
            const char *from = of.w.at(step * STEP_BYTES, tile.line + first, 0);
            const int offset = 16 * chunk - int(skew_of(from));
            const int count = offset < bytes ? lines - first : 0;
            const u32 to = ring.start + W_AT + ring.stage * W_BYTES + (first * PITCH + chunk) * 16;
            from += offset;
            UNROLL for (int line = 0; line < LINES; line += 8, from += 8 * of.w.row_step) {
                asm volatile("{ .reg .pred p; setp.lt.s32 p, %2, %3;"
                             "@p cp.async.cg.shared.global.L2::128B [%0], [%1], 16; }" ::"r"(
                                 to + line * PITCH * 16),
                             "l"(from), "r"(line), "r"(count)
                             : "memory");
            }
        }
        asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(ring.filled().at)
                     : "memory");
    }
    asm volatile("cp.async.wait_all;" ::: "memory");
}

/// Two f16 in a word.
DEVICE u32 twice(float value) {
    u32 pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %1;" : "=r"(pair) : "f"(value));
    return pair;
}

/// 16 weights on their way to f16. Under a byte of 0x64, a quant is the f16 of itself plus 1024.
/// The weight is that less `lift`, times `step`, plus `base`, and is off by under 2^-9 of itself.
struct Run {
    Pack<u32, 4> quants;
    u32 lift, step, base;

    /// From `within` a `half` of a line's `span`. If they are not there, they are zeros.
    DEVICE void read(const u8 *line, u32 span, u32 half, u32 within, bool is_there) {
        constexpr Format f = Staged::format();
        const Staged block = Staged::in_row(line, span, 32 * half);
        // In this form, the compiler sees which runs share their words.
        const u32 first = Staged::place(span, 0) | Staged::place(0, 32 * half);
        quants = f.low.span > 16 ? block.quants<4>(first, within) : block.quants<4>(first + within);
        UNROLL for (int i = 0; f.low.bits == 8 && i < 4; ++i) quants.at[i] ^= 0x80808080u;
        const Scale stored = block.scale(first + within / f.group() * f.group());
        Scale by = LENGTH == 256 || is_there ? stored : Scale{};
        lift = (0x6400u + (f.low.bits == 8 ? 128 : f.zero)) * 0x10001u;
        if (f.has_minimum() && f.groups != ONE) {
            // These steps and bases are no f16, and could all but cancel once they are rounded. So
            // the quants count from the one whose weight is nearest to 0.
            float inverse;
            asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(by.step));
            lift = twice(fmaf(__saturatef(by.base * inverse * (-1.0f / 256)), 256, 1024));
            by.base = fmaf(widen_f16(u16(lift)) - 1024, by.step, by.base);
        }
        step = twice(by.step), base = twice(by.base);
    }

    /// `high_bytes` are all 0x64.
    DEVICE Pack<u32, 8> decoded(u32 high_bytes) const {
        Pack<u32, 8> pairs;
        UNROLL for (int i = 0; i < 8; ++i) {
            const u32 lifted = __byte_perm(quants.at[i / 2], high_bytes, i % 2 ? 0x4342 : 0x4140);
            asm volatile("{ .reg .b32 level; sub.rn.f16x2 level, %1, %2;"
                         "fma.rn.f16x2 %0, level, %3, %4; }"
                         : "=r"(pairs.at[i])
                         : "r"(lifted), "r"(lift), "r"(step), "r"(base));
        }
        return pairs;
    }
};

// clang-format off
/// As `start_product`, with the left operand in registers: four terms of each of the lane's rows.
DEVICE void start_product_of(float (&sums)[SUMS], const u32 *upper, const u32 *lower, u64 right) {
#define TERMS "r"(upper[0]), "r"(lower[0]), "r"(upper[1]), "r"(lower[1]), "l"(right)
#if ROWS == 32
    asm volatile(WGMMA(32) "{" NAMES_10() "%10,%11,%12,%13,%14,%15}, {%16,%17,%18,%19}, %20, 1, 1, 1, 0;"
                 : SUMS_16(0) : TERMS);
#elif ROWS == 64
    asm volatile(WGMMA(64) "{" NAMES_10() NAMES_10(1) NAMES_10(2) "%30,%31}, {%32,%33,%34,%35}, %36, 1, 1, 1, 0;"
                 : SUMS_16(0), SUMS_16(16) : TERMS);
#elif ROWS == 128
    asm volatile(WGMMA(128) "{" NAMES_60 "%60,%61,%62,%63}, {%64,%65,%66,%67}, %68, 1, 1, 1, 0;"
                 : SUMS_64(0) : TERMS);
#else
    asm volatile(WGMMA(256) "{" NAMES_120 "%120,%121,%122,%123,%124,%125,%126,%127}, "
                 "{%128,%129,%130,%131}, %132, 1, 1, 1, 0;"
                 : SUMS_64(0), SUMS_64(64) : TERMS);
#endif
}
// clang-format on

/// The first of a thread's two lines in the tile. The other is eight further.
DEVICE int own_line() { return threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4; }

/// Once for a wave that is done with a stage.
DEVICE void give_back(Barrier emptied) {
    if (threadIdx.x % 32 == 0)
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(emptied.at) : "memory");
}

/// Each run is decoded while the one before it multiplies.
DEVICE void add_terms(float (&sums)[SUMS], const Operands &of, const Tile &tile, const u8 *shared) {
    // The runs that are read together, as far as there are registers.
    constexpr int AHEAD = ROWS == 256 ? 2 : 4;
    XRing x = {shared_address(shared)};
    WRing w = {x.start};
    const u32 span = threadIdx.x % 4;
    // As a constant, it would push the selectors out of the instructions that use it.
    const u32 high_bytes = 0x64646464u * gridDim.z;
    Barrier earlier = {0};
    pin(sums);
    NO_UNROLL for (int step = tile.first_step; step < tile.end_step; ++step, w.advance()) {
        const u8 *lines[2];
        UNROLL for (int i = 0; i < 2; ++i) {
            const int line = own_line() + 8 * i;
            const char *const start = of.w.at(step * STEP_BYTES, tile.line + line, 0);
            lines[i] = shared + (W_AT + w.stage * W_BYTES + line * PITCH * 16 + skew_of(start));
        }
        const int left = int(of.k) - 256 * step - 64 * span;
        w.filled().await(w.parity);
        Run runs[4][2];
        UNROLL for (int run = 0; run < 4; ++run) {
            UNROLL for (int i = 2 * run; run % AHEAD == 0 && i < 2 * (run + AHEAD); ++i) {
                const int half = i / 4;
                runs[i / 2][i % 2].read(lines[i % 2], span, half, i / 2 % 2 * 16, 32 * half < left);
            }
            if (run % RUNS == 0)
                x.filled().await(x.parity);
            const auto upper = runs[run][0].decoded(high_bytes);
            const auto lower = runs[run][1].decoded(high_bytes);
            const u64 stage = operand_at<false>(x.start + x.stage * X_BYTES, 0);
            open_products();
            UNROLL for (int i = 0; i < 4; ++i) {
                const u32 place = u32(stage) + (run % RUNS * RUN_BYTES + 32 * i) / 16;
                start_product_of(sums, upper.at + 2 * i, lower.at + 2 * i,
                                 stage >> 32 << 32 | place);
            }
            close_products();
            if (run == 3)
                give_back(w.emptied());
            await_products<1>();
            if (run % RUNS == 0 && (run > 0 || earlier.at != 0))
                give_back(earlier);
            if ((run + 1) % RUNS == 0)
                earlier = x.emptied(), x.advance();
        }
    }
    await_products<0>();
    pin(sums);
}

/// Says whether this block now has the sums of all the parts. The feeding waves end, and so don't
/// hold up its barriers.
DEVICE bool join_parts(float (&sums)[SUMS], const Args &a) {
    constexpr int FOURS = SUMS / 4;
    Pack<float, 4> *const parts =
        a.partial + blockIdx.x * gridDim.y * (FOURS * MULTIPLIERS) + threadIdx.x;
    UNROLL for (int i = 0; i < FOURS; ++i) {
        const float *const four = sums + 4 * i;
        parts[(blockIdx.y * FOURS + i) * MULTIPLIERS] = {{four[0], four[1], four[2], four[3]}};
    }
    if (!is_last_to_arrive(blockIdx.x, gridDim.y))
        return false;
    NO_UNROLL for (u32 part = 0; part < gridDim.y; ++part) {
        UNROLL for (int i = 0; i < FOURS; ++i) {
            const Pack<float, 4> four = parts[(part * FOURS + i) * MULTIPLIERS];
            UNROLL for (int j = 0; j < 4; ++j) {
                sums[4 * i + j] = four.at[j] + (part == 0 ? 0 : sums[4 * i + j]);
            }
        }
    }
    return true;
}

DEVICE void write(float (&sums)[SUMS], const Operands &of, const Tile &tile) {
    const i64 row = tile.row + threadIdx.x % 4 * 2, line = tile.line + own_line();
    const int rows = places_left(of.m, row, ROWS), lines = places_left(of.n, line, 16);
    const float biases[2] = {lines > 0 ? bias_at(of.bias, 0, line) : 0,
                             lines > 8 ? bias_at(of.bias, 0, line + 8) : 0};
    // It turns into NaN if any sum is not finite.
    float probe = 0;
    UNROLL for (int i = 0; i < SUMS; ++i) {
        const auto scales = *reinterpret_cast<const Pack<float, 2> *>(of.scales + row + i / 4 * 8);
        if (i / 4 * 8 + i % 2 < rows)
            probe = fmaf(sums[i], 0, probe);
        sums[i] = fmaf(sums[i], scales.at[i % 2], biases[i / 2 % 2]);
    }
    using S = Stored<OUTPUT>;
    char *to = of.result.at(0, row, line);
    UNROLL for (int i = 0; i < SUMS / 2; ++i) {
        UNROLL for (int half = 0; half < 2; ++half) {
            if (i / 2 * 8 + i % 2 < rows && 8 * half < lines)
                *reinterpret_cast<S *>(to + 8 * half * of.result.column_step) =
                    convert<S>(sums[i / 2 * 4 + 2 * half + i % 2]);
        }
        to += (i % 2 == 0 ? 1 : 7) * of.result.row_step;
    }
    NO_UNROLL for (int i = 0; probe != 0 && i < SUMS; ++i) {
        const int down = i / 4 * 8 + i % 2, across = i / 2 % 2 * 8;
        if (down >= rows || across >= lines || !of.is_finite(row + down))
            continue;
        if (!(fabsf(load<float, OUTPUT>(of.result.at(0, row + down, line + across), 0)) <
              infinity()))
            of.redo(row + down, line + across);
    }
}

KERNEL_SHARING(THREADS, 1) {
    extern __shared__ __align__(1024) u8 shared[];
    const u32 start = shared_address(shared), own = threadIdx.x;
    if (own < X_STAGES) {
        XRing{start, own}.filled().set_up(1), XRing{start, own}.emptied().set_up(MULTIPLIERS / 32);
        publish_to_copies();
    }
    if (own < W_STAGES) {
        WRing{start, own}.filled().set_up(COPIERS);
        WRing{start, own}.emptied().set_up(MULTIPLIERS / 32);
    }
    __syncthreads();

    // Tiles that run together come from a band of 2048 rows, and so share more of the cache.
    constexpr u32 BAND = 2048 / ROWS;
    const u32 down = (a.of.m + ROWS - 1) / ROWS, across = (a.of.n + LINES - 1) / LINES;
    const u32 band = blockIdx.x / (BAND * across), in_band = blockIdx.x % (BAND * across);
    const u32 height = least(BAND, down - band * BAND);
    const int first = blockIdx.y * a.part_steps;
    const Tile tile = {i64(in_band / height) * LINES, i64(band * BAND + in_band % height) * ROWS,
                       first, int(least(first + a.part_steps, (a.of.k + 255) / 256))};
    if (own >= MULTIPLIERS) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 56;");
        if (own < MULTIPLIERS + COPIERS)
            feed_weights(a.of, tile, {start});
        else if (own == MULTIPLIERS + COPIERS)
            feed_activations(a, tile, {start});
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 224;");
        float sums[SUMS] = {};
        add_terms(sums, a.of, tile, shared);
        await_earlier_kernels();
        if (gridDim.y == 1 || join_parts(sums, a))
            write(sums, a.of, tile);
    }
}
