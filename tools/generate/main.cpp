// tenon-generate: continues a text with a Llama-architecture model.
#include "llama.hpp"
#include "model.hpp"
#include "options.hpp"
#include "pace.hpp"
#include "tokenizer/utf8.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <iostream>

namespace generate {
namespace {

using Clock = std::chrono::steady_clock;

void emit(const std::string &text) {
    if (!(std::cout << text << std::flush))
        throw std::runtime_error("can't write to standard output");
}

void report_speed(const char *phase, int64_t tokens, Clock::duration time) {
    const double seconds = std::chrono::duration<double>(time).count();
    std::fprintf(stderr, "%s: %lld tokens, %.1f tokens/s\n", phase, static_cast<long long>(tokens),
                 tokens > 0 ? static_cast<double>(tokens) / seconds : 0.0);
}

void run(const Options &options) {
    // The weights come last, so that any other mistake is reported at once.
    const Config config = model_config(options.model);
    const Tokenizer tokenizer = model_tokenizer(options.model, options.pre_tokenizer);
    const std::vector<Token> prompt = tokenizer.encode(options.prompt);
    check_tokens(config, prompt, 0);
    spare_loading_blas(config, prompt.size());
    const tenon::Backend backend(options.backend);
    Llama model(config, Weights(options.model, backend), options.dtype);

    const auto is_end = [&](Token token) {
        return std::count(config.end_tokens.begin(), config.end_tokens.end(), token) > 0;
    };

    const auto started = Clock::now();
    Token token = model.predict(prompt);
    const auto prompted = Clock::now();
    const int64_t prompt_length = model.length();

    Utf8Stream stream;
    for (int64_t left = options.tokens; left > 0 && !is_end(token);
         token = model.predict({token})) {
        emit(stream.push(tokenizer.decode(token)));
        if (--left == 0 || model.length() == config.context)
            break;
    }
    emit(stream.finish());

    std::cerr << '\n';
    if (model.length() == config.context)
        std::cerr << "the model's context of " << config.context << " tokens is full\n";
    report_speed("prompt", prompt_length, prompted - started);
    report_speed("decode", model.length() - prompt_length, Clock::now() - prompted);
}

} // namespace
} // namespace generate

int main(int argc, char **argv) {
    try {
        const auto options = generate::parse_options({argv + std::min(argc, 1), argv + argc});
        if (options.help)
            std::cout << generate::usage;
        else
            generate::run(options);
        return 0;
    } catch (const generate::UsageError &error) {
        std::cerr << "tenon-generate: " << error.what() << "\n\n" << generate::usage;
        return 2;
    } catch (const std::exception &error) {
        std::cerr << "tenon-generate: " << error.what() << '\n';
        return 1;
    }
}
