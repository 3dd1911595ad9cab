// Host arrays, from which every library takes its inputs and to which it hands its result.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace bench {

/// A row of the table in array.cpp. The other block formats there are known only by name.
enum class Dtype : std::uint8_t { f32, f64, f16, bf16, i32, i64, q4_0, q8_0 };

using Shape = std::vector<std::int64_t>;

std::optional<Dtype> dtype_named(std::string_view name);
/// Ends in NUL.
std::string_view name_of(Dtype dtype);
std::int64_t block_length(Dtype dtype);
bool is_quantized(Dtype dtype);
bool is_16_bit(Dtype dtype);
bool is_integer(Dtype dtype);
std::int64_t element_count(const Shape &shape);
std::size_t byte_count(Dtype dtype, const Shape &shape);

/// Row-major and aligned to a cache line. Copies share their memory.
class Array {
public:
    /// Every bit starts as one, which is NaN, so that an element nobody wrote can't pass a check.
    Array(Dtype dtype, Shape shape);

    /// Uniform in [low, high). Quantized arrays get random codes and scales, and ignore the range.
    static Array random(Dtype dtype, Shape shape, double low, double high, std::uint64_t seed);

    [[nodiscard]] Array clone() const;
    [[nodiscard]] std::vector<double> values() const;

    [[nodiscard]] Dtype dtype() const { return dtype_; }
    [[nodiscard]] const Shape &shape() const { return shape_; }
    [[nodiscard]] std::size_t bytes() const { return byte_count(dtype_, shape_); }
    template <typename T = void>
    [[nodiscard]] T *data() const {
        return static_cast<T *>(memory_.get());
    }

private:
    Dtype dtype_;
    Shape shape_;
    std::shared_ptr<void> memory_;
};

/// A quantized array taken apart: element `i` is `codes[i] * scales[i / block_length]`.
struct Blocks {
    static constexpr std::int64_t block_length = 32;
    std::vector<std::int8_t> codes;
    std::vector<float> scales;
};

bool can_split(Dtype dtype);
Blocks split_blocks(const Array &array);

} // namespace bench
