// llama-requantize FROM TO
//
// Has llama.cpp turn a GGUF file into its Q4_K_M mixture.
#include <stdexcept>
#include <string>
#include <vector>

#include "model/llama.hpp"

namespace {

void run(const std::vector<std::string> &arguments) {
    if (arguments.size() != 2) {
        throw std::runtime_error("the arguments are FROM TO");
    }
    llama_model_quantize_params parameters = llama_model_quantize_default_params();
    parameters.ftype = LLAMA_FTYPE_MOSTLY_Q4_K_M;
    parameters.allow_requantize = true;
    if (llama_model_quantize(arguments[0].c_str(), arguments[1].c_str(), &parameters) != 0) {
        throw std::runtime_error("llama.cpp could not quantize " + arguments[0]);
    }
}

} // namespace

int main(int argc, char **argv) {
    return run_with_llama("llama-requantize", run, {argv + 1, argv + argc});
}
