// Text to tokens and back, by BPE.
#pragma once

#include "bpe.hpp"
#include "pre_tokenizer.hpp"

#include <filesystem>
#include <string_view>

namespace generate {

/// Text such as `<|im_end|>` that is one token wherever it appears.
struct AddedToken {
    std::string content;
    Token id = 0;
    /// Whether it swallows the space on its left, and on its right.
    bool lstrip = false, rstrip = false;
    /// Such a token is sought only in the text that the others leave.
    bool normalized = false;
};

/// The tokens that go around every text, such as a BOS token.
struct Frame {
    std::vector<Token> before, after;
};

class Tokenizer {
public:
    Tokenizer(std::vector<AddedToken> added, std::vector<PreTokenizer> steps, Bpe bpe, Frame frame);

    /// Throws if `text` is not UTF-8, or holds a byte that the vocabulary can't stand for.
    std::vector<Token> encode(std::string_view text) const;

    /// The bytes of a token, which may be part of a character. An unassigned id has none.
    std::string decode(Token token) const;

    /// Sets what `decode` gives. By default, that is the token read in the byte-level alphabet.
    void set_bytes(Token token, std::string bytes) { bytes_[token] = std::move(bytes); }

private:
    const AddedToken *added_token_at(std::string_view text, bool normalized) const;
    void encode_around_added(std::string_view text, bool normalized, std::vector<Token> &out) const;
    void encode_plain(std::string_view text, std::vector<Token> &out) const;

    std::vector<AddedToken> added_;
    std::vector<PreTokenizer> steps_;
    Bpe bpe_;
    Frame frame_;
    Regex spaces_{R"(\s+)"};
    std::unordered_map<Token, std::string> bytes_;
};

/// Reads a Hugging Face tokenizer.json, and any tokenizer_config.json beside it. Throws if they ask
/// for anything that is not implemented, since wrong tokens would only show as worse text.
Tokenizer read_tokenizer(const std::filesystem::path &path);

/// The same, from a GGUF file's metadata. `pre_tokenizer` stands for its tokenizer.ggml.pre.
Tokenizer read_gguf_tokenizer(const std::filesystem::path &path,
                              const std::optional<std::string> &pre_tokenizer = {});

} // namespace generate
