// Turns the sums of a dense product of f16 into the results of quant_halves.cuh. A thread takes
// one.

#include "quant_halves.cuh"

struct Args {
    Operands of;
    /// m × n.
    Matrix sums;
};

KERNEL(256) {
    const Operands &of = a.of;
    const i64 line = thread_number();
    if (line >= of.n)
        return;
    const float bias = bias_at(of.bias, 0, line);
    NO_UNROLL for (i64 row = blockIdx.y; row < of.m; row += gridDim.y) {
        const float sum = *reinterpret_cast<const float *>(a.sums.at(0, row, line));
        if (!(fabsf(sum) < infinity()) && of.is_finite(row))
            of.redo(row, line);
        else
            store_short_float(of.result.at(0, row, line), of.result.dtype,
                              fmaf(sum, of.scales[row], bias));
    }
}
