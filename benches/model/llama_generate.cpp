// llama-generate GGUF THREADS flash|plain TOKENS PROMPT_ID...
//
// tenon-generate's loop on llama.cpp. It prints the ids that it generates, and reports its speed
// in tenon-generate's words.
#include <llama.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <exception>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using Tokens = std::vector<llama_token>;

template <typename T>
auto owned(T *pointer, void (*release)(T *), const std::string &what) {
    if (pointer == nullptr) {
        throw std::runtime_error("llama.cpp could not make " + what);
    }
    return std::unique_ptr<T, void (*)(T *)>(pointer, release);
}

class Decoder {
public:
    Decoder(const std::string &path, const llama_context_params &parameters)
        : model_(owned(llama_model_load_from_file(path.c_str(), llama_model_default_params()),
                       llama_model_free, "a model from " + path)),
          context_(owned(llama_init_from_model(model_.get(), parameters), llama_free, "a context")),
          batch_(owned(llama_batch_ext_init(context_.get()), llama_batch_ext_free, "a batch")) {}

    /// Appends the tokens to the text so far, and returns the likeliest next one.
    llama_token predict(const Tokens &tokens) {
        llama_batch_ext_clear(batch_.get());
        std::int32_t index = 0;
        for (const llama_token token : tokens) {
            index = llama_batch_ext_add_token(batch_.get(), 0, token);
            if (index < 0 || !llama_batch_ext_set_pos(batch_.get(), index, &position_)) {
                throw std::runtime_error("llama.cpp refused the token " + std::to_string(token));
            }
            ++position_;
        }
        llama_batch_ext_set_output_logits(batch_.get(), index, true);
        if (llama_process(context_.get(), LLAMA_PROCESS_TYPE_DECODE, batch_.get()) != 0) {
            throw std::runtime_error("llama.cpp could not decode a batch");
        }
        const float *logits = llama_get_logits_ith(context_.get(), -1);
        const std::int32_t count = llama_vocab_n_tokens(llama_model_get_vocab(model_.get()));
        return static_cast<llama_token>(std::max_element(logits, logits + count) - logits);
    }

    void forget() {
        llama_memory_clear(llama_get_memory(context_.get()), true);
        position_ = 0;
    }

private:
    template <typename T>
    using Owned = std::unique_ptr<T, void (*)(T *)>;
    Owned<llama_model> model_;
    Owned<llama_context> context_;
    Owned<llama_batch_ext> batch_;
    llama_pos position_ = 0;
};

void report_speed(const char *phase, std::size_t tokens, Clock::duration time) {
    const double seconds = std::chrono::duration<double>(time).count();
    std::cerr << phase << ": " << tokens << " tokens, " << std::fixed
              << static_cast<double>(tokens) / seconds << " tokens/s\n";
}

void run(const std::vector<std::string> &arguments) {
    if (arguments.size() < 5) {
        throw std::runtime_error("the arguments are GGUF THREADS flash|plain TOKENS PROMPT_ID...");
    }
    const std::size_t wanted = std::stoul(arguments[3]);
    Tokens prompt(arguments.size() - 4);
    std::transform(arguments.begin() + 4, arguments.end(), prompt.begin(),
                   [](const std::string &id) { return std::stoi(id); });

    llama_context_params parameters = llama_context_default_params();
    parameters.n_ctx = static_cast<std::uint32_t>(prompt.size() + wanted);
    parameters.n_threads = parameters.n_threads_batch = std::stoi(arguments[1]);
    parameters.flash_attn_type =
        arguments[2] == "flash" ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    Decoder decoder(arguments[0], parameters);

    // llama.cpp's own programs warm up too, which pages the weights in.
    decoder.predict({prompt[0], prompt[0]});
    decoder.forget();

    const auto started = Clock::now();
    Tokens generated{decoder.predict(prompt)};
    const auto prompted = Clock::now();
    while (generated.size() < wanted) {
        generated.push_back(decoder.predict({generated.back()}));
    }
    const auto finished = Clock::now();

    for (const llama_token token : generated) {
        std::cout << token << '\n';
    }
    report_speed("prompt", prompt.size(), prompted - started);
    report_speed("decode", generated.size() - 1, finished - prompted);
}

} // namespace

int main(int argc, char **argv) {
    llama_log_set(
        [](ggml_log_level level, const char *text, void * /*user_data*/) {
            if (level == GGML_LOG_LEVEL_ERROR) {
                std::cerr << text;
            }
        },
        nullptr);
    llama_backend_init();
    try {
        run({argv + 1, argv + argc});
        return 0;
    } catch (const std::exception &error) {
        std::cerr << "llama-generate: " << error.what() << '\n';
        return 1;
    }
}
