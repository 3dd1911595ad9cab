// tenon-score FOLDER WEIGHTS stored|f32 ID...
//
// Prints the surprise of tenon-generate's model at each token after the first. WEIGHTS is a GGUF
// file of the model in FOLDER, or FOLDER itself. As f32, they make `linear` round no activation.
#include <generate/llama.hpp>

#include <cstdint>
#include <exception>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "model/tokens.hpp"

int main(int argc, char **argv) try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    if (arguments.size() < 5) {
        throw std::runtime_error("the arguments are FOLDER WEIGHTS stored|f32 ID...");
    }
    generate::Config config = generate::read_config(arguments[0]);
    generate::Weights weights(arguments[1], tenon::Backend("cpu"));
    config.rope_interleaved = weights.is_gguf();
    const auto dtype = arguments[2] == "f32" ? std::optional(tenon::DType::f32) : std::nullopt;
    generate::Llama model(std::move(config), std::move(weights), dtype);
    print_surprises(ids_from(arguments, 3),
                    [&](std::int32_t token) { return model.feed({token}).to_vector<float>(); });
} catch (const std::exception &error) {
    std::cerr << "tenon-score: " << error.what() << '\n';
    return 1;
}
