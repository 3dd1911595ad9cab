// Rounds activations into the panels that quant_gemm.cu reads. A block takes 256 values of each of
// eight rows, and so writes four panels.

#include "activations.cuh"

constexpr int THREADS = 256;

struct Args {
    /// m × k.
    Matrix x;
    /// Four for each eight rows, and all of those for each 256 columns.
    char *panels;
    /// Those of each row of a panel.
    i64 sums;
    i64 m, k;
};

KERNEL(THREADS) {
    await_earlier_kernels();
    const u64 down = (a.m + 7) / 8, count = down * ((a.k + 255) / 256);
    const u32 row = threadIdx.x / 32, eight = threadIdx.x % 32, run = eight / 2 % 4;
    NO_UNROLL for (u64 number = blockIdx.x; number < count; number += gridDim.x) {
        const i64 across = number / down, line = 8 * (number - across * down) + row;
        Activations held;
        if (line < a.m && 256 * across + 8 * eight < a.k)
            held.fetch(a.x, line, 256 * across + 8 * eight);
        const Rounded rounded = held.rounded<16>(a.x.dtype);

        Panel &panel = *reinterpret_cast<Panel *>(a.panels + (4 * number + eight / 8) *
                                                                 panel_bytes(int(a.sums)));
        UNROLL for (int i = 0; i < 2; ++i) {
            panel.quants[row][eight % 2 * 2 + i].at[run] = rounded.quants[i];
        }
        if (eight % 4 == 0)
            panel.scales[row / 2].at[row % 2 * 2 + run / 2] = rounded.scale;
        const int both = rounded.sum + shuffle_xor(rounded.sum, 2);
        if (a.sums == 4 && eight % 2 == 0)
            panel.sums[4 * row + run] = float(rounded.sum);
        if (a.sums == 2 && eight % 4 == 0)
            panel.sums[2 * row + run / 2] = float(both);
    }
}
