// Reading a GGUF model's metadata, with errors that name the file and the key.
#pragma once

#include "shown.hpp"

#include <tenon.hpp>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace generate {

/// The values of tokenizer.ggml.token_type.
enum class TokenType { normal = 1, unknown, control, user_defined, unused, byte };

/// Whether a token with this text ends the model's turn. A file has room for few ids of end tokens,
/// and converters often give the others a wrong type, so llama.cpp too goes by the text alone.
bool is_ending(const std::string &token);

/// A model is a Hugging Face folder, or else a GGUF file.
inline bool is_gguf(const std::filesystem::path &model) {
    return !std::filesystem::is_directory(model);
}

class Gguf {
public:
    explicit Gguf(const std::filesystem::path &path);

    const tenon::File &file() const { return file_; }
    bool has(const std::string &key) const;

    std::string text(const std::string &key, const std::string &fallback) const;
    std::optional<double> number(const std::string &key) const;
    std::vector<std::string> texts(const std::string &key) const;
    /// A list that has a number for each token.
    std::vector<float> per_token(const std::string &key) const;
    std::vector<TokenType> token_types() const;
    size_t token_count() const;
    /// The id under tokenizer.ggml.NAME_token_id.
    std::optional<int32_t> token(const std::string &name) const;

private:
    tenon::Value value(const std::string &key, tenon::ValueKind kind, const char *noun) const;

    tenon::File file_;
    std::vector<std::string> keys_;
};

/// Returns what `read` makes of the file, and puts the path in front of any error of its own.
template <class Read>
auto read_gguf(const std::filesystem::path &path, Read read) {
    const Gguf gguf(path);
    try {
        return read(gguf);
    } catch (const std::exception &error) {
        throw std::runtime_error(path.string() + ": " + error.what());
    }
}

} // namespace generate
