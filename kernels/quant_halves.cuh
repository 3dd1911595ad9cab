// Quantized products on f16 operands, and what becomes of the sums that f16 has no range for.
//
// Each row of activations is divided by a power of two, which `scales` keeps. Weights need none:
// they are multiples of the least f16, and one that is too large turns into an infinity. So a sum
// is either good or not finite, and then it is made again in f32.
//
// FORMAT   the weights' dtype
#pragma once

#include "blocks.cuh"
#include "stream.cuh"

struct Operands {
    /// m × k, n × k in blocks, m × n, and one row or null.
    Matrix x, w, result, bias;
    /// From quant_halves.cu.
    const float *scales;
    i64 m, n, k;

    /// Whether a sum of that row needs `redo`, if it is not finite.
    DEVICE bool is_finite(i64 row) const { return scales[row] == scales[row]; }

    /// Writes one result from the operands as they are stored.
    DEVICE void redo(i64 row, i64 line) const {
        constexpr Format f = format_of(FORMAT);
        float sum = 0;
        NO_UNROLL for (i64 first = 0; first < k; first += 4) {
            const char *const block = w.at(first / f.length * f.bytes, line, 0);
            float weights[4];
            Block<FORMAT>{reinterpret_cast<const u8 *>(block)}.decode<1>(first % f.length, weights);
            UNROLL for (int i = 0; i < 4; ++i) {
                sum = fmaf(load_short_float(x.at(0, row, first + i), x.dtype), weights[i], sum);
            }
        }
        store_short_float(result.at(0, row, line), result.dtype, sum + bias_at(bias, 0, line));
    }
};
