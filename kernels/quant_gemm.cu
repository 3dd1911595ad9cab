// Many rows times quantized weights, in 8-bit integers. A block takes 256 values of its rows at a
// step. The weights lie in shared memory as they are stored, and each team of 32 threads unpacks
// its own 32 lines of them into registers.
//
// A thread holds the results that NVIDIA's mma gives it: with g and t as its number's high three
// and low two bits, lines g, g + 8, g + 16 and g + 24, and rows 2 t and 2 t + 1 of each panel.
//
// FORMAT   the weights' dtype
// MMA      whether to use that instruction. Without it no thread needs another's registers
// ACROSS   the teams along the activations' rows
// PANELS   the panels of eight rows that a team takes
// SHARING  how many blocks share a compute unit, so that one copies while another multiplies

#include "activations.cuh"
#include "blocks.cuh"
#include "split.cuh"

struct Args {
    /// n × k in blocks, m × n, and one row or null.
    Matrix w, result, bias;
    /// From quant_panels.cu.
    const char *panels;
    /// With several parts, room for the sums of every block.
    Pack<float, 4> *partial;
    i64 m, n, k;
    /// The steps in a part of the inner axis. The grid's y counts those parts.
    i64 part_steps;
};

using Staged = Block<FORMAT, format_of(FORMAT).alignment(), true>;

/// The teams along the weights' lines.
constexpr int DOWN = 4;
constexpr int THREADS = 32 * DOWN * ACROSS, LINES = 32 * DOWN, ROWS = 8 * PANELS * ACROSS;
constexpr int LENGTH = format_of(FORMAT).length, BYTES_IN_BLOCK = format_of(FORMAT).bytes;
constexpr int STEP_BYTES = 256 / LENGTH * BYTES_IN_BLOCK;
constexpr bool HAS_MINIMUM = format_of(FORMAT).has_minimum();
/// The runs of 16 values in a group, and the groups in 64.
constexpr int RUNS = format_of(FORMAT).group() / 16, GROUPS = 4 / RUNS;
constexpr int PANEL_BYTES = panel_bytes(HAS_MINIMUM ? GROUPS : 0);
/// The chunks that a line's step can touch. An odd pitch puts eight lines in different banks.
constexpr int CHUNKS = (STEP_BYTES + 31 - format_of(FORMAT).alignment()) / 16, PITCH = CHUNKS | 1;
constexpr int STAGE_CHUNKS = LINES * PITCH + ROWS / 8 * 4 * PANEL_BYTES / 16;
/// The words that a thread needs of each run.
constexpr int WORDS = MMA ? 1 : 4;

DEVICE void start_copy(Chunk *to, const char *from) {
#if MMA
    asm volatile(
        "cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(u32(__cvta_generic_to_shared(to))),
        "l"(from)
        : "memory");
#else
    *to = *reinterpret_cast<const Chunk *>(from);
#endif
}

DEVICE void finish_copies() {
#if MMA
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}

/// A thread's share of 64 weights of one line.
struct Weights {
    /// Signed.
    Pack<u32, WORDS> quants[4];
    Scale scales[GROUPS];

    /// The last 32 may be missing.
    DEVICE void unpack(const u8 *line, u32 span, bool is_whole) {
        constexpr u32 zero = Staged::format().zero;
        UNROLL for (u32 run = 0; run < 4; ++run) {
            const Staged block = Staged::in_row(line, span, 16 * run);
            const u32 first = Staged::place(span, 16 * run);
            quants[run] = block.quants<WORDS>(first, MMA ? threadIdx.x % 4 * 4 : 0);
            UNROLL for (int i = 0; zero != 0 && i < WORDS; ++i) {
                quants[run].at[i] = (quants[run].at[i] + (128 - zero) * 0x01010101u) ^ 0x80808080u;
            }
            if (run % RUNS == 0) {
                const Scale scale = block.scale(first);
                scales[run / RUNS] = LENGTH > 32 || run < 2 || is_whole ? scale : Scale{};
            }
        }
    }
};

/// A thread's share of a panel's quants.
struct Quants {
    Chunk words[MMA ? 1 : 2][WORDS];

    DEVICE explicit Quants(const Panel &panel) {
        const u32 g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
        UNROLL for (int row = 0; row < (MMA ? 1 : 2); ++row) {
            UNROLL for (int i = 0; i < WORDS; ++i) {
                words[row][i] = MMA ? panel.quants[g][t] : panel.quants[2 * t + row][i];
            }
        }
    }

    /// LIFT plus the dot products over one group: of each of two lines with each of two rows.
    DEVICE Pack<float, 4> dots(const Weights &upper, const Weights &lower, int group) const {
        const int lift = bit_cast<int>(LIFT), run = group * RUNS;
        Pack<int, 4> d;
#if MMA
        if constexpr (RUNS == 2)
            asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, "
                "{%4, %5, %6, %7}, {%8, %9}, {%10, %10, %10, %10};"
                : "=r"(d.at[0]), "=r"(d.at[1]), "=r"(d.at[2]), "=r"(d.at[3])
                : "r"(upper.quants[run].at[0]), "r"(lower.quants[run].at[0]),
                  "r"(upper.quants[run + 1].at[0]), "r"(lower.quants[run + 1].at[0]),
                  "r"(words[0][0].at[run]), "r"(words[0][0].at[run + 1]), "r"(lift));
        else
            asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
                "{%7, %7, %7, %7};"
                : "=r"(d.at[0]), "=r"(d.at[1]), "=r"(d.at[2]), "=r"(d.at[3])
                : "r"(upper.quants[run].at[0]), "r"(lower.quants[run].at[0]),
                  "r"(words[0][0].at[run]), "r"(lift));
#else
        UNROLL for (int j = 0; j < 4; ++j) {
            d.at[j] = lift;
            UNROLL for (int i = 0; i < 4 * RUNS; ++i) {
                d.at[j] = dot4((j < 2 ? upper : lower).quants[run + i / 4].at[i % 4],
                               words[j % 2][i % 4].at[run + i / 4], d.at[j]);
            }
        }
#endif
        return bit_cast<Pack<float, 4>>(d);
    }
};

/// `sums` is for the first 16 lines and the second.
DEVICE void multiply(const Weights (&lines)[4], const Panel &panel, Pack<float, 4> (&sums)[2]) {
    const u32 t = threadIdx.x % 4;
    const Quants quants(panel);
    const Pack<float, 4> scales = panel.scales[t];
    Pack<float, 2 *GROUPS> totals = {};
    if (HAS_MINIMUM)
        totals = reinterpret_cast<const Pack<float, 2 * GROUPS> *>(panel.sums)[t];
    UNROLL for (int group = 0; group < GROUPS; ++group) {
        UNROLL for (int half = 0; half < 2; ++half) {
            const Pack<float, 4> dots = quants.dots(lines[2 * half], lines[2 * half + 1], group);
            UNROLL for (int j = 0; j < 4; ++j) {
                const Scale by = lines[2 * half + j / 2].scales[group];
                // A step has at most 18 bits, so its product with LIFT is exact.
                float term = fmaf(dots.at[j], by.step, -LIFT * by.step);
                if (HAS_MINIMUM)
                    term = fmaf(by.base, totals.at[j % 2 * GROUPS + group], term);
                float &sum = sums[half].at[j];
                sum = fmaf(term, scales.at[j % 2 * 2 + group * RUNS / 2], sum);
            }
        }
    }
}

/// One block's LINES of the weights and ROWS of the activations.
struct Tile {
    i64 line, row;
    /// How many there are.
    int lines, panels;

    DEVICE void start_step(const Args &a, i64 step, Chunk *stage) const {
        const char *from = a.w.at(step * STEP_BYTES, line, 0);
        const int bytes = places_left(a.k, 256 * step, 256) / LENGTH * BYTES_IN_BLOCK;
        UNROLL for (u32 turn = 0; turn < (LINES * CHUNKS + THREADS - 1) / THREADS; ++turn) {
            const u32 number = turn * THREADS + threadIdx.x;
            const int which = number / CHUNKS, chunk = number % CHUNKS;
            const char *start = from + which * a.w.row_step;
            const int offset = 16 * chunk - int(reinterpret_cast<u64>(start) % 16);
            if (which < lines && offset < bytes)
                start_copy(stage + which * PITCH + chunk, start + offset);
        }
        from = a.panels + (step * ((a.m + 7) / 8) + row / 8) * 4 * PANEL_BYTES;
        UNROLL for (u32 turn = 0; turn * THREADS < STAGE_CHUNKS - LINES * PITCH; ++turn) {
            const int chunk = turn * THREADS + threadIdx.x;
            if (chunk < panels * (4 * PANEL_BYTES / 16))
                start_copy(stage + LINES * PITCH + chunk, from + 16 * chunk);
        }
    }
};

KERNEL_SHARING(THREADS, SHARING) {
    await_earlier_kernels();
    extern __shared__ __align__(16) Chunk stage[];
    const int team = threadIdx.x / 32, own_line = team % DOWN * 32 + threadIdx.x % 32 / 4;
    const int own_panel = team / DOWN * PANELS;
    const u64 across = (a.m + ROWS - 1) / ROWS, count = across * ((a.n + LINES - 1) / LINES);
    const i64 first = blockIdx.y * a.part_steps;
    const int steps = int(least(a.part_steps, (a.k + 255) / 256 - first));
    NO_UNROLL for (u64 number = blockIdx.x; number < count; number += gridDim.x) {
        Tile tile = {i64(number / across * LINES), i64(number % across * ROWS)};
        tile.lines = places_left(a.n, tile.line, LINES);
        tile.panels = (places_left(a.m, tile.row, ROWS) + 7) / 8;
        const bool has_work = own_panel < tile.panels && team % DOWN * 32 < tile.lines;
        Pack<float, 4> sums[PANELS][2] = {};
        NO_UNROLL for (int step = 0; step < steps; ++step) {
            __syncthreads();
            tile.start_step(a, first + step, stage);
            finish_copies();

            const u8 *starts[4];
            UNROLL for (int i = 0; i < 4; ++i) {
                const int line = own_line + 8 * i;
                const char *start = a.w.at((first + step) * STEP_BYTES, tile.line + line, 0);
                starts[i] = reinterpret_cast<const u8 *>(stage + line * PITCH) +
                            u32(reinterpret_cast<u64>(start)) % 16;
            }
            const char *panels = reinterpret_cast<const char *>(stage + LINES * PITCH);
            const int depth = has_work ? places_left(a.k, 256 * (first + step), 256) : 0;
            NO_UNROLL for (int span = 0; span < 4; ++span) {
                if (64 * span >= depth)
                    break;
                Weights lines[4];
                UNROLL for (int i = 0; i < 4; ++i) {
                    lines[i].unpack(starts[i], span, 64 * span + 32 < depth);
                }
                UNROLL for (int i = 0; i < PANELS; ++i) {
                    const char *panel = panels + (4 * (own_panel + i) + span) * PANEL_BYTES;
                    if (MMA || own_panel + i < tile.panels)
                        multiply(lines, *reinterpret_cast<const Panel *>(panel), sums[i]);
                }
            }
        }

        if (gridDim.y > 1) {
            Pack<float, 4> *parts =
                a.partial + number * gridDim.y * (2 * PANELS * THREADS) + threadIdx.x;
            UNROLL for (int i = 0; i < 2 * PANELS; ++i) {
                parts[(blockIdx.y * 2 * PANELS + i) * THREADS] = sums[i / 2][i % 2];
                sums[i / 2][i % 2] = {};
            }
            if (!is_last_to_arrive(number, gridDim.y))
                return;
            _Pragma("unroll 2") for (u32 part = 0; part < gridDim.y; ++part) {
                UNROLL for (int i = 0; i < 2 * PANELS; ++i) {
                    const Pack<float, 4> four = parts[(part * 2 * PANELS + i) * THREADS];
                    UNROLL for (int j = 0; j < 4; ++j) sums[i / 2][i % 2].at[j] += four.at[j];
                }
            }
        }

        const i64 row = tile.row + 8 * own_panel + threadIdx.x % 4 * 2;
        const int rows = places_left(a.m, row, ROWS);
        UNROLL for (int i = 0; i < 4; ++i) {
            if (own_line + 8 * i >= tile.lines)
                break;
            const float bias = bias_at(a.bias, 0, tile.line + own_line + 8 * i);
            char *to = a.result.at(0, row, tile.line + own_line + 8 * i);
            with_short_float(a.result.dtype, [&](auto type) {
                using S = decltype(type);
                UNROLL for (int j = 0; j < 2 * PANELS; ++j) {
                    const int down = j / 2 * 8 + j % 2;
                    if (down < rows)
                        *reinterpret_cast<S *>(to + down * a.result.row_step) =
                            convert<S>(sums[j / 2][i / 2].at[i % 2 * 2 + j % 2] + bias);
                }
            });
        }
    }
}
