// llama-generate GGUF THREADS auto|flash|plain TOKENS PROMPT_ID...
//
// tenon-generate's loop on llama.cpp. It prints the ids that it generates, and reports its speed
// in tenon-generate's words, then some of the logits after the prompt, and its peak memory.
// As in llama.cpp's own programs, LLAMA_ARG_DEVICE may name a device.
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "model/llama.hpp"
#include "model/tokens.hpp"

namespace {

using Clock = std::chrono::steady_clock;

void report_speed(const char *phase, std::size_t tokens, Clock::duration time) {
    const double seconds = std::chrono::duration<double>(time).count();
    std::cerr << phase << ": " << tokens << " tokens, " << std::fixed
              << static_cast<double>(tokens) / seconds << " tokens/s\n";
}

/// Of resident memory. `getrusage` would count the process that started this one too.
std::size_t peak_kibibytes() {
    std::ifstream status("/proc/self/status");
    for (std::string word; status >> word && word != "VmHWM:";) {
    }
    std::size_t peak = 0;
    status >> peak;
    return peak;
}

void run(const std::vector<std::string> &arguments) {
    if (arguments.size() < 5) {
        throw std::runtime_error("the arguments are GGUF THREADS ATTENTION TOKENS PROMPT_ID...");
    }
    const std::size_t wanted = std::stoul(arguments[3]);
    const Tokens prompt = ids_from(arguments, 4);

    llama_context_params parameters = llama_context_default_params();
    parameters.n_ctx = static_cast<std::uint32_t>(prompt.size() + wanted);
    parameters.n_threads = parameters.n_threads_batch = std::stoi(arguments[1]);
    if (arguments[2] != "auto") {
        parameters.flash_attn_type = arguments[2] == "flash" ? LLAMA_FLASH_ATTN_TYPE_ENABLED
                                                             : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    }
    Decoder decoder(arguments[0], parameters, std::getenv("LLAMA_ARG_DEVICE"));

    // llama.cpp's own programs warm up too, which pages the weights in.
    decoder.predict({prompt[0], prompt[0]});
    decoder.forget();

    const auto started = Clock::now();
    Tokens generated{decoder.predict(prompt)};
    const auto prompted = Clock::now();
    const std::vector<float> logits = decoder.logits();
    while (generated.size() < wanted) {
        generated.push_back(decoder.predict({generated.back()}));
    }
    const auto finished = Clock::now();

    for (const llama_token token : generated) {
        std::cout << token << '\n';
    }
    report_speed("prompt", prompt.size(), prompted - started);
    report_speed("decode", generated.size() - 1, finished - prompted);
    std::cerr << "logits:";
    for (std::size_t i = 0; i < logits.size(); i += 100) {
        std::cerr << ' ' << logits[i];
    }
    std::cerr << "\npeak KiB: " << peak_kibibytes() << '\n';
}

} // namespace

int main(int argc, char **argv) {
    return run_with_llama("llama-generate", run, {argv + 1, argv + argc});
}
