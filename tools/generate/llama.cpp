#include "llama.hpp"

#include <algorithm>

namespace generate {

using tenon::DType;
using tenon::Slice;
using tenon::Tensor;

/// A long prompt goes through in chunks of this many tokens, which bounds the activations' memory.
constexpr int64_t chunk_length = 256;

void check_tokens(const Config &config, const std::vector<int32_t> &tokens, int64_t length) {
    if (tokens.empty())
        throw std::runtime_error("the prompt is empty, and the model needs a token to continue");
    length += static_cast<int64_t>(tokens.size());
    if (length > config.context)
        throw std::runtime_error("the text has " + std::to_string(length) +
                                 " tokens, and the model's context holds " +
                                 std::to_string(config.context));
    for (const int32_t token : tokens)
        if (token >= config.vocabulary)
            throw std::runtime_error("the tokenizer gave token " + std::to_string(token) +
                                     ", but the model's vocab_size is " +
                                     std::to_string(config.vocabulary));
}

Llama::Llama(Config config, Weights weights, std::optional<DType> dtype)
    : config_(std::move(config)), backend_(weights.backend()),
      parameters_(load_parameters(config_, std::move(weights), dtype)) {
    rope_.frequencies = tenon::tensor(config_.rope_frequencies, backend_);
    rope_.interleaved = config_.rope_interleaved;
    const DType held = parameters_.layers[0].output.stacks[0].weight.dtype();
    const DType cache_dtype = held == DType::f32 ? DType::f32 : DType::f16;
    for (int64_t i = 0; i < config_.layers; ++i)
        caches_.emplace_back(config_.kv_heads, config_.head_dim, cache_dtype, backend_);
}

Tensor Llama::feed(const std::vector<int32_t> &tokens) {
    check_tokens(config_, tokens, length_);
    const Tensor ids = tenon::tensor(tokens, backend_);
    reserve(length_ + ids.size());
    Tensor x;
    for (int64_t start = 0; start < ids.size(); start += chunk_length)
        x = run_layers(ids[Slice{start, start + chunk_length}]);
    return linear(rms_norm(x[-1], parameters_.final_norm, config_.epsilon), parameters_.head);
}

void Llama::reserve(int64_t length) {
    if (length <= capacity_)
        return;
    // The spare part grows with the text, so the time spent copying stays linear.
    capacity_ = std::min(length + std::max(length / 8, chunk_length), config_.context);
    for (KvCache &cache : caches_)
        cache.reserve(capacity_);
}

/// Returns [tokens, width].
Tensor Llama::run_layers(const Tensor &tokens) {
    Tensor x = take(parameters_.embedding, tokens, 0).astype(DType::f32);
    rope_.offset = length_;
    for (size_t i = 0; i < caches_.size(); ++i) {
        const Layer &layer = parameters_.layers[i];
        x += attend(layer, caches_[i], rms_norm(x, layer.attention_norm, config_.epsilon));
        x += mlp(layer, rms_norm(x, layer.mlp_norm, config_.epsilon));
    }
    length_ += tokens.size();
    return x;
}

Tensor Llama::attend(const Layer &layer, KvCache &cache, const Tensor &x) const {
    const int64_t tokens = x.size(0);
    // [heads, tokens, head_dim]: the heads of the queries, then the keys, then the values.
    const Tensor heads =
        layer.query_key_value(x).reshape({tokens, -1, config_.head_dim}).transpose({1, 0, 2});
    const Tensor queries_and_keys = heads[Slice{0, config_.heads + config_.kv_heads}];
    rope(queries_and_keys, rope_, into(queries_and_keys));
    cache.append(heads[Slice{config_.heads}]);

    tenon::AttentionOptions options;
    options.causal = true;
    const Tensor mixed =
        attention(heads[Slice{0, config_.heads}], cache.keys(), cache.values(), options);
    return layer.output(mixed.transpose({1, 0, 2}).reshape({tokens, -1}));
}

Tensor Llama::mlp(const Layer &layer, const Tensor &x) const {
    const Tensor both = layer.gate_up(x);
    const int64_t half = config_.mlp_width;
    return layer.down(swiglu(both.slice(1, {0, half}), both.slice(1, {half, 2 * half})));
}

} // namespace generate
