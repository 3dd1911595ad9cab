#include "parameters.hpp"

namespace generate {
namespace {

using tenon::DType;
using tenon::Tensor;

/// A stored tensor is a mapping of its own, so its pages are given back once it is converted.
Tensor convert(const Tensor &stored, DType dtype) {
    return stored.dtype() == dtype ? stored : stored.astype(dtype);
}

/// A backend may repack a matrix when it first multiplies by it, and a mapped one has yet to be
/// read. Doing that now keeps it out of the time that the prompt is measured to take.
Tensor prepared(Tensor matrix) {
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

Layer load_layer(const Config &config, Weights &weights, DType dtype, int64_t index) {
    const std::string prefix = "model.layers." + std::to_string(index) + '.';
    const auto norm = [&](const char *name) {
        return convert(weights.take(prefix + name + ".weight", {config.width}), DType::f32);
    };
    using Parts = std::vector<std::pair<const char *, int64_t>>;
    const auto stack = [&](const Parts &parts, int64_t columns, bool has_bias) {
        std::vector<Tensor> matrices, biases;
        for (const auto &[name, rows] : parts) {
            matrices.push_back(weights.take(prefix + name + "_proj.weight", {rows, columns}));
            if (has_bias)
                biases.push_back(weights.take(prefix + name + "_proj.bias", {rows}));
        }
        return Linear{prepared(convert(parts.size() == 1 ? matrices[0] : concat(matrices), dtype)),
                      has_bias ? convert(concat(biases), DType::f32) : Tensor()};
    };

    const int64_t queries = config.heads * config.head_dim;
    const int64_t keys = config.kv_heads * config.head_dim;
    Layer layer;
    layer.attention_norm = norm("input_layernorm");
    layer.query_key_value =
        stack({{"self_attn.q", queries}, {"self_attn.k", keys}, {"self_attn.v", keys}},
              config.width, config.attention_bias);
    layer.output = stack({{"self_attn.o", config.width}}, queries, config.attention_bias);
    layer.mlp_norm = norm("post_attention_layernorm");
    layer.gate_up = stack({{"mlp.gate", config.mlp_width}, {"mlp.up", config.mlp_width}},
                          config.width, config.mlp_bias);
    layer.down = stack({{"mlp.down", config.width}}, config.mlp_width, config.mlp_bias);
    return layer;
}

} // namespace

Parameters load_parameters(const Config &config, Weights weights, DType dtype) {
    check_blocks(config, dtype);
    const auto table = [&](const std::string &name) {
        // On SmolLM2, four bits here too about doubled the KL divergence of q4_0 from f32.
        return convert(weights.take(name, {config.vocabulary, config.width}),
                       dtype == DType::q4_0 ? DType::q8_0 : dtype);
    };
    const std::string embedding = "model.embed_tokens.weight", head = "lm_head.weight";
    const bool tied = config.tied_embeddings;

    Parameters parameters;
    // A tied matrix may be saved under either name, or both.
    parameters.embedding = table(tied && !weights.has(embedding) ? head : embedding);
    parameters.head = prepared(tied ? parameters.embedding : table(head));
    parameters.final_norm = convert(weights.take("model.norm.weight", {config.width}), DType::f32);
    for (int64_t index = 0; index < config.layers; ++index)
        parameters.layers.push_back(load_layer(config, weights, dtype, index));

    // Ignoring a learned tensor would give wrong text with no warning. Old files also hold RoPE's
    // frequencies, which are not learned.
    for (const std::string &name : weights.remaining())
        if (name != head && name.find(".rotary_emb.") == std::string::npos)
            throw std::runtime_error("the weights hold " + name +
                                     ", for which config.json has no place");
    return parameters;
}

} // namespace generate
