// Reading either form of a model: a Hugging Face folder, or a GGUF file.
#pragma once

#include "config.hpp"
#include "gguf.hpp"
#include "tokenizer/tokenizer.hpp"

namespace generate {

inline Config model_config(const std::filesystem::path &model) {
    return is_gguf(model) ? read_gguf_config(model) : read_config(model);
}

inline Tokenizer model_tokenizer(const std::filesystem::path &model,
                                 const std::optional<std::string> &pre_tokenizer = {}) {
    if (is_gguf(model))
        return read_gguf_tokenizer(model, pre_tokenizer);
    require(!pre_tokenizer, "--pre-tokenizer is for GGUF; a folder's tokenizer.json has its own");
    return read_tokenizer(model / "tokenizer.json");
}

} // namespace generate
