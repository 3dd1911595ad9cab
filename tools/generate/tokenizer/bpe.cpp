#include "bpe.hpp"

#include "../shown.hpp"
#include "byte_level.hpp"
#include "utf8.hpp"

#include <algorithm>
#include <queue>
#include <stdexcept>

namespace generate {
namespace {

uint64_t pair_key(Token left, Token right) {
    return static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right);
}

std::runtime_error no_token_for(const std::string &bytes) {
    std::string hex;
    for (const unsigned char byte : bytes)
        hex += {' ', '0', 'x', "0123456789ABCDEF"[byte / 16], "0123456789ABCDEF"[byte % 16]};
    return std::runtime_error("the text holds" + hex + ", for which the vocabulary has no token");
}

} // namespace

Bpe::Bpe(Vocabulary vocabulary, const std::vector<std::pair<std::string, std::string>> &merges,
         const BpeOptions &options)
    : vocabulary_(std::move(vocabulary)), is_byte_level_(true),
      ignore_merges_(options.ignore_merges), fuse_unknown_(options.fuse_unknown) {
    const auto token = [&](const std::string &text, const char *role) {
        const auto found = vocabulary_.find(text);
        if (found == vocabulary_.end())
            throw std::runtime_error(role + (' ' + shown(text)) + " is not in the vocabulary");
        return found->second;
    };
    for (size_t rank = 0; rank < merges.size(); ++rank) {
        const auto &[left, right] = merges[rank];
        const uint64_t key = pair_key(token(left, "merge part"), token(right, "merge part"));
        merges_[key] = {static_cast<double>(rank), token(left + right, "merge result")};
    }
    if (options.unknown)
        unknown_ = token(*options.unknown, "unk_token");
}

Bpe::Bpe(Vocabulary vocabulary, const std::vector<float> &scores, const ByteTokens &bytes,
         std::optional<Token> unknown)
    : vocabulary_(std::move(vocabulary)), bytes_(bytes), unknown_(unknown), ignore_merges_(false),
      fuse_unknown_(true) {
    // The search takes time in the square of a token's length. Llama 2's longest has 48 bytes.
    constexpr size_t longest = 512;
    for (const auto &[text, token] : vocabulary_) {
        if (text.size() > longest)
            throw std::runtime_error("token " + std::to_string(token) + " is longer than " +
                                     std::to_string(longest) + " bytes");
        for (size_t at = 1; at < text.size(); ++at)
            if (const auto left = vocabulary_.find(text.substr(0, at)); left != vocabulary_.end())
                if (const auto right = vocabulary_.find(text.substr(at));
                    right != vocabulary_.end())
                    merges_[pair_key(left->second, right->second)] = {-scores[token], token};
    }
}

const Bpe::Merge *Bpe::find_merge(Token left, Token right) const {
    const auto found = merges_.find(pair_key(left, right));
    return found == merges_.end() ? nullptr : &found->second;
}

std::vector<Token> Bpe::characters(const std::string &word) const {
    std::vector<Token> tokens;
    bool after_unknown = false;
    for (size_t at = 0; at < word.size(); at += utf8_length(word[at])) {
        const std::string character = word.substr(at, utf8_length(word[at]));
        const auto found = vocabulary_.find(character);
        const bool is_unknown = found == vocabulary_.end() &&
                                std::any_of(character.begin(), character.end(),
                                            [&](unsigned char byte) { return !bytes_[byte]; });
        if (found != vocabulary_.end()) {
            tokens.push_back(found->second);
        } else if (!is_unknown) {
            for (const unsigned char byte : character)
                if (const std::optional<Token> token = bytes_[byte])
                    tokens.push_back(*token);
        } else if (!unknown_) {
            throw no_token_for(is_byte_level_ ? from_alphabet(character) : character);
        } else if (!(fuse_unknown_ && after_unknown)) {
            tokens.push_back(*unknown_);
        }
        after_unknown = is_unknown;
    }
    return tokens;
}

void Bpe::encode(const std::string &word, std::vector<Token> &tokens) const {
    if (const auto whole = vocabulary_.find(word); ignore_merges_ && whole != vocabulary_.end()) {
        tokens.push_back(whole->second);
        return;
    }
    // The word is a linked list in which a merge leaves its result in the left symbol. Any index
    // from `size` up, such as the one before 0, means "none".
    constexpr Token absorbed = -1;
    std::vector<Token> symbols = characters(word);
    const size_t size = symbols.size();
    std::vector<size_t> previous(size), next(size);
    const auto merge_at = [&](size_t at) {
        return at < size && next[at] < size ? find_merge(symbols[at], symbols[next[at]]) : nullptr;
    };

    using Candidate = std::pair<double, size_t>; // rank, then position: ties go to the leftmost
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
    const auto propose = [&](size_t at) {
        if (const Merge *merge = merge_at(at))
            candidates.emplace(merge->rank, at);
    };
    for (size_t at = 0; at < size; ++at) {
        previous[at] = at - 1;
        next[at] = at + 1;
        propose(at);
    }

    while (!candidates.empty()) {
        const auto [rank, at] = candidates.top();
        candidates.pop();
        const Merge *merge = merge_at(at);
        if (merge == nullptr || merge->rank != rank)
            continue; // An earlier merge took one of the two symbols.
        symbols[at] = merge->result;
        symbols[next[at]] = absorbed;
        next[at] = next[next[at]];
        if (next[at] < size)
            previous[next[at]] = at;
        propose(previous[at]);
        propose(at);
    }
    for (size_t at = 0; at < size; at = next[at])
        tokens.push_back(symbols[at]);
}

} // namespace generate
