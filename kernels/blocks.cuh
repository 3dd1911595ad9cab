// Where GGML's block formats keep their numbers. docs/semantics.md says what the numbers mean.
#pragma once

#include "dtype.cuh"

/// Numbers of `bits` bits, from byte `at` on. `span` of them fill the lowest bits of as many bytes,
/// the next `span` the bits above those, and so on until those bytes are full.
struct Plane {
    u32 at, bits, span;

    /// The byte that holds number `i`, and its lowest bit there.
    DEVICE constexpr u32 byte(u32 i) const { return at + i / span / (8 / bits) * span + i % span; }
    DEVICE constexpr u32 shift(u32 i) const { return i / span % (8 / bits) * bits; }
    DEVICE constexpr u32 mask() const { return (1u << bits) - 1; }
};

/// How the scales and minimums of a block's groups are stored.
enum Groups {
    /// The block is one group.
    ONE,
    /// A byte holds a scale and, above it, a minimum.
    NIBBLES,
    /// Six bits in two planes, with 32 added.
    SIX_BITS,
    /// Eight scales and eight minimums of six bits, in 12 bytes.
    SIX_BIT_PAIRS,
    /// Signed bytes.
    BYTES,
};

struct Format {
    u32 length, bytes;
    /// The low bits of the quants, and any above them.
    Plane low, high;
    /// The quant that stands for 0. Those of 8 bits are signed, and the rest unsigned.
    int zero;
    /// Where the f16 scale lies, and the f16 minimum, which is in the same place if there is none.
    u32 scale_at, minimum_at;
    Groups groups;
    u32 groups_at;

    CONSTANT bool has_minimum() const { return minimum_at != scale_at; }
    /// The values that share a scale.
    CONSTANT u32 group() const { return groups == ONE || groups == SIX_BIT_PAIRS ? 32 : 16; }
    /// What every block's address is a multiple of, if the first one's is.
    CONSTANT u32 alignment() const { return bytes % 16 == 0 ? 16 : bytes & (0 - bytes); }
};

/// BLOCK_FORMATS comes from the table of dtypes. A dtype with no blocks has a length of 0.
CONSTANT Format format_of(int dtype) {
#define FORMAT_CASE(DTYPE, ...)                                                                    \
    case DTYPE:                                                                                    \
        return {__VA_ARGS__};
    switch (dtype) { BLOCK_FORMATS(FORMAT_CASE) }
    return {};
}

/// The planes of SIX_BITS, counted from `groups_at`.
DEVICE constexpr Plane low_scale_bits() { return {0, 4, 8}; }
DEVICE constexpr Plane high_scale_bits() { return {8, 2, 4}; }

/// A value is `step` times its quant less `zero`, plus `base`.
struct Scale {
    float step, base;
};

/// One block, at a multiple of ALIGNMENT. If it IS_STAGED, the words around it may be read too.
template <int DTYPE, u32 ALIGNMENT = 2, bool IS_STAGED = false>
struct Block {
    static_assert(format_of(DTYPE).length != 0, "the dtype has no blocks");
    const u8 *bytes;

    DEVICE static constexpr Format format() { return format_of(DTYPE); }

    /// The block that has value `within` of the `span`th 64 in a row of blocks, and its place
    /// there.
    DEVICE static Block in_row(const u8 *row, u32 span, u32 within) {
        constexpr Format f = format();
        return {f.length == 32 ? row + span * 2 * f.bytes + within / 32 * f.bytes
                               : row + span / 4 * f.bytes};
    }
    DEVICE static u32 place(u32 span, u32 within) {
        return format().length == 32 ? within % 32 : span % 4 * 64 + within;
    }

    DEVICE u32 half_word(u32 at) const { return *reinterpret_cast<const u16 *>(bytes + at); }

    /// `at` is a multiple of the words' size past the byte FROM.
    template <int N, u32 FROM>
    DEVICE Pack<u32, N> words(u32 at) const {
        constexpr u32 alignment = (ALIGNMENT | FROM) & (0 - (ALIGNMENT | FROM));
        Pack<u32, N> words;
        if constexpr (alignment >= 4 * N) {
            words = *reinterpret_cast<const Pack<u32, N> *>(bytes + at);
        } else if constexpr (alignment >= 4) {
            UNROLL for (int i = 0; i < N; ++i) {
                words.at[i] = reinterpret_cast<const u32 *>(bytes + at)[i];
            }
        } else if constexpr (IS_STAGED && N > 1) {
            const u32 skew = u32(reinterpret_cast<u64>(bytes + FROM)) & 2;
            const u32 *around = reinterpret_cast<const u32 *>(bytes + at - skew);
            UNROLL for (int i = 0; i < N; ++i) {
                words.at[i] = __funnelshift_r(around[i], around[i + 1], 8 * skew);
            }
        } else {
            UNROLL for (int i = 0; i < N; ++i) {
                words.at[i] = half_word(at + 4 * i) | half_word(at + 4 * i + 2) << 16;
            }
        }
        return words;
    }

    /// The quants of 4 N values, a byte each. They start `within` values past `first`, which is a
    /// multiple of 16, at a multiple of their number.
    template <int N>
    DEVICE Pack<u32, N> quants(u32 first, u32 within = 0) const {
        constexpr Plane low = format().low, high = format().high;
        Pack<u32, N> quants = words<N, low.at>(low.byte(first) + within);
        UNROLL for (int i = 0; i < N; ++i) {
            quants.at[i] = quants.at[i] >> low.shift(first) & low.mask() * 0x01010101u;
        }
        if constexpr (high.span == 1) {
            const u32 bits = half_word(high.byte(first)) >> within;
            // The product puts bit j of four at bit 4 of byte j.
            UNROLL for (int i = 0; i < N; ++i) {
                quants.at[i] |= (bits >> 4 * i & 15) * 0x02040810u & 0x10101010u;
            }
        } else if constexpr (high.bits != 0) {
            const Pack<u32, N> above = words<N, high.at>(high.byte(first) + within);
            UNROLL for (int i = 0; i < N; ++i) {
                const u32 turned =
                    __funnelshift_r(above.at[i], above.at[i], high.shift(first) - low.bits);
                quants.at[i] |= turned & (high.mask() << low.bits) * 0x01010101u;
            }
        }
        return quants;
    }

    /// That of the value `i`.
    DEVICE Scale scale(u32 i) const {
        constexpr Format f = format();
        const float scale = widen_f16(u16(half_word(f.scale_at)));
        const float minimum = f.has_minimum() ? widen_f16(u16(half_word(f.minimum_at))) : 0;
        const u8 *stored = bytes + f.groups_at;
        const u32 group = i / f.group();
        int step = 1, depth = 0;
        if constexpr (f.groups == ONE) {
            return {scale, minimum};
        } else if constexpr (f.groups == NIBBLES) {
            step = stored[group] & 15, depth = stored[group] >> 4;
        } else if constexpr (f.groups == SIX_BITS) {
            constexpr Plane low = low_scale_bits(), high = high_scale_bits();
            step = (stored[low.byte(group)] >> low.shift(group) & 15) +
                   (stored[high.byte(group)] >> high.shift(group) & 3) * 16 - 32;
        } else if constexpr (f.groups == SIX_BIT_PAIRS) {
            // Two groups at a time, so that neighbours share the work.
            const u32 at = f.groups_at + (group & 2), down = group % 2 * 8;
            const u32 steps = half_word(at), depths = half_word(at + 4), both = half_word(at + 8);
            const u32 late_steps = (steps >> 2 & 0x3030) | (both & 0x0f0f);
            const u32 late_depths = (depths >> 2 & 0x3030) | (both >> 4 & 0x0f0f);
            step = (group < 4 ? steps : late_steps) >> down & 63;
            depth = (group < 4 ? depths : late_depths) >> down & 63;
        } else {
            step = i8(stored[group]);
        }
        return {scale * float(step), -(minimum * float(depth))};
    }

    /// The 4 N values from `first`, a multiple of their number.
    template <int N>
    DEVICE void decode(u32 first, float (&values)[4 * N]) const {
        const Pack<u32, N> words = quants<N>(first & ~15u, first & 15);
        const Scale by = scale(first);
        UNROLL for (int i = 0; i < 4 * N; ++i) {
            const float product = by.step * float(i8(words.at[i / 4] >> i % 4 * 8) - format().zero);
            values[i] = format().has_minimum() ? product + by.base : product;
        }
    }
};

/// Calls `body` with the `Block` of `dtype` that lies at `bytes`.
template <class Body>
DEVICE void with_block(int dtype, const void *bytes, Body body) {
#define BLOCK_CASE(DTYPE, ...)                                                                     \
    case DTYPE:                                                                                    \
        return body(Block<DTYPE>{static_cast<const u8 *>(bytes)});
    switch (dtype) { BLOCK_FORMATS(BLOCK_CASE) }
}
