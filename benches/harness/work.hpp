// One row's work, and the short text that names it, such as "matmul f32 64x64x64 nt".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "harness/array.hpp"

namespace bench {

enum class Op : std::uint8_t {
    matmul,
    linear,
    attention,
    softmax,
    rms_norm,
    layer_norm,
    add,
    mul,
    exp,
    gelu,
    silu,
    tanh,
    cast,
    sum,
    max,
    argmax,
    transpose,
};

enum class Broadcast : std::uint8_t { none, row, column };

struct Work {
    std::string name; ///< the text without its sizes
    std::string sizes_text;
    Op op = Op::matmul;
    Dtype dtype = Dtype::f32;
    Dtype other_dtype = Dtype::f32; ///< linear's activations, attention's queries, a cast's result
    Shape sizes;
    bool transpose_a = false; ///< the operand is stored transposed, and passed as a view
    bool transpose_b = false;
    bool from_memory = false;
    bool causal = false;
    bool allocate = false;
    Broadcast broadcast = Broadcast::none;
    std::optional<int> axis; ///< of a reduction; none means both
    std::int64_t kv_heads = 0;
};

/// A batch of [m, k] times [k, n].
struct Product {
    std::int64_t batch, m, k, n;
};

extern const std::string_view work_grammar;

/// Throws std::invalid_argument, with the reason, for text outside `work_grammar`.
Work parse_work(const std::string &text);

/// For matmul and linear.
Product product_of(const Work &work);

} // namespace bench
