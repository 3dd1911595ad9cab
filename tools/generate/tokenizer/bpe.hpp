// Byte-pair encoding of one word.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace generate {

using Token = int32_t;
using Vocabulary = std::unordered_map<std::string, Token>;
/// For each byte, the token that stands for it alone.
using ByteTokens = std::array<std::optional<Token>, 256>;

struct BpeOptions {
    /// A word that is in the vocabulary is one token, whatever the merges would make of it.
    bool ignore_merges = false;
    /// Stands for a character that the vocabulary lacks. Without it, such a one is an error.
    std::optional<std::string> unknown;
    /// A run of unknown characters is one token.
    bool fuse_unknown = false;
};

class Bpe {
public:
    /// `merges` are in order of priority.
    Bpe(Vocabulary vocabulary, const std::vector<std::pair<std::string, std::string>> &merges,
        const BpeOptions &options);

    /// SentencePiece's form: any two tokens merge if together they spell a third, and the one with
    /// the highest score goes first. A character that is no token becomes `bytes`, or `unknown`.
    Bpe(Vocabulary vocabulary, const std::vector<float> &scores, const ByteTokens &bytes,
        std::optional<Token> unknown);

    /// Appends the tokens of `word`, in O(n log n) time.
    void encode(const std::string &word, std::vector<Token> &tokens) const;

    const Vocabulary &vocabulary() const { return vocabulary_; }

private:
    struct Merge {
        /// The lowest goes first.
        double rank;
        Token result;
    };

    std::vector<Token> characters(const std::string &word) const;
    const Merge *find_merge(Token left, Token right) const;

    Vocabulary vocabulary_;
    std::unordered_map<uint64_t, Merge> merges_;
    ByteTokens bytes_;
    std::optional<Token> unknown_;
    /// Whether words are spelled in the byte-level alphabet.
    bool is_byte_level_ = false;
    bool ignore_merges_, fuse_unknown_;
};

} // namespace generate
