// llama-score GGUF ID...
//
// Prints llama.cpp's surprise at each token after the first.
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "model/llama.hpp"
#include "model/tokens.hpp"

namespace {

void run(const std::vector<std::string> &arguments) {
    if (arguments.size() < 3) {
        throw std::runtime_error("the arguments are GGUF ID...");
    }
    const Tokens text = ids_from(arguments, 1);
    llama_context_params parameters = llama_context_default_params();
    parameters.n_ctx = static_cast<std::uint32_t>(text.size());
    parameters.n_threads = parameters.n_threads_batch = 1;
    // Its flash attention sums in f16, so this is its more exact way.
    parameters.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    Decoder decoder(arguments[0], parameters);
    print_surprises(text, [&](llama_token token) {
        decoder.predict({token});
        return decoder.logits();
    });
}

} // namespace

int main(int argc, char **argv) {
    return run_with_llama("llama-score", run, {argv + 1, argv + argc});
}
