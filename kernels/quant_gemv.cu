// A few rows times quantized weights, in one launch. Each block rounds the activations into shared
// memory for itself. A team of lanes takes one line of weights at a time, a stretch at a step: it
// reads the stretch in aligned chunks, and finds the blocks in shared memory while the next stretch
// is on its way.
//
// FORMAT   the weights' dtype
// ROWS     the most rows of activations
// THREADS  the most threads in a block
// SHARING  how many such blocks share a compute unit
// TEAM     the lanes of a team
// SPANS    how many spans of 64 values a lane takes at a step
// CHUNKS   how many chunks it reads for that

#include "activations.cuh"
#include "blocks.cuh"

struct Args {
    /// m × k, n × k in blocks, m × n, and one row or null.
    Matrix x, w, result, bias;
    i64 n;
    /// The lines of weights that one block takes.
    i64 share;
    i32 m, k;
};

using Staged = Block<FORMAT, format_of(FORMAT).alignment(), true>;

constexpr int LENGTH = format_of(FORMAT).length, BYTES_IN_BLOCK = format_of(FORMAT).bytes;
constexpr int GROUP = format_of(FORMAT).group(), GROUPS = 64 / GROUP, RUNS = GROUP / 16;
/// The values in a stretch, and its bytes.
constexpr int DEPTH = 64 * SPANS * TEAM, STRETCH = DEPTH / LENGTH * BYTES_IN_BLOCK;

/// 64 activations. It is an odd number of chunks, so that neighbours lie in different banks.
struct Span {
    Chunk quants[4];
    float scales[2];
    Stored<GROUPS == 2 ? DTYPE_I32 : DTYPE_I16> sums[GROUPS];
};

/// Rounds the activations into `spans`, and calls `meanwhile` once their first loads are in flight.
template <class Body>
DEVICE void round_activations(const Args &a, Span *spans, int spans_in_row, Body meanwhile) {
    constexpr int AT_ONCE = THREADS * SHARING > 512 ? 2 : 4;
    const int eights = 8 * spans_in_row, count = a.m * eights, threads = blockDim.x;
    int first = 0;
    NO_UNROLL do {
        Activations held[AT_ONCE];
        UNROLL for (int i = 0; i < AT_ONCE; ++i) {
            const int number = first + i * threads + threadIdx.x;
            int row = 0;
            UNROLL for (int next = 1; next < ROWS; ++next) row += number >= next * eights;
            const int column = 8 * (number - row * eights);
            if (number < count && column < a.k)
                held[i].fetch(a.x, row, column);
        }
        if (first == 0)
            meanwhile();
        UNROLL for (int i = 0; i < AT_ONCE && first < count; ++i, first += threads) {
            const u32 number = first + threadIdx.x;
            const Rounded rounded = held[i].rounded<GROUP>(a.x.dtype);
            if (int(number) < count) {
                Span &span = spans[number / 8];
                reinterpret_cast<Pack<u32, 2> *>(span.quants)[number % 8] = {
                    {rounded.quants[0], rounded.quants[1]}};
                if (number % (GROUP / 8) == 0)
                    span.sums[number % 8 / (GROUP / 8)] = rounded.sum;
                if (number % 4 == 0)
                    span.scales[number % 8 / 4] = rounded.scale;
            }
        }
    }
    while (first < count)
        ;
}

/// Adds the products of one span of the weights, whose last 32 values may be missing.
DEVICE void multiply(const u8 *stretch, u32 span, bool is_whole, const Span *activations,
                     int spans_in_row, int rows, float (&sums)[ROWS]) {
    constexpr Format f = Staged::format();
    Chunk quants[4];
    Scale scales[GROUPS];
    UNROLL for (u32 run = 0; run < 4; ++run) {
        const Staged block = Staged::in_row(stretch, span, 16 * run);
        quants[run] = block.quants<4>(Staged::place(span, 16 * run));
        const Scale scale = block.scale(Staged::place(span, 16 * run));
        if (run % RUNS == 0)
            scales[run / RUNS] = LENGTH > 32 || run < 2 || is_whole ? scale : Scale{};
    }
    UNROLL for (int row = 0; row < ROWS; ++row) {
        if (row > 0 && row >= rows)
            break;
        const Span x = activations[row * spans_in_row];
        UNROLL for (int group = 0; group < GROUPS; ++group) {
            int dot = -f.zero * x.sums[group];
            UNROLL for (int i = 4 * RUNS * group; i < 4 * RUNS * (group + 1); ++i) {
                dot = dot4(quants[i / 4].at[i % 4], x.quants[i / 4].at[i % 4], dot);
            }
            float term = scales[group].step * float(dot);
            if (f.has_minimum())
                term = fmaf(scales[group].base, float(int(x.sums[group])), term);
            sums[row] = fmaf(term, x.scales[group * RUNS / 2], sums[row]);
        }
    }
}

KERNEL_SHARING(THREADS, SHARING) {
    await_earlier_kernels();
    extern __shared__ __align__(16) Chunk room[];
    const u32 member = threadIdx.x % TEAM;
    const int teams = blockDim.x / TEAM, team = threadIdx.x / TEAM;
    const int spans_in_row = (a.k + 63) / 64, line_bytes = a.k / LENGTH * BYTES_IN_BLOCK;
    Chunk *stage = room + team * TEAM * CHUNKS;
    Span *spans = reinterpret_cast<Span *>(room + blockDim.x * CHUNKS);

    // Lines count from the block's first.
    const i64 origin = blockIdx.x * a.share;
    const int lines = int(least(a.share, a.n - origin));
    Chunk held[CHUNKS] = {};
    u32 skew;
    // `left` is the bytes from `start` to the end of its line.
    const auto fetch = [&](const char *start, int left) {
        skew = Staged::format().alignment() == 16 ? 0 : u32(reinterpret_cast<u64>(start)) % 16;
        const int own = int(16 * member - skew), end = left > 0 ? least(left, STRETCH) - own : 0;
        UNROLL for (int i = 0; i < CHUNKS; ++i) {
            if (16 * TEAM * i < end)
                held[i] = read_once<Chunk>(start + own + 16 * TEAM * i);
        }
    };
    const char *next = a.w.at(0, origin + team, 0);
    round_activations(a, spans, spans_in_row, [&] { fetch(next, team < lines ? line_bytes : 0); });
    __syncthreads();

    NO_UNROLL for (int first_line = 0; first_line < lines; first_line += teams) {
        const int line = first_line + team;
        const bool writes = member < a.m && line < lines;
        const float bias = writes ? bias_at(a.bias, 0, origin + line) : 0;
        const char *start = next;
        next += teams * a.w.row_step;
        float sums[ROWS] = {};
        NO_UNROLL for (int first = 0, done = STRETCH; first < a.k;
                       first += DEPTH, done += STRETCH) {
            UNROLL for (int i = 0; i < CHUNKS; ++i) stage[i * TEAM + member] = held[i];
            const u8 *stretch = reinterpret_cast<const u8 *>(stage) + skew;
            sync_wave();
            if (done < line_bytes)
                fetch(start + done, line < lines ? line_bytes - done : 0);
            else
                fetch(next, line + teams < lines ? line_bytes : 0);
            const int left = line < lines ? a.k - first - 64 * int(member) : 0;
            const Span *activations = spans + u32(first) / 64 + member;
            UNROLL for (int i = 0; i < SPANS; ++i) {
                const int before = 64 * TEAM * i;
                if (left > before)
                    multiply(stretch + before / LENGTH * BYTES_IN_BLOCK, member, left > before + 32,
                             activations + TEAM * i, spans_in_row, a.m, sums);
            }
            sync_wave();
        }
        float sum = 0;
        UNROLL for (int row = 0; row < ROWS; ++row) {
            const float total = row == 0 || row < a.m ? wave_sum<TEAM>(sums[row]) : 0;
            sum = member == row ? total : sum;
        }
        if (writes)
            store_short_float(a.result.at(0, member, origin + line), a.result.dtype, sum + bias);
    }
}
