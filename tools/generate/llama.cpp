#include "llama.hpp"

#include "finite.hpp"

#include <algorithm>
#include <cmath>

namespace generate {

using tenon::DType;
using tenon::Slice;
using tenon::Tensor;

/// The fewest tokens that the cache has to spare after it grows.
constexpr int64_t least_spare = 256;

namespace {

/// Whether f16 has the range for the layer's keys and values, whatever the text.
///
/// Before its weight, a normalized input is at most √width long. So a key is at most √width times
/// the deviation that it has on standard normal inputs, and RoPE adds a factor of up to √2. The
/// largest of 16 such samples is under a quarter of that deviation once in 10^11 times.
bool fits_f16(const Config &config, const Layer &layer, const Tensor &samples) {
    constexpr double largest = 65504, least_normal = 0x1p-14;
    const Tensor all = layer.query_key_value(samples * layer.attention_norm);
    const Tensor peaks = max(abs(all.slice(1, {config.heads * config.head_dim})), 0);
    const double reach = 4 * std::sqrt(2 * static_cast<double>(config.width));
    const std::vector<float> list = peaks.to_vector<float>();
    return std::all_of(list.begin(), list.end(), [&](double peak) {
        return peak == 0 || (peak >= least_normal && peak * reach <= largest);
    });
}

} // namespace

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
    pace_ = pace_on(backend_, held);
    const Tensor samples = tenon::normal({16, config_.width}, 0, 1, 1).to(backend_);
    for (const Layer &layer : parameters_.layers) {
        DType cached = pace_.activations;
        if (cached == DType::f32 && held != DType::f32 && fits_f16(config_, layer, samples))
            cached = DType::f16;
        caches_.emplace_back(config_.kv_heads, config_.head_dim, cached, backend_);
    }
}

Tensor Llama::feed(const std::vector<int32_t> &tokens) {
    check_tokens(config_, tokens, length_);
    const Tensor ids = tenon::tensor(tokens, backend_);
    reserve(length_ + ids.size());
    if (ids.size() == 1 && !is_watching_)
        return decode(ids);
    Tensor x;
    for (int64_t start = 0; start < ids.size(); start += pace_.chunk_length) {
        x = run_layers(ids[Slice{start, start + pace_.chunk_length}], {length_, {}, {}});
        length_ += x.size(0);
    }
    return logits_after(x);
}

Tensor Llama::decode(const Tensor &token) {
    const std::vector<Tensor> inputs{token, tenon::tensor(std::vector{length_}, backend_)};
    Tensor logits;
    if (step_) {
        logits = step_->run(inputs)[0];
    } else {
        tenon::Graph graph(inputs);
        logits = logits_after(run_layers(inputs[0], {0, inputs[1], inputs[1] + 1}));
        graph.end({logits});
        step_ = std::move(graph);
    }
    ++length_;
    return logits;
}

int32_t Llama::predict(const std::vector<int32_t> &tokens) {
    const int64_t before = length_;
    const Tensor logits = feed(tokens);
    // A NaN counts as the largest, so one look finds any.
    const auto token = argmax(logits).item<int32_t>();
    if (std::isfinite(logits[token].item<float>()))
        return token;

    length_ = before;
    is_watching_ = true;
    feed(tokens);
    throw std::runtime_error("the logits after position " + std::to_string(length_ - 1) +
                             " are not finite");
}

/// `x` has a row for each token that is being fed.
void Llama::watch(const Tensor &x, const char *part, std::optional<size_t> layer) const {
    if (const auto at = is_watching_ ? first_non_finite(x) : std::nullopt)
        throw std::runtime_error((layer ? "layer " + std::to_string(*layer) + "'s " : "") + part +
                                 " gives a NaN or an infinity at position " +
                                 std::to_string(length_ + *at / config_.width) + " of the text");
}

void Llama::reserve(int64_t length) {
    if (length <= capacity_)
        return;
    // The spare part grows with the text, so the time spent copying stays linear.
    capacity_ = std::min(length + std::max(length / 8, least_spare), config_.context);
    step_.reset();
    for (KvCache &cache : caches_)
        cache.reserve(capacity_, length_);
}

/// Returns [tokens, width].
Tensor Llama::run_layers(const Tensor &tokens, const Place &place) {
    Tensor x = take(parameters_.embedding, tokens, 0).astype(DType::f32);
    watch(x, parameters_.embedding_name.c_str());
    for (size_t i = 0; i < caches_.size(); ++i) {
        const Layer &layer = parameters_.layers[i];
        x += attend(layer, caches_[i], normalized(x, layer.attention_norm), place);
        watch(x, "attention", i);
        x += mlp(layer, normalized(x, layer.mlp_norm));
        watch(x, "MLP", i);
    }
    return x;
}

Tensor Llama::logits_after(const Tensor &x) const {
    return linear(rms_norm(x[-1], parameters_.final_norm, config_.epsilon), parameters_.head);
}

/// The input of a layer's attention or MLP, which then works in its dtype.
Tensor Llama::normalized(const Tensor &x, const Tensor &weight) const {
    Tensor wide = rms_norm(x, weight, config_.epsilon);
    if (pace_.activations == DType::f32 || x.size(0) < fewest_narrow_tokens)
        return wide;
    return wide.astype(pace_.activations);
}

Tensor Llama::attend(const Layer &layer, KvCache &cache, const Tensor &x,
                     const Place &place) const {
    const int64_t tokens = x.size(0);
    // [heads, tokens, head_dim]: the heads of the queries, then the keys, then the values.
    const Tensor heads =
        layer.query_key_value(x).reshape({tokens, -1, config_.head_dim}).transpose({1, 0, 2});
    const Tensor queries_and_keys = heads[Slice{0, config_.heads + config_.kv_heads}];
    tenon::RopeOptions turn = rope_;
    turn.offset = place.start;
    turn.positions = place.position;
    rope(queries_and_keys, turn, into(queries_and_keys));
    const Tensor mixed =
        cache.attend(heads[Slice{0, config_.heads}], heads[Slice{config_.heads}], place);
    return layer.output(mixed.transpose({1, 0, 2}).reshape({tokens, -1}));
}

Tensor Llama::mlp(const Layer &layer, const Tensor &x) const {
    const Tensor both = layer.gate_up(x);
    const int64_t half = config_.mlp_width;
    return layer.down(swiglu(both.slice(1, {0, half}), both.slice(1, {half, 2 * half})));
}

} // namespace generate
