#include "config.hpp"

#include "json_file.hpp"
#include "shown.hpp"

#include <algorithm>
#include <cmath>

namespace generate {
namespace {

/// A field without a fallback must be there.
int64_t size_field(const Json &json, const char *key, int64_t fallback = 0,
                   int64_t limit = largest_size) {
    const double size =
        fallback > 0 ? field(json, key, static_cast<double>(fallback)) : field<double>(json, key);
    require(size >= 1 && size <= static_cast<double>(limit) && size == std::floor(size),
            '"' + (key + ("\" is " + excerpt(member(json, key)))) +
                "; it must be a whole number from 1 to " + std::to_string(limit));
    return static_cast<int64_t>(size);
}

double positive_field(const Json &json, const std::string &key) {
    require(field<double>(json, key) > 0, '"' + key + "\" must be above 0");
    return field<double>(json, key);
}

void check_architecture(const Json &json) {
    const std::string only = "; this program runs only Llama models (LlamaForCausalLM)";
    for (const Json &name : member(json, "architectures"))
        require(name == "LlamaForCausalLM" || name == "LLaMAForCausalLM",
                "the architecture is " + excerpt(name) + only);
    const auto type = field<std::string>(json, "model_type");
    require(type == "llama", "the model_type is \"" + type + '"' + only);
    const auto activation = field<std::string>(json, "hidden_act", "silu");
    require(activation == "silu" || activation == "swish",
            "hidden_act is \"" + activation + "\"; only silu is supported");
    require(member(json, "quantization_config").is_null(),
            "the weights are already quantized (quantization_config); use the original model, "
            "with --dtype q8_0 or q4_0");
    require(!field(json, "rope_interleaved", false), "rope_interleaved is not supported");
}

/// Llama 3.1 slows by `factor` the pairs that turn only a few times over the context it was first
/// trained on, keeps those that turn often, and blends between the two.
double llama3_slowdown(const Json &rope, double frequency) {
    constexpr double full_turn = 6.283185307179586;
    const double turns =
        positive_field(rope, "original_max_position_embeddings") * frequency / full_turn;
    const double few = positive_field(rope, "low_freq_factor");
    const double many = positive_field(rope, "high_freq_factor");
    require(few <= many, "low_freq_factor must not be above high_freq_factor");
    const double kept = turns <= few ? 0 : std::min((turns - few) / (many - few), 1.0);
    return kept + (1 - kept) / positive_field(rope, "factor");
}

/// Each version of transformers has its own place for these, and reads no other. So where a file
/// has two that differ, there is no telling which the model was trained with.
Json rope_settings(const Json &json) {
    Json settings = Json::object(), places = Json::object();
    const auto add = [&](const std::string &name, const Json &value, const std::string &place) {
        // The two lists belong to LongRoPE, which is refused by name.
        if (value.is_null() || name == "long_factor" || name == "short_factor")
            return;
        require(!value.is_structured(), shown(place) + " is " + excerpt(value));
        if (settings.contains(name) && settings[name] != value)
            throw std::runtime_error(shown(places[name]) + " is " + excerpt(settings[name]) +
                                     ", but " + shown(place) + " is " + excerpt(value) +
                                     "; remove the wrong one");
        settings[name] = value;
        places[name] = place;
    };
    for (const char *name : {"rope_theta", "partial_rotary_factor"})
        add(name, member(json, name), name);
    for (const std::string key : {"rope_scaling", "rope_parameters"}) {
        const Json &group = member(json, key);
        require(group.is_null() || group.is_object(), key + " must be an object");
        for (const auto &item : group.items())
            add(item.key() == "type" ? "rope_type" : item.key(), item.value(),
                key + '.' + item.key());
    }
    return settings;
}

std::vector<float> rope_frequencies(const Json &json, int64_t head_dim) {
    const Json rope = rope_settings(json);
    const double theta = field(rope, "rope_theta", 10000.0);
    require(theta > 0, "\"rope_theta\" must be above 0");
    require(field(rope, "partial_rotary_factor", 1.0) == 1,
            "partial_rotary_factor is not supported");
    const auto type = field<std::string>(rope, "rope_type", "default");

    std::vector<float> frequencies;
    for (int64_t i = 0; i < head_dim; i += 2) {
        double frequency = std::pow(theta, -static_cast<double>(i) / static_cast<double>(head_dim));
        if (type == "linear")
            frequency /= positive_field(rope, "factor");
        else if (type == "llama3")
            frequency *= llama3_slowdown(rope, frequency);
        else // Dynamic scaling starts past max_position_embeddings, where this program stops.
            require(type == "default" || type == "dynamic",
                    "RoPE scaling \"" + type +
                        "\" is not supported; linear, dynamic and llama3 are");
        frequencies.push_back(static_cast<float>(frequency));
    }
    return frequencies;
}

std::vector<int64_t> end_tokens(const Json &json) {
    std::vector<int64_t> tokens;
    // A lone number iterates as a list of one, and null as an empty list.
    for (const Json &id : member(json, "eos_token_id")) {
        require(id.is_number_integer(), "eos_token_id holds " + excerpt(id) + ", not a token id");
        tokens.push_back(id.get<int64_t>());
    }
    return tokens;
}

/// The fallbacks are those of transformers' LlamaConfig.
Config parse_config(const Json &json) {
    check_architecture(json);
    Config config;
    config.vocabulary = size_field(json, "vocab_size");
    config.width = size_field(json, "hidden_size");
    config.mlp_width = size_field(json, "intermediate_size");
    config.layers = size_field(json, "num_hidden_layers");
    config.heads = size_field(json, "num_attention_heads");
    config.kv_heads = size_field(json, "num_key_value_heads", config.heads);
    require(config.heads % config.kv_heads == 0,
            "num_attention_heads must be a multiple of num_key_value_heads");
    config.head_dim = size_field(json, "head_dim", config.width / config.heads, largest_head_dim);
    require(config.head_dim % 2 == 0,
            "head_dim is " + std::to_string(config.head_dim) + "; RoPE needs an even number");
    config.context = size_field(json, "max_position_embeddings", 2048);
    config.epsilon = field(json, "rms_norm_eps", 1e-6);
    require(config.epsilon >= 0, "\"rms_norm_eps\" must not be negative");
    config.tied_embeddings = field(json, "tie_word_embeddings", false);
    config.attention_bias = field(json, "attention_bias", false);
    config.mlp_bias = field(json, "mlp_bias", false);
    config.rope_frequencies = rope_frequencies(json, config.head_dim);
    config.end_tokens = end_tokens(json);
    return config;
}

} // namespace

Config read_config(const std::filesystem::path &folder) {
    Config config = read_json(folder / "config.json", parse_config);
    if (const auto path = folder / "generation_config.json"; std::filesystem::exists(path))
        if (auto tokens = read_json(path, end_tokens); !tokens.empty())
            config.end_tokens = std::move(tokens);
    return config;
}

} // namespace generate
