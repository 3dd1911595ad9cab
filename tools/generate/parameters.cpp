#include "parameters.hpp"

#include "finite.hpp"
#include "shown.hpp"

#include <algorithm>
#include <functional>

namespace generate {
namespace {

using tenon::DType;
using tenon::Tensor;

/// A tensor of the file.
struct Stored {
    std::string name;
    Tensor values;
};

Tensor convert(const Stored &stored, std::optional<DType> dtype) {
    const DType from = stored.values.dtype();
    const DType to = dtype.value_or(from == DType::f64 ? DType::f32 : from);
    try {
        return from == to ? stored.values : stored.values.astype(to);
    } catch (const tenon::Error &error) {
        throw std::runtime_error(stored.name + ": " + error.what());
    }
}

/// Says why `row` of `parts`, one above the other, is not finite when it is held as `dtype`.
std::runtime_error non_finite(const std::vector<Stored> &parts, int64_t row, DType dtype) {
    auto part = parts.begin();
    for (; row >= part->values.size(0); ++part)
        row -= part->values.size(0);
    const Tensor stored = part->values[row].to(tenon::Backend()).astype(DType::f64);
    const bool is_damaged = first_non_finite(stored * 0).has_value();
    return std::runtime_error("row " + std::to_string(row) + " of " + part->name + " holds " +
                              (is_damaged ? "a NaN or an infinity"
                                          : std::string("a value too large for ") + name(dtype) +
                                                "; choose another --dtype"));
}

Tensor load_vector(const Stored &stored) {
    Tensor vector = convert(stored, DType::f32);
    if (const auto row = first_non_finite(vector))
        throw non_finite({stored}, *row, DType::f32);
    return vector;
}

Stored joined(const std::vector<Stored> &parts) {
    std::string names;
    std::vector<Tensor> all;
    for (const Stored &part : parts) {
        names += (names.empty() ? "" : " with ") + part.name;
        all.push_back(part.values);
    }
    return {names, concat(all)};
}

/// `parts`, one above the other, ready for `linear`.
Tensor load_matrix(const std::vector<Stored> &parts, std::optional<DType> dtype) {
    Tensor matrix = convert(parts.size() == 1 ? parts[0] : joined(parts), dtype);
    // Held only in its packed form, a quantized matrix takes memory once.
    if (tenon::block_size(matrix.dtype()).elements > 1)
        matrix = matrix.pack();
    // A backend may repack a matrix when it first multiplies by it, and a mapped one has yet to be
    // read. Doing that now keeps it out of the time that the prompt is measured to take. It also
    // checks every weight, since zero times a NaN or an infinity is NaN.
    const Tensor zeros = tenon::zeros({1, matrix.size(1)}, DType::f32, matrix.backend());
    if (const auto row = first_non_finite(linear(zeros, matrix)))
        throw non_finite(parts, *row, matrix.dtype());
    return matrix;
}

void check_blocks(const Config &config, DType dtype) {
    const auto block = static_cast<int64_t>(tenon::block_size(dtype).elements);
    for (const int64_t width : {config.width, config.mlp_width, config.heads * config.head_dim})
        if (width % block != 0)
            throw std::runtime_error("this model has rows of " + std::to_string(width) +
                                     " weights, and " + tenon::name(dtype) +
                                     " needs a multiple of " + std::to_string(block) +
                                     "; use --dtype f16, bf16 or f32");
}

/// What a format calls each tensor, less ".weight" or ".bias".
struct Names {
    std::string embedding, head, final_norm, layer;
    std::string attention_norm, query, key, value, output, mlp_norm, gate, up, down;
};

Names names_in(const Weights &weights) {
    if (weights.is_gguf())
        return {"token_embd", "output", "output_norm", "blk.",        "attn_norm",
                "attn_q",     "attn_k", "attn_v",      "attn_output", "ffn_norm",
                "ffn_gate",   "ffn_up", "ffn_down"};
    return {"model.embed_tokens", "lm_head",
            "model.norm",         "model.layers.",
            "input_layernorm",    "self_attn.q_proj",
            "self_attn.k_proj",   "self_attn.v_proj",
            "self_attn.o_proj",   "post_attention_layernorm",
            "mlp.gate_proj",      "mlp.up_proj",
            "mlp.down_proj"};
}

/// `biases` has one for each matrix, or an empty tensor where there is none.
Linear::Stack stack(const std::vector<Stored> &matrices, std::vector<Tensor> biases,
                    std::optional<DType> dtype) {
    Linear::Stack result{load_matrix(matrices, dtype), {}};
    if (std::none_of(biases.begin(), biases.end(), std::mem_fn(&Tensor::has_value)))
        return result;
    for (size_t i = 0; i < biases.size(); ++i)
        if (!biases[i].has_value())
            biases[i] =
                tenon::zeros({matrices[i].values.size(0)}, DType::f32, result.weight.backend());
    result.bias = concat(biases);
    return result;
}

Stored take(Weights &weights, const std::string &name, const tenon::Shape &shape) {
    return {name, weights.take(name, shape)};
}

Layer load_layer(const Config &config, Weights &weights, std::optional<DType> dtype,
                 int64_t index) {
    const Names names = names_in(weights);
    const std::string prefix = names.layer + std::to_string(index) + '.';
    const auto norm = [&](const std::string &name) {
        return load_vector(take(weights, prefix + name + ".weight", {config.width}));
    };
    using Parts = std::vector<std::pair<std::string, int64_t>>;
    const auto project = [&](const Parts &parts, int64_t columns, bool has_bias) {
        Linear all;
        std::vector<Stored> matrices;
        std::vector<Tensor> biases;
        for (const auto &[name, rows] : parts) {
            Stored matrix = take(weights, prefix + name + ".weight", {rows, columns});
            if (!dtype && !matrices.empty() && matrices[0].values.dtype() != matrix.values.dtype())
                all.stacks.push_back(
                    stack(std::exchange(matrices, {}), std::exchange(biases, {}), dtype));
            matrices.push_back(std::move(matrix));
            // GGUF's metadata says nothing of biases.
            const std::string bias = prefix + name + ".bias";
            const bool biased = weights.is_gguf() ? weights.has(bias) : has_bias;
            biases.push_back(biased ? load_vector(take(weights, bias, {rows})) : Tensor());
            all.rows += rows;
        }
        all.stacks.push_back(stack(matrices, biases, dtype));
        return all;
    };

    const int64_t queries = config.heads * config.head_dim;
    const int64_t keys = config.kv_heads * config.head_dim;
    Layer layer;
    layer.attention_norm = norm(names.attention_norm);
    layer.query_key_value =
        project({{names.query, queries}, {names.key, keys}, {names.value, keys}}, config.width,
                config.attention_bias);
    layer.output = project({{names.output, config.width}}, queries, config.attention_bias);
    layer.mlp_norm = norm(names.mlp_norm);
    layer.gate_up = project({{names.gate, config.mlp_width}, {names.up, config.mlp_width}},
                            config.width, config.mlp_bias);
    layer.down = project({{names.down, config.width}}, config.mlp_width, config.mlp_bias);
    return layer;
}

} // namespace

Tensor Linear::operator()(const Tensor &x) const {
    if (stacks.size() == 1)
        return linear(x, stacks[0].weight, stacks[0].bias);
    const Tensor wide = x.dtype() == DType::f32 ? x : x.astype(DType::f32);
    Tensor result = tenon::zeros({x.size(0), rows}, DType::f32, x.backend());
    int64_t start = 0;
    for (const Stack &part : stacks) {
        const int64_t stop = start + part.weight.size(0);
        linear(wide, part.weight, part.bias, into(result.slice(1, {start, stop})));
        start = stop;
    }
    return result;
}

Parameters load_parameters(const Config &config, Weights weights, std::optional<DType> dtype) {
    if (!dtype && !weights.is_gguf())
        dtype = DType::f32;
    if (dtype)
        check_blocks(config, *dtype);
    weights.prepare_for(dtype);
    const auto table = [&](const std::string &name) {
        return take(weights, name, {config.vocabulary, config.width});
    };
    // On SmolLM2, four bits here too about doubled the KL divergence of q4_0 from f32.
    const std::optional<DType> table_dtype = dtype == DType::q4_0 ? DType::q8_0 : dtype;
    const Names names = names_in(weights);
    const std::string embedding = names.embedding + ".weight", head = names.head + ".weight";
    // A tied matrix may be saved under either name. Where both are stored, each is used, whatever
    // config.json says: tuning often unties them and leaves that file as it was.
    const bool has_head = weights.has(head);
    const bool tied = weights.is_gguf()
                          ? !has_head
                          : config.tied_embeddings && !(has_head && weights.has(embedding));

    Parameters parameters;
    if (tied) {
        parameters.head = load_matrix({table(has_head ? head : embedding)}, table_dtype);
        parameters.embedding = parameters.head;
    } else {
        parameters.embedding = convert(table(embedding), table_dtype);
        parameters.head = load_matrix({table(head)}, table_dtype);
    }
    parameters.embedding_name = tied && has_head ? head : embedding;
    parameters.final_norm =
        load_vector(take(weights, names.final_norm + ".weight", {config.width}));
    for (int64_t index = 0; index < config.layers; ++index)
        parameters.layers.push_back(load_layer(config, weights, dtype, index));

    // Ignoring a learned tensor would give wrong text with no warning. Files may also hold RoPE's
    // frequencies, which are not learned.
    for (const std::string &name : weights.remaining())
        if (weights.is_gguf() ? name != rope_divisors
                              : name.find(".rotary_emb.") == std::string::npos)
            throw std::runtime_error("the weights hold " + shown(name) + ", for which " +
                                     weights.description() + " has no place");
    return parameters;
}

} // namespace generate
