// The activations of a quantized product, as 8 bits each with an f32 scale for every 32.
#pragma once

#include "stream.cuh"
#include "wave.cuh"

/// Added to a float under 2^22, it leaves the nearest integer in the low bits.
constexpr float LIFT = 12582912;

/// `sum` plus the four products of the words' signed bytes.
DEVICE int dot4(u32 a, u32 b, int sum) {
#if TENON_CUDA && __CUDA_ARCH__ >= 610
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
#elif defined(__GFX11__) || defined(__GFX12__)
    return __builtin_amdgcn_sudot4(true, int(a), true, int(b), sum, false);
#elif defined(__gfx906__) || defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) ||  \
    defined(__gfx950__) || defined(__gfx1030__) || defined(__gfx1031__) || defined(__gfx1032__)
    return __builtin_amdgcn_sdot4(int(a), int(b), sum, false);
#else
    UNROLL for (int shift = 0; shift < 32; shift += 8) sum += i8(a >> shift) * i8(b >> shift);
    return sum;
#endif
}

/// Eight neighbours.
struct Rounded {
    u32 quants[2];
    /// That of their 32.
    float scale;
    /// That of the quants of their group.
    int sum;
};

/// Eight neighbours as they are stored. Zeros until they are fetched.
struct Activations {
    Chunk chunks[2] = {};

    /// The rows of `x` are whole chunks of f32, f16 or bf16.
    DEVICE void fetch(const Matrix &x, i64 row, i64 first) {
        const Chunk *from = reinterpret_cast<const Chunk *>(x.at(0, row, first));
        chunks[0] = from[0];
        if (x.dtype == DTYPE_F32)
            chunks[1] = from[1];
    }

    /// The whole wave calls it, and each four lanes hold a block of 32. GROUP is 16 or 32.
    template <int GROUP>
    DEVICE Rounded rounded(int dtype) const {
        float values[8];
        with_short_float(dtype, [&](auto type) {
            constexpr int each = sizeof(Chunk) / sizeof(type);
            UNROLL for (int i = 0; i < 8; ++i) {
                values[i] = float_in<decltype(type)>(chunks[i / each], i % each);
            }
        });
        // Magnitudes order as their bits do, with NaN on top.
        u32 top = 0;
        UNROLL for (int i = 0; i < 8; ++i) top = most(top, bit_cast<u32>(values[i]) & 0x7fffffffu);
        top = wave_reduce<4>(top, [](u32 a, u32 b) { return most(a, b); });

        // An infinity leaves nothing of its neighbours, so its block counts as NaN.
        const float largest = bit_cast<float>(top);
        Rounded rounded = {{}, fmaf(largest, 1 / 127.0f, largest - largest), 0};
        float inverse = __fdividef(1.0f, rounded.scale);
        if (largest < 0x1p-119f) {
            // A subnormal scale has no inverse, and so few bits that it must be rounded up.
            rounded.scale += 0x1p-149f;
            inverse = __fdividef(1.0f, rounded.scale * 0x1p64f);
            UNROLL for (int i = 0; i < 8; ++i) values[i] *= 0x1p64f;
        }
        UNROLL for (int word = 0; word < 2; ++word) {
            const auto level = [&](int i) {
                return bit_cast<u32>(fmaf(values[4 * word + i], inverse, LIFT));
            };
            rounded.quants[word] = __byte_perm(__byte_perm(level(0), level(1), 0x40),
                                               __byte_perm(level(2), level(3), 0x40), 0x5410);
            rounded.sum = dot4(rounded.quants[word], 0x01010101u, rounded.sum);
        }
        rounded.sum = wave_sum<GROUP / 8>(rounded.sum);
        return rounded;
    }
};

/// 64 activations of each of eight rows, in the order that quant_gemm.cu takes them.
struct Panel {
    /// For each row, word `i` of each of its four runs of 16.
    Chunk quants[8][4];
    /// For each two rows, the first one's two scales and then the second one's.
    Pack<float, 4> scales[4];
    /// For each row, the sum of the quants of each group that has a minimum: there are 0, 2 or 4.
    /// The panel ends with the last.
    float sums[32];
};

CONSTANT int panel_bytes(int sums) { return sizeof(Panel) - (4 - sums) * 8 * sizeof(float); }
