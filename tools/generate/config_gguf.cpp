// Builds a Config from a GGUF file's metadata.
#include "config.hpp"
#include "gguf.hpp"

#include <algorithm>
#include <cmath>

namespace generate {
namespace {

/// A key without a fallback must be there.
double positive(const Gguf &gguf, const std::string &name, std::optional<double> fallback = {}) {
    const std::string key = "llama." + name;
    const std::optional<double> stated = gguf.number(key), number = stated ? stated : fallback;
    if (!number)
        throw std::runtime_error(shown(key) + " is missing");
    require(*number > 0 && std::isfinite(*number), shown(key) + " must be above 0");
    return *number;
}

int64_t size(const Gguf &gguf, const std::string &name, std::optional<int64_t> fallback = {},
             int64_t limit = largest_size) {
    const double number = positive(gguf, name, fallback);
    require(number <= static_cast<double>(limit) && number == std::floor(number),
            shown("llama." + name) + " must be a whole number from 1 to " + std::to_string(limit));
    return static_cast<int64_t>(number);
}

std::vector<float> rope_frequencies(const Gguf &gguf, int64_t head_dim) {
    require(size(gguf, "rope.dimension_count", head_dim) == head_dim,
            "RoPE on a part of each head (llama.rope.dimension_count) is not supported");
    const std::string type = gguf.text("llama.rope.scaling.type", "linear");
    require(type == "linear" || type == "none",
            "RoPE scaling " + shown(type) + " is not supported; linear is");
    // Older files have the first key, and in either 0 means no scaling.
    std::optional<double> factor;
    for (const char *name : {"rope.scale_linear", "rope.scaling.factor"})
        if (type == "linear" && gguf.number(std::string("llama.") + name).value_or(0) != 0) {
            require(!factor || factor == positive(gguf, name),
                    "llama.rope.scale_linear and llama.rope.scaling.factor differ");
            factor = positive(gguf, name);
        }
    require(positive(gguf, "rope.scaling.attn_factor", 1) == 1,
            "llama.rope.scaling.attn_factor is not supported");

    std::vector<float> divisors(static_cast<size_t>(head_dim / 2), 1);
    const std::vector<std::string> names = gguf.file().names();
    if (std::binary_search(names.begin(), names.end(), rope_divisors)) {
        require(gguf.file().shape(rope_divisors) == tenon::Shape{head_dim / 2},
                rope_divisors + std::string(" must have a number for each pair of a head"));
        divisors = gguf.file().tensor(rope_divisors).to_vector<float>();
    }
    const double base = positive(gguf, "rope.freq_base", 10000);
    std::vector<float> frequencies;
    for (size_t pair = 0; pair < divisors.size(); ++pair) {
        require(divisors[pair] > 0 && std::isfinite(divisors[pair]),
                rope_divisors + std::string(" must be above 0"));
        const double exponent = -static_cast<double>(pair) / static_cast<double>(divisors.size());
        frequencies.push_back(
            static_cast<float>(std::pow(base, exponent) / factor.value_or(1) / divisors[pair]));
    }
    return frequencies;
}

std::vector<int64_t> end_tokens(const Gguf &gguf) {
    std::vector<int64_t> tokens;
    for (const char *name : {"eos", "eot", "eom"})
        if (const auto token = gguf.token(name))
            tokens.push_back(*token);
    const std::vector<std::string> texts = gguf.texts("tokenizer.ggml.tokens");
    for (size_t id = 0; id < texts.size(); ++id)
        if (is_ending(texts[id]))
            tokens.push_back(static_cast<int64_t>(id));
    return tokens;
}

Config parse_config(const Gguf &gguf) {
    const std::string architecture = gguf.text("general.architecture", "");
    require(architecture == "llama",
            "the architecture is " + shown(architecture) + "; this program runs only \"llama\"");
    require(gguf.number("llama.expert_count").value_or(0) == 0,
            "a mixture of experts (llama.expert_count) is not supported");
    require(gguf.number("llama.attention.causal").value_or(1) != 0,
            "a model that sees later tokens (llama.attention.causal) can't continue a text");
    require(gguf.has("tokenizer.ggml.tokens"), "it has no tokenizer (tokenizer.ggml.tokens)");
    Config config;
    config.vocabulary = static_cast<int64_t>(gguf.token_count());
    config.width = size(gguf, "embedding_length");
    config.mlp_width = size(gguf, "feed_forward_length");
    config.layers = size(gguf, "block_count");
    config.heads = size(gguf, "attention.head_count");
    config.kv_heads = size(gguf, "attention.head_count_kv", config.heads);
    require(config.heads % config.kv_heads == 0, "head_count must be a multiple of head_count_kv");
    config.head_dim =
        size(gguf, "attention.key_length", config.width / config.heads, largest_head_dim);
    require(config.head_dim % 2 == 0,
            "a head has " + std::to_string(config.head_dim) + " values; RoPE needs an even number");
    require(size(gguf, "attention.value_length", config.head_dim) == config.head_dim,
            "a value_length other than the key_length is not supported");
    config.context = size(gguf, "context_length");
    config.epsilon = positive(gguf, "attention.layer_norm_rms_epsilon");
    config.rope_frequencies = rope_frequencies(gguf, config.head_dim);
    config.rope_interleaved = true;
    config.end_tokens = end_tokens(gguf);
    return config;
}

} // namespace

Config read_gguf_config(const std::filesystem::path &path) { return read_gguf(path, parse_config); }

} // namespace generate
