#include "parameters.hpp"

#include "shown.hpp"

#include <algorithm>
#include <functional>

namespace generate {
namespace {

using tenon::DType;
using tenon::Tensor;

/// A stored tensor is a mapping of its own, so its pages are given back once it is converted.
Tensor convert(const Tensor &stored, std::optional<DType> dtype) {
    if (!dtype)
        return stored.dtype() == DType::f64 ? stored.astype(DType::f32) : stored;
    return stored.dtype() == *dtype ? stored : stored.astype(*dtype);
}

/// A backend may repack a matrix when it first multiplies by it, and a mapped one has yet to be
/// read. Doing that now keeps it out of the time that the prompt is measured to take.
Tensor prepared(Tensor matrix) {
    // Held only in its packed form, a quantized matrix takes memory once.
    if (tenon::block_size(matrix.dtype()).elements > 1)
        matrix = matrix.pack();
    linear(tenon::zeros({1, matrix.size(1)}, DType::f32, matrix.backend()), matrix);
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
Linear::Stack stack(const std::vector<Tensor> &matrices, std::vector<Tensor> biases,
                    std::optional<DType> dtype) {
    const Tensor stacked = matrices.size() == 1 ? matrices[0] : concat(matrices);
    Linear::Stack result{prepared(convert(stacked, dtype)), {}};
    if (std::none_of(biases.begin(), biases.end(), std::mem_fn(&Tensor::has_value)))
        return result;
    for (size_t i = 0; i < biases.size(); ++i)
        if (!biases[i].has_value())
            biases[i] = tenon::zeros({matrices[i].size(0)}, DType::f32, stacked.backend());
    result.bias = convert(concat(biases), DType::f32);
    return result;
}

Layer load_layer(const Config &config, Weights &weights, std::optional<DType> dtype,
                 int64_t index) {
    const Names names = names_in(weights);
    const std::string prefix = names.layer + std::to_string(index) + '.';
    const auto norm = [&](const std::string &name) {
        return convert(weights.take(prefix + name + ".weight", {config.width}), DType::f32);
    };
    using Parts = std::vector<std::pair<std::string, int64_t>>;
    const auto project = [&](const Parts &parts, int64_t columns, bool has_bias) {
        Linear all;
        std::vector<Tensor> matrices, biases;
        for (const auto &[name, rows] : parts) {
            Tensor matrix = weights.take(prefix + name + ".weight", {rows, columns});
            if (!dtype && !matrices.empty() && matrices[0].dtype() != matrix.dtype())
                all.stacks.push_back(
                    stack(std::exchange(matrices, {}), std::exchange(biases, {}), dtype));
            matrices.push_back(std::move(matrix));
            // GGUF's metadata says nothing of biases.
            const std::string bias = prefix + name + ".bias";
            const bool biased = weights.is_gguf() ? weights.has(bias) : has_bias;
            biases.push_back(biased ? weights.take(bias, {rows}) : Tensor());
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
    Tensor result = tenon::zeros({x.size(0), rows}, DType::f32, x.backend());
    int64_t start = 0;
    for (const Stack &part : stacks) {
        const int64_t stop = start + part.weight.size(0);
        linear(x, part.weight, part.bias, into(result.slice(1, {start, stop})));
        start = stop;
    }
    return result;
}

Parameters load_parameters(const Config &config, Weights weights, std::optional<DType> dtype) {
    if (!dtype && !weights.is_gguf())
        dtype = DType::f32;
    if (dtype)
        check_blocks(config, *dtype);
    const auto table = [&](const std::string &name) {
        // On SmolLM2, four bits here too about doubled the KL divergence of q4_0 from f32.
        return convert(weights.take(name, {config.vocabulary, config.width}),
                       dtype == DType::q4_0 ? DType::q8_0 : dtype);
    };
    const Names names = names_in(weights);
    const std::string embedding = names.embedding + ".weight", head = names.head + ".weight";
    const bool tied = weights.is_gguf() ? !weights.has(head) : config.tied_embeddings;

    Parameters parameters;
    // A tied matrix may be saved under either name, or both.
    parameters.embedding =
        table(tied && weights.has(head) && !weights.has(embedding) ? head : embedding);
    if (tied)
        parameters.embedding = prepared(std::move(parameters.embedding));
    parameters.head = tied ? parameters.embedding : prepared(table(head));
    parameters.final_norm =
        convert(weights.take(names.final_norm + ".weight", {config.width}), DType::f32);
    for (int64_t index = 0; index < config.layers; ++index)
        parameters.layers.push_back(load_layer(config, weights, dtype, index));

    // Ignoring a learned tensor would give wrong text with no warning. Files may also hold RoPE's
    // frequencies, which are not learned.
    for (const std::string &name : weights.remaining())
        if (name != head && name != rope_divisors && name.find(".rotary_emb.") == std::string::npos)
            throw std::runtime_error("the weights hold " + shown(name) + ", for which " +
                                     weights.description() + " has no place");
    return parameters;
}

} // namespace generate
