#include "harness/work.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <sstream>
#include <stdexcept>

namespace bench {

const std::string_view work_grammar =
    R"(  matmul DTYPE [BATCHx]MxKxN [nt|tn|tt]    t: that operand is a transposed view
  linear DTYPE ROWSxINxOUT [f32] [memory]  f32: the activations, for 16-bit weights
                                           memory: the weights are out of cache
  attention DTYPE HEADSxQUERIESxKEYSxDIM [causal] [kv=HEADS]   DTYPE: of the keys and values
  softmax|rms_norm|layer_norm DTYPE ROWSxCOLUMNS
  add|mul DTYPE ROWSxCOLUMNS [row|column|nt] [allocate]        row, column: what is broadcast
  exp|gelu|silu|tanh|transpose DTYPE ROWSxCOLUMNS
  cast DTYPE ROWSxCOLUMNS DTYPE
  sum|max|argmax DTYPE ROWSxCOLUMNS [axis=0|axis=1]            argmax needs an axis
  DTYPE is f32, f64, f16, bf16, i32 or i64; for linear also a quantized one, such as q4_k
)";

namespace {

// In the order of Op.
constexpr std::array<std::string_view, 17> op_names{
    "matmul", "linear", "attention", "softmax", "rms_norm", "layer_norm",
    "add",    "mul",    "exp",       "gelu",    "silu",     "tanh",
    "cast",   "sum",    "max",       "argmax",  "transpose"};

bool needs_floats(Op op) {
    return op == Op::attention || op == Op::softmax || op == Op::rms_norm || op == Op::layer_norm ||
           op == Op::exp || op == Op::gelu || op == Op::silu || op == Op::tanh;
}

void require(bool condition, const std::string &complaint) {
    if (!condition) {
        throw std::invalid_argument(complaint);
    }
}

std::int64_t parse_size(const std::string &text) {
    std::int32_t size = 0; // OpenBLAS takes no more
    const char *end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data(), end, size);
    require(parsed.ptr == end && size > 0, "'" + text + "' is not a positive size");
    return size;
}

Shape parse_sizes(const std::string &text, Op op) {
    Shape sizes;
    std::istringstream parts(text);
    double volume = 1;
    for (std::string part; std::getline(parts, part, 'x');) {
        sizes.push_back(parse_size(part));
        volume *= static_cast<double>(sizes.back());
    }
    require(volume < 0x1p50, "the sizes are too large");
    const bool is_product = op == Op::matmul || op == Op::linear;
    const bool takes_four = op == Op::matmul || op == Op::attention;
    require((sizes.size() == 2 && !is_product && !takes_four) ||
                (sizes.size() == 3 && is_product) || (sizes.size() == 4 && takes_four),
            "the number of sizes is wrong");
    return sizes;
}

// Returns whether the word is one that the op takes.
bool apply_modifier(Work &work, const std::string &word) {
    const bool is_binary = work.op == Op::add || work.op == Op::mul;
    if (word == "nt" || word == "tn" || word == "tt") {
        work.transpose_a = word.front() == 't';
        work.transpose_b = word.back() == 't';
        return work.op == Op::matmul || (is_binary && word == "nt");
    }
    if (word == "row" || word == "column") {
        work.broadcast = word == "row" ? Broadcast::row : Broadcast::column;
        return is_binary;
    }
    if (word == "allocate") {
        work.allocate = true;
        return is_binary;
    }
    if (word == "memory") {
        work.from_memory = true;
        return work.op == Op::linear;
    }
    if (word == "causal") {
        work.causal = true;
        return work.op == Op::attention;
    }
    if (word.rfind("kv=", 0) == 0) {
        work.kv_heads = parse_size(word.substr(3));
        return work.op == Op::attention && work.sizes[0] % work.kv_heads == 0;
    }
    if (word == "axis=0" || word == "axis=1") {
        work.axis = word.back() - '0';
        return work.op == Op::sum || work.op == Op::max || work.op == Op::argmax;
    }
    const std::optional<Dtype> dtype = dtype_named(word);
    work.other_dtype = dtype.value_or(work.other_dtype);
    return dtype && !is_quantized(*dtype) &&
           (work.op == Op::cast ||
            (work.op == Op::linear && dtype == Dtype::f32 && is_16_bit(work.dtype)));
}

Work parse_words(std::istringstream words) {
    Work work;
    std::string op;
    std::string dtype;
    words >> op >> dtype >> work.sizes_text;
    const auto *known_op = std::find(op_names.begin(), op_names.end(), op);
    require(known_op != op_names.end(), "'" + op + "' is not an op");
    work.op = static_cast<Op>(known_op - op_names.begin());
    const std::optional<Dtype> known_dtype = dtype_named(dtype);
    require(known_dtype.has_value(), "'" + dtype + "' is not a dtype");
    work.dtype = known_dtype.value_or(Dtype::f32);
    work.sizes = parse_sizes(work.sizes_text, work.op);
    work.name = op + " " + dtype;
    const bool is_cache = work.op == Op::attention && is_16_bit(work.dtype);
    work.other_dtype = is_quantized(work.dtype) || is_cache ? Dtype::f32 : work.dtype;
    work.kv_heads = work.sizes[0];
    for (std::string word; words >> word;) {
        require(apply_modifier(work, word), "'" + word + "' doesn't fit here");
        work.name += " " + word;
    }
    require(!is_quantized(work.dtype) ||
                (work.op == Op::linear && work.sizes[1] % block_length(work.dtype) == 0),
            "quantized dtypes are for linear, with IN a whole number of blocks");
    require(!is_integer(work.dtype) || !needs_floats(work.op), op + " needs a float dtype");
    require(work.op != Op::argmax || work.axis.has_value(), "argmax needs an axis");
    require(work.op != Op::cast || work.other_dtype != work.dtype, "a cast needs another dtype");
    require(!work.causal || work.sizes[1] <= work.sizes[2], "causal needs a key for every query");
    require(!work.transpose_b || work.broadcast == Broadcast::none, "nt excludes row and column");
    return work;
}

} // namespace

Work parse_work(const std::string &text) {
    try {
        return parse_words(std::istringstream(text));
    } catch (const std::invalid_argument &error) {
        throw std::invalid_argument("in '" + text + "', " + error.what());
    }
}

Product product_of(const Work &work) {
    const auto from_end = work.sizes.rbegin();
    return {work.sizes.size() == 4 ? work.sizes[0] : 1, from_end[2], from_end[1], from_end[0]};
}

} // namespace bench
