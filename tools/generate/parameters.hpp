// A Llama's learned tensors, converted and arranged for the forward pass.
#pragma once

#include "config.hpp"
#include "weights.hpp"

#include <optional>

namespace generate {

/// Projections of the same input, whose results lie side by side.
struct Linear {
    /// Neighbours of one dtype are stacked, so that one call computes them all.
    struct Stack {
        tenon::Tensor weight, bias;
    };
    std::vector<Stack> stacks;
    int64_t rows = 0;

    /// `x` is [tokens, columns].
    tenon::Tensor operator()(const tenon::Tensor &x) const;
};

struct Layer {
    tenon::Tensor attention_norm, mlp_norm;
    Linear query_key_value, output, gate_up, down;
};

struct Parameters {
    tenon::Tensor embedding, final_norm, head;
    std::string embedding_name;
    std::vector<Layer> layers;
};

/// Converts the vectors to f32, and the matrices to `dtype`. Without one, a GGUF's matrices stay as
/// they are, and a folder's become f32. Throws unless the tensors in `weights` are just those that
/// `config` implies, and are finite. An untied embedding is not read here.
Parameters load_parameters(const Config &config, Weights weights,
                           std::optional<tenon::DType> dtype);

} // namespace generate
