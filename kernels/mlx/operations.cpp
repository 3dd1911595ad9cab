#include "operations.hpp"

#include <mlx/fast.h>
#include <mlx/ops.h>

#include <algorithm>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace tenon_mlx {
namespace {

/// In the order of tenon_dtype, from 1.
constexpr std::array dtypes{mx::bool_,    mx::int8,    mx::int16,  mx::int32,  mx::int64,
                            mx::uint8,    mx::uint16,  mx::uint32, mx::uint64, mx::float16,
                            mx::bfloat16, mx::float32, mx::float64};

/// An operation's arguments. `c[i]` is an input.
struct Arguments {
    const tenon_mlx_call &raw;
    const std::vector<mx::array> &stack;
    mx::Stream stream;

    const mx::array &operator[](size_t i) const {
        if (i >= raw.input_count)
            throw std::invalid_argument("an input is missing");
        return stack.at(raw.inputs[i]);
    }

    std::optional<mx::array> optional(size_t i) const {
        return i < raw.input_count ? std::optional((*this)[i]) : std::nullopt;
    }

    std::vector<mx::array> all() const {
        std::vector<mx::array> inputs;
        inputs.reserve(raw.input_count);
        for (size_t i = 0; i < raw.input_count; ++i)
            inputs.push_back((*this)[i]);
        return inputs;
    }

    int integer(size_t i) const {
        if (i >= raw.integer_count)
            throw std::invalid_argument("an integer is missing");
        return narrow(raw.integers[i]);
    }

    /// The integers are `lists` lists of one length.
    template <typename List = mx::Shape>
    List list(size_t which = 0, size_t lists = 1) const {
        List values;
        const size_t length = raw.integer_count / lists;
        values.reserve(length);
        for (size_t i = 0; i < length; ++i)
            values.push_back(integer(which * length + i));
        return values;
    }

    float real() const { return static_cast<float>(raw.real); }
};

using Array = const mx::array &;
using Stream = mx::StreamOrDevice;

template <mx::array (*function)(Array, Stream)>
mx::array unary(const Arguments &c) {
    return function(c[0], c.stream);
}

template <mx::array (*function)(Array, Array, Stream)>
mx::array binary(const Arguments &c) {
    return function(c[0], c[1], c.stream);
}

/// The axes stay, with size 1.
template <mx::array (*function)(Array, const std::vector<int> &, bool, Stream)>
mx::array reduce(const Arguments &c) {
    return function(c[0], c.list<std::vector<int>>(), true, c.stream);
}

/// The integers are the shape, the strides and the offset.
mx::array as_strided(const Arguments &c) {
    return mx::as_strided(c[0], c.list(0, 2), c.list<mx::Strides>(1, 2),
                          c.integer(c.raw.integer_count - 1), c.stream);
}

/// Turns pair i of each row by 1 / c[1][i] radians.
mx::array rope(const Arguments &c) {
    return mx::fast::rope(c[0], narrow(2 * static_cast<int64_t>(c[1].size())), c.integer(0) != 0,
                          std::nullopt, 1.0F, 1, c[1], c.stream);
}

mx::array attention(const Arguments &c) {
    return mx::fast::scaled_dot_product_attention(c[0], c[1], c[2], c.real(), -1,
                                                  c.integer(0) != 0 ? "causal" : "", c.optional(3),
                                                  std::nullopt, false, c.stream);
}

/// The integers are the group size and the bits.
mx::array quantized_matmul(const Arguments &c) {
    return mx::quantized_matmul(c[0], c[1], c[2], c[3], true, c.integer(0), c.integer(1), "affine",
                                c.stream);
}

struct Operation {
    std::string_view name;
    mx::array (*function)(const Arguments &);
};

using C = const Arguments &;

// clang-format off
constexpr Operation operations[] = {
    {"Abs", unary<mx::abs>},
    {"Ceil", unary<mx::ceil>},
    {"Cos", unary<mx::cos>},
    {"Erf", unary<mx::erf>},
    {"Exp", unary<mx::exp>},
    {"Expm1", unary<mx::expm1>},
    {"Floor", unary<mx::floor>},
    {"Invert", unary<mx::bitwise_invert>},
    {"Log", unary<mx::log>},
    {"Log1p", unary<mx::log1p>},
    {"Negative", unary<mx::negative>},
    {"Not", unary<mx::logical_not>},
    {"Round", unary<mx::round>},
    {"Rsqrt", unary<mx::rsqrt>},
    {"Sigmoid", unary<mx::sigmoid>},
    {"Sin", unary<mx::sin>},
    {"Sqrt", unary<mx::sqrt>},
    {"Tanh", unary<mx::tanh>},

    {"Add", binary<mx::add>},
    {"And", binary<mx::bitwise_and>},
    {"Divide", binary<mx::divide>},
    {"Equal", binary<mx::equal>},
    {"FloorDivide", binary<mx::floor_divide>},
    {"LeftShift", binary<mx::left_shift>},
    {"Less", binary<mx::less>},
    {"LessEqual", binary<mx::less_equal>},
    {"Matmul", binary<mx::matmul>},
    {"Maximum", binary<mx::maximum>},
    {"Minimum", binary<mx::minimum>},
    {"Multiply", binary<mx::multiply>},
    {"NotEqual", binary<mx::not_equal>},
    {"Or", binary<mx::bitwise_or>},
    {"Power", binary<mx::power>},
    {"Remainder", binary<mx::remainder>},
    {"RightShift", binary<mx::right_shift>},
    {"Subtract", binary<mx::subtract>},
    {"Xor", binary<mx::bitwise_xor>},
    {"Where", [](C c) { return mx::where(c[0], c[1], c[2], c.stream); }},

    {"All", reduce<mx::all>},
    {"Any", reduce<mx::any>},
    {"Max", reduce<mx::max>},
    {"Min", reduce<mx::min>},
    {"Prod", reduce<mx::prod>},
    {"Sum", reduce<mx::sum>},
    {"Argmax", [](C c) { return mx::argmax(c[0], c.integer(0), true, c.stream); }},
    {"Argmin", [](C c) { return mx::argmin(c[0], c.integer(0), true, c.stream); }},
    {"Argsort", [](C c) { return mx::argsort(c[0], c.integer(0), c.stream); }},
    {"Cumsum", [](C c) { return mx::cumsum(c[0], c.integer(0), false, c.integer(1) != 0, c.stream); }},

    {"Arange", [](C c) { return mx::arange(0, c.integer(0), 1, c.stream); }},
    {"AsStrided", as_strided},
    {"AsType", [](C c) { return mx::astype(c[0], to_mlx(c.integer(0)), c.stream); }},
    {"Bits", [](C c) { return mx::view(c[0], to_mlx(c.integer(0)), c.stream); }},
    {"Broadcast", [](C c) { return mx::broadcast_to(c[0], c.list(), c.stream); }},
    {"Concatenate", [](C c) { return mx::concatenate(c.all(), c.integer(0), c.stream); }},
    {"Contiguous", [](C c) { return mx::contiguous(c[0], false, c.stream); }},
    {"Flip", [](C c) { return mx::flip(c[0], c.list<std::vector<int>>(), c.stream); }},
    {"Reshape", [](C c) { return mx::reshape(c[0], c.list(), c.stream); }},
    {"Transpose", [](C c) { return mx::transpose(c[0], c.list<std::vector<int>>(), c.stream); }},
    {"Slice", [](C c) { return mx::slice(c[0], c.list(0, 3), c.list(1, 3), c.list(2, 3), c.stream); }},
    {"SliceUpdate", [](C c) {
        return mx::slice_update(c[0], c[1], c.list(0, 3), c.list(1, 3), c.list(2, 3), c.stream); }},

    {"Take", [](C c) { return mx::take(c[0], c[1], c.integer(0), c.stream); }},
    {"TakeAlong", [](C c) { return mx::take_along_axis(c[0], c[1], c.integer(0), c.stream); }},
    {"PutAlong", [](C c) { return mx::put_along_axis(c[0], c[1], c[2], c.integer(0), c.stream); }},
    {"AddAlong", [](C c) { return mx::scatter_add_axis(c[0], c[1], c[2], c.integer(0), c.stream); }},

    {"AddMatmul", [](C c) { return mx::addmm(c[0], c[1], c[2], 1.0F, 1.0F, c.stream); }},
    {"Attention", attention},
    {"LayerNorm", [](C c) {
        return mx::fast::layer_norm(c[0], c.optional(1), c.optional(2), c.real(), c.stream); }},
    {"QuantizedMatmul", quantized_matmul},
    {"RmsNorm", [](C c) { return mx::fast::rms_norm(c[0], c.optional(1), c.real(), c.stream); }},
    {"Rope", rope},
    {"Softmax", [](C c) { return mx::softmax(c[0], c.integer(0), true, c.stream); }},
};
// clang-format on

} // namespace

mx::Dtype to_mlx(int64_t dtype) { return dtypes.at(dtype - 1); }

int32_t to_tenon(mx::Dtype dtype) {
    return narrow(std::find(dtypes.begin(), dtypes.end(), dtype) - dtypes.begin() + 1);
}

int narrow(int64_t value) {
    if (!std::in_range<int>(value))
        throw std::out_of_range(std::to_string(value) + " is past MLX's 32-bit sizes");
    return static_cast<int>(value);
}

int32_t find(const char *name) noexcept {
    for (int32_t i = 0; i < std::ssize(operations); ++i)
        if (operations[i].name == name)
            return i;
    return -1;
}

mx::array apply(const tenon_mlx_call &call, const std::vector<mx::array> &stack,
                mx::Stream stream) {
    if (call.operation < 0 || call.operation >= std::ssize(operations))
        throw std::invalid_argument("there is no such operation");
    return operations[call.operation].function({call, stack, stream});
}

} // namespace tenon_mlx
