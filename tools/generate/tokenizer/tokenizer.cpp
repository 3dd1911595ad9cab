#include "tokenizer.hpp"

#include "byte_level.hpp"
#include "utf8.hpp"

#include <algorithm>
#include <stdexcept>

namespace generate {

Tokenizer::Tokenizer(std::vector<AddedToken> added, std::vector<PreTokenizer> steps, Bpe bpe,
                     Frame frame)
    : added_(std::move(added)), steps_(std::move(steps)), bpe_(std::move(bpe)),
      frame_(std::move(frame)) {
    // Longest first, so that the first match at a position is the one that wins.
    std::stable_sort(added_.begin(), added_.end(), [](const auto &a, const auto &b) {
        return a.content.size() > b.content.size();
    });
    for (const auto &[text, id] : bpe_.vocabulary())
        bytes_[id] = from_alphabet(text);
    for (const AddedToken &token : added_)
        bytes_[token.id] = from_alphabet(token.content);
}

std::vector<Token> Tokenizer::encode(std::string_view text) const {
    if (const size_t bad = find_invalid_utf8(text); bad != std::string_view::npos)
        throw std::runtime_error("the text is not valid UTF-8 at byte " + std::to_string(bad) +
                                 "; convert it first, for example with iconv");
    std::vector<Token> tokens = frame_.before;
    encode_around_added(text, false, tokens);
    tokens.insert(tokens.end(), frame_.after.begin(), frame_.after.end());
    return tokens;
}

std::string Tokenizer::decode(Token token) const {
    const auto found = bytes_.find(token);
    return found == bytes_.end() ? "" : found->second;
}

const AddedToken *Tokenizer::added_token_at(std::string_view text, bool normalized) const {
    for (const AddedToken &token : added_)
        if (token.normalized == normalized && token.content[0] == text[0] &&
            text.substr(0, token.content.size()) == token.content)
            return &token;
    return nullptr;
}

void Tokenizer::encode_around_added(std::string_view text, bool normalized,
                                    std::vector<Token> &out) const {
    size_t start = 0;
    bool strip_start = false;
    const auto encode_until = [&](size_t end, bool strip_end) {
        std::string_view gap = text.substr(start, end - start);
        const auto spaces = strip_start || strip_end ? spaces_.find_all(gap) : std::vector<Span>{};
        if (!spaces.empty() && strip_end && spaces.back().end == gap.size())
            gap = gap.substr(0, spaces.back().begin);
        if (!spaces.empty() && strip_start && spaces.front().begin == 0)
            gap.remove_prefix(std::min(gap.size(), spaces.front().end));
        if (gap.empty())
            return;
        if (normalized)
            encode_plain(gap, out);
        else
            encode_around_added(gap, true, out);
    };
    for (size_t at = 0; at < text.size();) {
        const AddedToken *token = added_token_at(text.substr(at), normalized);
        if (token == nullptr) {
            ++at;
            continue;
        }
        encode_until(at, token->lstrip);
        out.push_back(token->id);
        start = at += token->content.size();
        strip_start = token->rstrip;
    }
    encode_until(text.size(), false);
}

void Tokenizer::encode_plain(std::string_view text, std::vector<Token> &out) const {
    std::vector<std::string> words{std::string(text)};
    for (const PreTokenizer &step : steps_) {
        std::vector<std::string> pieces;
        for (const std::string &word : words)
            step(word, pieces);
        words = std::move(pieces);
    }
    for (const std::string &word : words)
        bpe_.encode(word, out);
}

} // namespace generate
