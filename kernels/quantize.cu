// Any dense dtype to blocks, by the steps of docs/semantics.md. A thread takes 16 values, and the
// threads of a block put its bytes together in shared memory. A value that is too large for its
// block raises a fault.

#include "blocks.cuh"
#include "fault.cuh"
#include "walk.cuh"

constexpr int THREADS = 128, WIDTH = 16;
/// Room for a thread's share of a block: Q8_0 has the most, 17 bytes.
constexpr int SHARE = 5;

struct Args {
    char *blocks;
    const char *dense;
    /// The bytes from one dense value to the next.
    i64 step;
    i32 blocks_dtype, dense_dtype;
    /// Over the blocks, with their offsets and those of their first dense values.
    Walk<2> walk;
    /// Null if every value is known to fit.
    Fault *fault;
    /// A launch that doesn't write sets it if a value doesn't fit, and then the next doesn't
    /// either. Null if there is one launch.
    u32 *verdict;
    i64 writes;
};

/// The first least of some values, the first greatest, and the first of the largest magnitude. The
/// last is NaN if any value is.
struct Extremes {
    float low, high, peak;

    DEVICE void meet(Extremes later) {
        low = least(low, later.low);
        high = most(high, later.high);
        peak = fabsf(later.peak) > fabsf(peak) || later.peak != later.peak ? later.peak : peak;
    }

    /// How far the values reach above 0, and below it.
    DEVICE float up() const { return high > 0 ? high : 0; }
    DEVICE float down() const { return low < 0 ? -low : 0; }
};

DEVICE float inverse(float a) { return a == 0 ? 0 : 1 / a; }
DEVICE bool is_finite(float a) { return fabsf(a) < infinity(); }
DEVICE float finite_or_zero(float a) { return is_finite(a) ? a : 0; }
DEVICE int level(float a, int top) { return int(least(most(finite_or_zero(a), 0.0f), float(top))); }
DEVICE float as_half(float a) { return widen_f16(narrow_f16(a)); }

/// A finite value stays finite, so that it counts as too large and not as an infinity.
template <class T>
DEVICE float as_float(T value) {
    const float near = convert<float>(value);
    if constexpr (is_same<T, double>) {
        if (!is_finite(near) && value - value == 0)
            return bit_cast<float>(bit_cast<u32>(near) - 1);
    }
    return near;
}

/// Which of a block's numbers is too large for an f16.
enum Excess { NOTHING, SCALE, MINIMUM };

/// Reports the least value for a minimum, and that of the largest magnitude for a scale.
DEVICE void report(const Args &a, const char *from, u32 length, Excess excess) {
    const auto weight = [&](double value) {
        return excess == MINIMUM || value < 0 ? -value : value;
    };
    double worst = 0;
    NO_UNROLL for (u32 i = 0; i < length; ++i) {
        const double value = load<double>(from + i * a.step, a.dense_dtype);
        worst = i == 0 || weight(value) >= weight(worst) ? value : worst;
    }
    raise_fault(a.fault, LARGE_VALUE, bit_cast<u64>(worst), u64(a.blocks_dtype));
}

/// What one thread knows of its block.
struct Numbers {
    float scale, minimum;
    /// The small integers of its group.
    int step, depth;
    Scale group;
};

/// `parts` has the extremes of each 16 values of the block, of which `part` is this thread's.
template <int DTYPE>
DEVICE Numbers choose(const Extremes *parts, u32 part) {
    constexpr Format f = format_of(DTYPE);
    constexpr float top = (1 << (f.low.bits + f.high.bits)) - 1;
    constexpr int largest = f.groups == NIBBLES    ? 15
                            : f.groups == SIX_BITS ? 31
                            : f.groups == BYTES    ? 127
                                                   : 63;
    const auto of_group = [&](u32 group) {
        Extremes extremes = parts[group * (f.group() / WIDTH)];
        if (f.group() > WIDTH)
            extremes.meet(parts[2 * group + 1]);
        return extremes;
    };
    const Extremes own = of_group(part * WIDTH / f.group());

    if constexpr (f.groups == ONE) {
        const float minimum = f.has_minimum() ? own.low : 0;
        const float scale = f.has_minimum() ? (own.high - own.low) / top
                            : f.zero == 0   ? fabsf(own.peak) / 127
                                            : own.peak / -float(f.zero);
        return {scale, minimum, 0, 0, {scale, minimum}};
    } else if constexpr (f.has_minimum()) {
        float range = 0, down = 0;
        NO_UNROLL for (u32 group = 0; group < f.length / f.group(); ++group) {
            const Extremes other = of_group(group);
            range = most(range, other.up() + other.down()), down = most(down, other.down());
        }
        const float scale = as_half(range / top / largest), minimum = as_half(down / largest);
        const int step = level((own.up() + own.down()) / top * inverse(scale) + 0.5f, largest);
        const int depth = level(own.down() * inverse(minimum) + 0.5f, largest);
        return {scale, minimum, step, depth, {scale * float(step), -minimum * float(depth)}};
    } else {
        float peak = own.peak / -float(f.zero), first = parts[0].peak / -float(f.zero);
        NO_UNROLL for (u32 group = 1; group < f.length / WIDTH; ++group) {
            const float other = parts[group].peak / -float(f.zero);
            first = fabsf(other) > fabsf(first) ? other : first;
        }
        const float scale = as_half(first / -float(largest + 1));
        const int step =
            level(peak * inverse(scale) + (largest + 1.5f), 2 * largest + 1) - (largest + 1);
        return {scale, 0, step, 0, {scale * float(step), 0}};
    }
}

/// A block's bytes, which start as zeros.
struct Image {
    u32 *words;

    /// The bits must not cross into the next word.
    DEVICE void put(u32 at, u32 bits) const { atomicOr(words + at / 4, bits << at % 4 * 8); }
    DEVICE void put(Plane plane, u32 from, u32 i, u32 number) const {
        put(from + plane.byte(i), (number & plane.mask()) << plane.shift(i));
    }
};

template <int DTYPE>
DEVICE void put_group(Image image, u32 group, u32 step, u32 depth) {
    constexpr Format f = format_of(DTYPE);
    const u32 at = f.groups_at + group;
    if constexpr (f.groups == NIBBLES) {
        image.put(at, step | depth << 4);
    } else if constexpr (f.groups == SIX_BITS) {
        image.put(low_scale_bits(), f.groups_at, group, step + 32);
        image.put(high_scale_bits(), f.groups_at, group, (step + 32) >> 4);
    } else if constexpr (f.groups == BYTES) {
        image.put(at, step & 255);
    } else if (f.groups == SIX_BIT_PAIRS && group < 4) {
        image.put(at, step), image.put(at + 4, depth);
    } else if (f.groups == SIX_BIT_PAIRS) {
        image.put(at - 4, step >> 4 << 6), image.put(at, depth >> 4 << 6);
        image.put(at + 4, (step & 15) | (depth & 15) << 4);
    }
}

template <int DTYPE>
DEVICE Excess encode(Block<DTYPE>, const float (&values)[WIDTH], const Extremes *parts, u32 part,
                     Image image) {
    constexpr Format f = format_of(DTYPE);
    static_assert(f.bytes * WIDTH <= 4 * SHARE * f.length, "a block must fit its image");
    bool are_finite = true;
    NO_UNROLL for (u32 i = 0; i < f.length / WIDTH; ++i) are_finite &= is_finite(parts[i].peak);
    // A block with a NaN or an infinity has a NaN for its scale, and 0 for its other numbers.
    const Numbers numbers = are_finite ? choose<DTYPE>(parts, part) : Numbers{};
    if (part == 0) {
        image.put(f.scale_at, are_finite ? narrow_f16(numbers.scale) : 0x7e00);
        if (f.has_minimum())
            image.put(f.minimum_at, narrow_f16(numbers.minimum));
    }
    put_group<DTYPE>(image, part * WIDTH / f.group(), u32(numbers.step), u32(numbers.depth));

    const float factor = inverse(numbers.group.step);
    UNROLL for (u32 i = 0; i < WIDTH; ++i) {
        const float scaled = are_finite ? (values[i] - numbers.group.base) * factor : 0;
        const int top = (1 << (f.low.bits + f.high.bits)) - 1;
        const u32 quant = f.low.bits == 8 ? u32(saturated<i8>(roundf(finite_or_zero(scaled))))
                                          : u32(level(scaled + (float(f.zero) + 0.5f), top));
        image.put(f.low, 0, part * WIDTH + i, quant);
        if constexpr (f.high.bits != 0)
            image.put(f.high, 0, part * WIDTH + i, quant >> f.low.bits);
    }
    return !is_finite(as_half(numbers.minimum)) ? MINIMUM
           : !is_finite(as_half(numbers.scale)) ? SCALE
                                                : NOTHING;
}

KERNEL(THREADS) {
    __shared__ Extremes extremes[THREADS];
    __shared__ u32 images[THREADS * SHARE];
    if (a.writes && a.verdict != nullptr && *a.verdict != 0)
        return;
    const Format format = format_of(a.blocks_dtype);
    const u32 shift = format.length == 32 ? 1 : 4, parts = 1 << shift;
    const u32 part = threadIdx.x & (parts - 1), leader = threadIdx.x - part;
    const i64 count = a.walk.count << shift;
    NO_UNROLL for (i64 first = i64(blockIdx.x) * THREADS; first < count; first += thread_count()) {
        const bool is_inside = first + threadIdx.x < count;
        i64 at[2] = {};
        float values[WIDTH] = {};
        if (is_inside) {
            a.walk.locate((first + threadIdx.x) >> shift, at);
            const char *from = a.dense + at[1] + part * WIDTH * a.step;
            with_stored(a.dense_dtype, [&](auto type) {
                UNROLL for (int i = 0; i < WIDTH; ++i) {
                    values[i] =
                        as_float(*reinterpret_cast<const decltype(type) *>(from + i * a.step));
                }
            });
        }
        Extremes own = {values[0], values[0], values[0]};
        UNROLL for (int i = 1; i < WIDTH; ++i) own.meet({values[i], values[i], values[i]});
        extremes[threadIdx.x] = own;
        UNROLL for (int i = 0; i < SHARE; ++i) images[i * THREADS + threadIdx.x] = 0;
        __syncthreads();

        const Image image = {images + leader * SHARE};
        Excess excess = NOTHING;
        if (is_inside) {
            with_block(a.blocks_dtype, nullptr, [&](auto block) {
                excess = encode(block, values, extremes + leader, part, image);
            });
        }
        if (excess != NOTHING && part == 0 && a.fault != nullptr &&
            (a.verdict == nullptr || atomicExch(a.verdict, 1u) == 0))
            report(a, a.dense + at[1], format.length, excess);
        const bool writes = __syncthreads_or(excess != NOTHING) == 0 && a.writes && is_inside;

        for (u32 i = part; writes && i < format.bytes / 2; i += parts)
            reinterpret_cast<u16 *>(a.blocks + at[0])[i] = u16(image.words[i / 2] >> i % 2 * 16);
        __syncthreads();
    }
}
