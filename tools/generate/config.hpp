// A model's hyperparameters, from config.json and generation_config.json, or from GGUF metadata.
#pragma once

#include <cstdint>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

namespace generate {

/// These keep a product of two sizes in 64 bits, and the table of frequencies small.
constexpr int64_t largest_size = 1 << 30, largest_head_dim = 1 << 16;

inline void require(bool condition, const std::string &complaint) {
    if (!condition)
        throw std::runtime_error(complaint);
}

struct Config {
    int64_t vocabulary = 0, width = 0, mlp_width = 0, layers = 0;
    int64_t heads = 0, kv_heads = 0, head_dim = 0;
    /// The most tokens that the model can attend to.
    int64_t context = 0;
    double epsilon = 0;
    bool tied_embeddings = false, attention_bias = false, mlp_bias = false;
    /// Radians per position for each pair of a head, with any scaling applied.
    std::vector<float> rope_frequencies;
    /// GGUF orders the rows of queries and keys so that neighbours turn together.
    bool rope_interleaved = false;
    std::vector<int64_t> end_tokens;
};

/// Throws, with the reason, unless `folder` describes a model that `Llama` computes correctly.
Config read_config(const std::filesystem::path &folder);
Config read_gguf_config(const std::filesystem::path &path);

/// The GGUF tensor that holds Llama 3.1's scaling: what to divide each frequency by.
inline constexpr const char *rope_divisors = "rope_freqs.weight";

} // namespace generate
