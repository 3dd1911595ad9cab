// The stand-in as libhipblas, of the release that its runtime version names. With
// TENON_STAND_IN_WRONG_LAYOUT set, it reads its first operand's inner axis backwards.
#include <cmath>
#include <cstring>

#include "control.hpp"
#include "driver.hpp"
#include "status.hpp"

using namespace stand_in;

namespace {

constexpr int plain = 111, transposed = 112, compute_f32 = 2, compute_f64 = 7, default_gemm = 160;
constexpr int invalid = 3, not_supported = 7;
enum Type { f32 = 0, f64 = 1, f16 = 2, bf16 = 14 };

struct Handle {
    Stream *stream = nullptr;
    bool allows_atomics = true;
};

struct Matrices {
    void *data;
    int type, operation, column_step;
    long long batch_step;

    long long index(int batch, long long row, long long column) const {
        return batch * batch_step +
               (operation == plain ? column * column_step + row : row * column_step + column);
    }

    double get(long long at) const {
        if (type == f32 || type == f64) {
            return type == f32 ? static_cast<float *>(data)[at] : static_cast<double *>(data)[at];
        }
        const int bits = static_cast<uint16_t *>(data)[at], width = type == f16 ? 10 : 7;
        const int exponent = (bits & 0x7fff) >> width, bias = type == f16 ? 15 : 127;
        const int digits = bits % (1 << width) + (exponent > 0 ? 1 << width : 0);
        return std::ldexp(bits >> 15 ? -digits : digits, std::max(exponent, 1) - bias - width);
    }

    /// A 16-bit value must be finite.
    void set(long long at, double value) const {
        if (type == f32) {
            static_cast<float *>(data)[at] = static_cast<float>(value);
        } else if (type == f64) {
            static_cast<double *>(data)[at] = value;
        } else {
            const int width = type == f16 ? 10 : 7, bias = type == f16 ? 15 : 127;
            const int exponent = std::max(std::ilogb(value), 1 - bias);
            const auto digits = std::lrint(std::ldexp(std::abs(value), width - exponent));
            static_cast<uint16_t *>(data)[at] =
                (value < 0 ? 0x8000 : 0) + ((exponent + bias - 1) << width) + digits;
        }
    }
};

int multiply(int release, const Handle &handle, int m, int n, int k, int count, const void *alpha,
             const void *beta, Matrices a, Matrices b, Matrices c, int compute, int algorithm) {
    if (control().runtime_version / 10000000 != release) {
        die("this release of hipBLAS lacks that name, or takes other enums under it");
    }
    if (handle.allows_atomics || handle.stream == nullptr) {
        die("hipBLAS has atomics, or the default stream");
    }
    const auto is_valid = [](const Matrices &it, int rows, int columns) {
        return it.operation == plain ? it.column_step >= rows
                                     : it.operation == transposed && it.column_step >= columns;
    };
    if (!is_valid(a, m, k) || !is_valid(b, k, n) || !is_valid(c, m, n)) {
        return invalid;
    }
    const bool widens = (a.type == f16 || a.type == bf16) && c.type == f32;
    if (a.type != b.type || (a.type != c.type && !widens) || algorithm != default_gemm ||
        compute != (c.type == f64 ? compute_f64 : compute_f32)) {
        return not_supported;
    }
    const auto factor = [&](const void *it) -> double {
        return c.type == f64 ? *static_cast<const double *>(it) : *static_cast<const float *>(it);
    };
    const bool is_wrong = std::getenv("TENON_STAND_IN_WRONG_LAYOUT") != nullptr;
    return enqueue(handle.stream, [=, scale = factor(alpha), kept = factor(beta)] {
        for (int element = 0; element < count * m * n; element++) {
            const int batch = element / (m * n), row = element % m, column = element / m % n;
            double sum = 0;
            for (int i = 0; i < k; i++) {
                sum += a.get(a.index(batch, row, is_wrong ? k - 1 - i : i)) *
                       b.get(b.index(batch, i, column));
            }
            const long long at = c.index(batch, row, column);
            // Rounding twice is what cuBLAS does.
            const double former = kept == 0 ? 0 : kept * c.get(at);
            c.set(at, scale * sum);
            c.set(at, c.get(at) + former);
        }
    });
}

} // namespace

EXPORT int hipblasCreate(Handle **out) {
    *out = new Handle;
    return success;
}
EXPORT int hipblasSetStream(Handle *handle, Stream *stream) {
    handle->stream = stream;
    return success;
}
EXPORT int hipblasSetAtomicsMode(Handle *handle, int mode) {
    handle->allows_atomics = mode != 0;
    return success;
}

#define GEMM(name, release)                                                                        \
    EXPORT int name(Handle *handle, int a_as, int b_as, int m, int n, int k, const void *alpha,    \
                    void *a, int a_type, int a_step, long long a_batch, void *b, int b_type,       \
                    int b_step, long long b_batch, const void *beta, void *c, int c_type,          \
                    int c_step, long long c_batch, int count, int compute, int algorithm) {        \
        return multiply(release, *handle, m, n, k, count, alpha, beta,                             \
                        {a, a_type, a_as, a_step, a_batch}, {b, b_type, b_as, b_step, b_batch},    \
                        {c, c_type, plain, c_step, c_batch}, compute, algorithm);                  \
    }
GEMM(hipblasGemmStridedBatchedEx_v2, 6)
GEMM(hipblasGemmStridedBatchedEx, 7)
