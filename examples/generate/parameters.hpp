// A Llama's learned tensors, converted and arranged for the forward pass.
#pragma once

#include "config.hpp"
#include "weights.hpp"

namespace generate {

struct Linear {
    tenon::Tensor weight, bias;

    tenon::Tensor operator()(const tenon::Tensor &x) const { return linear(x, weight, bias); }
};

/// Projections of the same input are stacked, so that one call computes them all.
struct Layer {
    tenon::Tensor attention_norm, mlp_norm;
    Linear query_key_value, output, gate_up, down;
};

struct Parameters {
    tenon::Tensor embedding, final_norm, head;
    std::vector<Layer> layers;
};

/// Converts the matrices to `dtype`, and the vectors to f32. Throws unless the tensors in `weights`
/// are just those that `config` implies.
Parameters load_parameters(const Config &config, Weights weights, tenon::DType dtype);

} // namespace generate
