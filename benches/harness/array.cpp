#include "harness/array.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <iterator>
#include <limits>
#include <new>
#include <numeric>
#include <random>
#include <stdexcept>
#include <utility>

namespace bench {
namespace {

struct Format {
    std::string_view name;
    std::size_t block_elements;
    std::size_t block_bytes;
    /// Where a block's f16 scale is.
    std::size_t scale_at = 0;
    /// For the f16 that follows the scale, if any: the multiple of the scale that centres the
    /// values.
    double minimum = 0;
};

// The first are in the order of Dtype.
constexpr std::array<Format, 16> formats{{{"f32", 1, 4},
                                          {"f64", 1, 8},
                                          {"f16", 1, 2},
                                          {"bf16", 1, 2},
                                          {"i32", 1, 4},
                                          {"i64", 1, 8},
                                          {"q4_0", 32, 18},
                                          {"q8_0", 32, 34},
                                          {"q4_1", 32, 20, 0, -7.5},
                                          {"q5_0", 32, 22, 0, 0},
                                          {"q5_1", 32, 24, 0, -15.5},
                                          {"q2_k", 256, 84, 80, 1.5},
                                          {"q3_k", 256, 110, 108, 0},
                                          {"q4_k", 256, 144, 0, 7.5},
                                          {"q5_k", 256, 176, 0, 15.5},
                                          {"q6_k", 256, 210, 208, 0}}};

constexpr std::align_val_t cache_line{64};

const Format &format_of(Dtype dtype) { return formats.at(static_cast<std::size_t>(dtype)); }

template <typename To, typename From>
To same_bits(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to{};
    std::memcpy(&to, &from, sizeof to);
    return to;
}

// The two encoders truncate: they only make random inputs, for which any nearby value will do.
std::uint16_t to_bf16(double value) {
    return static_cast<std::uint16_t>(same_bits<std::uint32_t>(static_cast<float>(value)) >> 16U);
}

std::uint16_t to_f16(double value) {
    // The factor is the gap between the two exponent biases.
    const auto bits = same_bits<std::uint32_t>(static_cast<float>(value * 0x1p-112));
    return static_cast<std::uint16_t>(((bits >> 16U) & 0x8000U) | ((bits >> 13U) & 0x7fffU));
}

double from_bf16(std::uint32_t bits) { return same_bits<float>(bits << 16U); }

double from_f16(std::uint32_t bits) {
    if ((bits & 0x7c00U) == 0x7c00U) {
        return std::numeric_limits<double>::quiet_NaN(); // no case has an infinite result
    }
    const double scaled = same_bits<float>(((bits & 0x8000U) << 16U) | ((bits & 0x7fffU) << 13U));
    return scaled * 0x1p112;
}

template <typename T, typename Draw>
void fill(const Array &array, Draw draw) {
    std::generate_n(array.data<T>(), element_count(array.shape()),
                    [&] { return static_cast<T>(draw()); });
}

void fill_blocks(const Array &array, std::mt19937_64 &engine) {
    auto *bytes = array.data<std::uint8_t>();
    const std::size_t size = array.bytes();
    // Quantizers never emit the Q8_0 code -128 (0x80), and ggml's kernels count on that.
    const bool symmetric = array.dtype() == Dtype::q8_0;
    std::generate_n(bytes, size, [&] {
        const auto code = static_cast<std::uint8_t>(engine());
        return symmetric && code == 0x80 ? std::uint8_t{0} : code;
    });
    std::uniform_real_distribution<double> scales(-0.01, 0.01);
    const Format &format = format_of(array.dtype());
    for (std::size_t at = format.scale_at; at < size; at += format.block_bytes) {
        const double scale = scales(engine);
        const std::array halves{to_f16(scale), to_f16(scale * format.minimum)};
        std::memcpy(bytes + at, halves.data(), format.minimum == 0 ? 2 : 4);
    }
}

template <typename T, typename Decode>
std::vector<double> decoded(const Array &array, Decode decode) {
    std::vector<double> values(static_cast<std::size_t>(element_count(array.shape())));
    std::transform(array.data<T>(), array.data<T>() + values.size(), values.begin(), decode);
    return values;
}

} // namespace

std::optional<Dtype> dtype_named(std::string_view name) {
    for (std::size_t i = 0; i < formats.size(); ++i) {
        if (formats.at(i).name == name) {
            return static_cast<Dtype>(i);
        }
    }
    return std::nullopt;
}

std::string_view name_of(Dtype dtype) { return format_of(dtype).name; }

std::int64_t block_length(Dtype dtype) {
    return static_cast<std::int64_t>(format_of(dtype).block_elements);
}

bool is_quantized(Dtype dtype) { return block_length(dtype) > 1; }

bool is_16_bit(Dtype dtype) { return dtype == Dtype::f16 || dtype == Dtype::bf16; }

bool is_integer(Dtype dtype) { return dtype == Dtype::i32 || dtype == Dtype::i64; }

std::int64_t element_count(const Shape &shape) {
    return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>());
}

std::size_t byte_count(Dtype dtype, const Shape &shape) {
    const Format &format = format_of(dtype);
    return static_cast<std::size_t>(element_count(shape)) / format.block_elements *
           format.block_bytes;
}

Array::Array(Dtype dtype, Shape shape)
    : dtype_(dtype), shape_(std::move(shape)),
      memory_(::operator new(bytes(), cache_line),
              [](void *memory) { ::operator delete(memory, cache_line); }) {
    std::memset(data(), 0xff, bytes());
}

Array Array::random(Dtype dtype, Shape shape, double low, double high, std::uint64_t seed) {
    Array array(dtype, std::move(shape));
    std::mt19937_64 engine(seed);
    const auto draw = [&] {
        const auto top_bits = static_cast<std::int64_t>(engine() >> 11U);
        return low + (high - low) * static_cast<double>(top_bits) * 0x1p-53;
    };
    switch (dtype) {
    case Dtype::f32:
        fill<float>(array, draw);
        break;
    case Dtype::f64:
        fill<double>(array, draw);
        break;
    case Dtype::f16:
        fill<std::uint16_t>(array, [&] { return to_f16(draw()); });
        break;
    case Dtype::bf16:
        fill<std::uint16_t>(array, [&] { return to_bf16(draw()); });
        break;
    case Dtype::i32:
        fill<std::int32_t>(array, draw);
        break;
    case Dtype::i64:
        fill<std::int64_t>(array, draw);
        break;
    default:
        fill_blocks(array, engine);
        break;
    }
    return array;
}

Array Array::clone() const {
    Array copy(dtype_, shape_);
    std::memcpy(copy.data(), data(), bytes());
    return copy;
}

std::vector<double> Array::values() const {
    const auto widen = [](auto value) { return static_cast<double>(value); };
    switch (dtype_) {
    case Dtype::f32:
        return decoded<float>(*this, widen);
    case Dtype::f64:
        return decoded<double>(*this, widen);
    case Dtype::f16:
        return decoded<std::uint16_t>(*this, from_f16);
    case Dtype::bf16:
        return decoded<std::uint16_t>(*this, from_bf16);
    case Dtype::i32:
        return decoded<std::int32_t>(*this, widen);
    case Dtype::i64:
        return decoded<std::int64_t>(*this, widen);
    default:
        throw std::logic_error("no case has a quantized result");
    }
}

bool can_split(Dtype dtype) { return dtype == Dtype::q4_0 || dtype == Dtype::q8_0; }

Blocks split_blocks(const Array &array) {
    const std::size_t block_bytes = format_of(array.dtype()).block_bytes;
    Blocks blocks;
    for (std::size_t at = 0; at < array.bytes(); at += block_bytes) {
        const std::uint8_t *block = array.data<std::uint8_t>() + at;
        std::uint16_t scale = 0;
        std::memcpy(&scale, block, sizeof scale);
        blocks.scales.push_back(static_cast<float>(from_f16(scale)));
        const auto append = [&](auto decode) {
            std::transform(block + sizeof scale, block + block_bytes,
                           std::back_inserter(blocks.codes), decode);
        };
        if (array.dtype() == Dtype::q8_0) {
            append(same_bits<std::int8_t, std::uint8_t>);
        } else {
            append([](std::uint8_t pair) { return static_cast<std::int8_t>(pair % 16 - 8); });
            append([](std::uint8_t pair) { return static_cast<std::int8_t>(pair / 16 - 8); });
        }
    }
    return blocks;
}

} // namespace bench
