// A model's hyperparameters, from config.json and generation_config.json.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace generate {

struct Config {
    int64_t vocabulary = 0, width = 0, mlp_width = 0, layers = 0;
    int64_t heads = 0, kv_heads = 0, head_dim = 0;
    /// The most tokens that the model can attend to.
    int64_t context = 0;
    double epsilon = 0;
    bool tied_embeddings = false, attention_bias = false, mlp_bias = false;
    /// Radians per position for each pair of a head, with any scaling applied.
    std::vector<float> rope_frequencies;
    std::vector<int64_t> end_tokens;
};

/// Throws, with the reason, unless `folder` describes a model that `Llama` computes correctly.
Config read_config(const std::filesystem::path &folder);

} // namespace generate
