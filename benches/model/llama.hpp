// What the programs that run llama.cpp share.
#pragma once

#include <llama.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <exception>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "model/tokens.hpp"

template <typename T>
auto owned(T *pointer, void (*release)(T *), const std::string &what) {
    if (pointer == nullptr) {
        throw std::runtime_error("llama.cpp could not make " + what);
    }
    return std::unique_ptr<T, void (*)(T *)>(pointer, release);
}

/// `device` is as llama.cpp's option --device, or null.
inline llama_model *load_model(const std::string &path, const char *device) {
    llama_model_params parameters = llama_model_default_params();
    std::array<ggml_backend_dev_t, 2> devices{};
    if (device != nullptr) {
        devices[0] = ggml_backend_dev_by_name(device);
        if (devices[0] == nullptr) {
            throw std::runtime_error(std::string("llama.cpp has no device ") + device);
        }
        parameters.devices = devices.data();
    }
    return llama_model_load_from_file(path.c_str(), parameters);
}

class Decoder {
public:
    Decoder(const std::string &path, const llama_context_params &parameters,
            const char *device = nullptr)
        : model_(owned(load_model(path, device), llama_model_free, "a model from " + path)),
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

    /// Those of the last prediction.
    [[nodiscard]] std::vector<float> logits() const {
        const float *first = llama_get_logits_ith(context_.get(), -1);
        return {first, first + llama_vocab_n_tokens(llama_model_get_vocab(model_.get()))};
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

/// The whole of `main`. Only errors are logged.
inline int run_with_llama(const char *program, void (*run)(const std::vector<std::string> &),
                          const std::vector<std::string> &arguments) {
    llama_log_set(
        [](ggml_log_level level, const char *text, void * /*user_data*/) {
            if (level == GGML_LOG_LEVEL_ERROR) {
                std::cerr << text;
            }
        },
        nullptr);
    // As llama.cpp's own programs do. It loads the plugin that GGML_BACKEND_PATH names.
    ggml_backend_load_all();
    llama_backend_init();
    try {
        run(arguments);
        return 0;
    } catch (const std::exception &error) {
        std::cerr << program << ": " << error.what() << '\n';
        return 1;
    }
}
