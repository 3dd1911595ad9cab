// Builds a Tokenizer from a GGUF file's metadata, which gives the ids that llama.cpp gives.
#include "../gguf.hpp"
#include "tokenizer.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <unordered_set>

namespace generate {
namespace {

/// The file only names its way of cutting text into words.
struct WordRules {
    std::vector<std::string> names, patterns;
    /// Whether a word that is a token skips the merges, and a text by default starts with BOS.
    bool like_llama3 = false;
};

std::vector<WordRules> known_word_rules() {
    const std::string spaces = R"(|\s*[\r\n]+|\s+(?!\S)|\s+)", lead = R"([^\r\n\p{L}\p{N}]?)";
    const std::string others = R"(| ?[^\s\p{L}\p{N}]+)";
    const auto gpt4 = [&](const std::string &digits) {
        return "(?i:'(?:[stmd]|re|ve|ll))|" + lead + R"(\p{L}+|)" + digits + others + R"([\r\n]*)" +
               spaces;
    };
    const std::string upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
    const std::string lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
    const std::string tekken = lead + upper + '*' + lower + "+|" + lead + upper + '+' + lower +
                               R"(*|\p{N})" + others + R"([\r\n/]*)" + spaces;
    return {
        {{"llama-bpe", "llama3", "llama-v3", "falcon3"}, {gpt4(R"(\p{N}{1,3})")}, true},
        {{"smaug-bpe", "dbrx"}, {gpt4(R"(\p{N}{1,3})")}},
        {{"qwen2"}, {gpt4(R"(\p{N})")}},
        {{"tekken"}, {tekken}, true},
        {{"smollm", "starcoder", "refact"}, {R"(\p{N})", gpt2_words}},
        {{"gpt-2", "olmo"}, {gpt2_words}},
        {{"deepseek-coder"},
         {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", R"([\x{800}-\x{9FA5}\x{AC00}-\x{D7FF}]+)",
          R"(\p{N})"}},
        {{"default"}, {R"([\p{P}$+<=>^~|]+)", gpt2_words, R"(\p{N}+)", "[0-9]{3}"}},
    };
}

WordRules read_word_rules(const Gguf &gguf, const std::optional<std::string> &chosen) {
    const std::string wanted = chosen ? *chosen : gguf.text("tokenizer.ggml.pre", "");
    std::string names;
    for (const WordRules &rules : known_word_rules())
        for (const std::string &name : rules.names) {
            if (name == wanted)
                return rules;
            names += (names.empty() ? "" : ", ") + name;
        }
    throw std::runtime_error(
        (chosen || !wanted.empty()
             ? "the pre-tokenizer " + shown(wanted) + " is not supported"
             : "\"tokenizer.ggml.pre\", which says how to cut text into words, is missing") +
        "; --pre-tokenizer takes one of: " + names);
}

bool flag(const Gguf &gguf, const std::string &name, bool fallback) {
    return gguf.number("tokenizer.ggml." + name).value_or(fallback ? 1 : 0) != 0;
}

Frame read_frame(const Gguf &gguf, bool starts_with_bos, std::optional<Token> usual_bos) {
    const auto wanted = [&](const std::string &name, bool by_default, std::optional<Token> usual) {
        if (!flag(gguf, "add_" + name + "_token", by_default))
            return std::vector<Token>{};
        const std::optional<Token> stated = gguf.token(name), token = stated ? stated : usual;
        if (!token)
            throw std::runtime_error("\"tokenizer.ggml." + name + "_token_id\" is missing");
        return std::vector<Token>{*token};
    };
    return {wanted("bos", starts_with_bos, usual_bos), wanted("eos", false, {})};
}

struct Tokens {
    std::vector<std::string> texts;
    std::vector<TokenType> types;
    std::vector<AddedToken> added;
};

/// Whether only its type can tell if a token is special: "<s>", but not "<" or "<|im_end|>".
bool needs_type(const std::string &text) {
    return text.size() > 2 && text.front() == '<' && text.back() == '>' && !is_ending(text);
}

Tokens read_tokens(const Gguf &gguf) {
    Tokens tokens{gguf.texts("tokenizer.ggml.tokens"), {}, {}};
    tokens.types = gguf.has("tokenizer.ggml.token_type") ||
                           std::any_of(tokens.texts.begin(), tokens.texts.end(), needs_type)
                       ? gguf.token_types()
                       : std::vector(tokens.texts.size(), TokenType::normal);
    for (size_t id = 0; id < tokens.texts.size(); ++id) {
        const TokenType type = tokens.types[id];
        const bool special = type == TokenType::control || type == TokenType::user_defined ||
                             type == TokenType::unknown || is_ending(tokens.texts[id]);
        if (special && !tokens.texts[id].empty())
            tokens.added.push_back({tokens.texts[id], static_cast<Token>(id)});
    }
    return tokens;
}

Tokenizer byte_level_tokenizer(const Gguf &gguf, const WordRules &rules) {
    std::vector<PreTokenizer> steps;
    steps.reserve(rules.patterns.size() + 1);
    for (const std::string &pattern : rules.patterns)
        steps.push_back(split_step(Regex(pattern), SplitBehavior::isolated));
    steps.push_back(byte_level_step(false, false));

    Tokens tokens = read_tokens(gguf);
    Vocabulary vocabulary;
    for (size_t id = 0; id < tokens.texts.size(); ++id)
        vocabulary[tokens.texts[id]] = static_cast<Token>(id);
    std::vector<std::pair<std::string, std::string>> merges;
    std::unordered_set<std::string> seen;
    for (const std::string &merge : gguf.texts("tokenizer.ggml.merges")) {
        // Of a repeated merge, llama.cpp keeps the first, and `Bpe` the last.
        if (!seen.insert(merge).second)
            continue;
        const size_t space = merge.find(' ', 1);
        if (space == std::string::npos)
            throw std::runtime_error("the merge " + shown(merge) + " is not a pair of tokens");
        merges.emplace_back(merge.substr(0, space), merge.substr(space + 1));
    }
    BpeOptions options;
    options.ignore_merges = rules.like_llama3;
    Tokenizer tokenizer(tokens.added, std::move(steps), Bpe(std::move(vocabulary), merges, options),
                        read_frame(gguf, rules.like_llama3, {}));
    // Here an added token is plain text, even if all its letters are in the byte-level alphabet.
    for (const AddedToken &token : tokens.added)
        tokenizer.set_bytes(token.id, token.content);
    return tokenizer;
}

std::string replaced(const std::string &text, const std::string &from, const std::string &to) {
    std::string result;
    size_t start = 0;
    for (size_t at = 0; (at = text.find(from, start)) != std::string::npos;
         start = at + from.size())
        result.append(text, start, at - start).append(to);
    return result.append(text, start);
}

Tokenizer sentencepiece_tokenizer(const Gguf &gguf) {
    static constexpr const char *space_mark = "\xE2\x96\x81";
    const Tokens tokens = read_tokens(gguf);
    const std::vector<float> scores = gguf.per_token("tokenizer.ggml.scores");
    if (std::any_of(scores.begin(), scores.end(), [](float score) { return std::isnan(score); }))
        throw std::runtime_error("\"tokenizer.ggml.scores\" holds a NaN");

    Vocabulary pieces;
    ByteTokens bytes;
    std::optional<Token> unknown, bos;
    for (size_t id = 0; id < tokens.texts.size(); ++id) {
        const auto token = static_cast<Token>(id);
        const std::string &text = tokens.texts[id];
        if (text == "<s>")
            bos = token;
        if (tokens.types[id] == TokenType::normal)
            pieces[text] = token;
        else if (tokens.types[id] == TokenType::unknown)
            unknown = token;
        else if (tokens.types[id] == TokenType::byte && text.size() == sizeof "<0xFF>" - 1)
            bytes[std::strtoul(text.c_str() + 3, nullptr, 16) % 256] = token;
    }
    const std::string prefix = flag(gguf, "add_space_prefix", true) ? " " : "";
    const PreTokenizer mark_spaces = [=](const std::string &text, std::vector<std::string> &words) {
        words.push_back(replaced(prefix + text, " ", space_mark));
    };
    Tokenizer tokenizer(tokens.added, {mark_spaces}, Bpe(std::move(pieces), scores, bytes, unknown),
                        read_frame(gguf, true, bos));
    for (size_t id = 0; id < tokens.texts.size(); ++id)
        tokenizer.set_bytes(static_cast<Token>(id), replaced(tokens.texts[id], space_mark, " "));
    for (size_t byte = 0; byte < bytes.size(); ++byte)
        if (const std::optional<Token> token = bytes[byte])
            tokenizer.set_bytes(*token, {static_cast<char>(byte)});
    return tokenizer;
}

} // namespace

Tokenizer read_gguf_tokenizer(const std::filesystem::path &path,
                              const std::optional<std::string> &pre_tokenizer) {
    return read_gguf(path, [&](const Gguf &gguf) {
        const std::string model = gguf.text("tokenizer.ggml.model", "none");
        if (model != "gpt2" && model != "llama")
            throw std::runtime_error("its tokenizer is " + shown(model) +
                                     "; this program follows \"gpt2\" and \"llama\"");
        if (model == "gpt2")
            return byte_level_tokenizer(gguf, read_word_rules(gguf, pre_tokenizer));
        if (pre_tokenizer)
            throw std::runtime_error(
                "its tokenizer is SentencePiece, which takes no --pre-tokenizer");
        return sentencepiece_tokenizer(gguf);
    });
}

} // namespace generate
