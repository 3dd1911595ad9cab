#include "gguf.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace generate {
namespace {

using tenon::ValueKind;

tenon::File open_model(const std::filesystem::path &path) {
    const std::string advice =
        "; name a GGUF file, or a local folder with config.json, tokenizer.json and safetensors";
    if (!std::filesystem::exists(path))
        throw std::runtime_error('"' + path.string() + "\" does not exist" + advice);
    tenon::File file(path.string());
    if (file.format() != tenon::Format::gguf)
        throw std::runtime_error('"' + path.string() + "\" is " + name(file.format()) +
                                 ", not a folder or GGUF" + advice);
    return file;
}

} // namespace

bool is_ending(const std::string &token) {
    static const std::set<std::string> endings{
        "</s>",    "<EOT>",           "<end_of_turn>",        "<end_of_utterance>", "<eos>",
        "<|end|>", "<|end_of_text|>", "<|endoftext|>",        "<|eom_id|>",         "<|eot_id|>",
        "<|eot|>", "<|im_end|>",      "<｜end▁of▁sentence｜>"};
    return endings.count(token) > 0;
}

Gguf::Gguf(const std::filesystem::path &path) : file_(open_model(path)), keys_(file_.keys()) {}

bool Gguf::has(const std::string &key) const {
    return std::binary_search(keys_.begin(), keys_.end(), key);
}

tenon::Value Gguf::value(const std::string &key, ValueKind kind, const char *noun) const {
    if (!has(key))
        throw std::runtime_error(shown(key) + " is missing");
    tenon::Value found = file_.value(key);
    if (found.kind() != kind)
        throw std::runtime_error(shown(key) + " must be " + noun);
    return found;
}

std::string Gguf::text(const std::string &key, const std::string &fallback) const {
    return has(key) ? value(key, ValueKind::text, "a text").text() : fallback;
}

std::optional<double> Gguf::number(const std::string &key) const {
    if (!has(key))
        return std::nullopt;
    return value(key, ValueKind::number, "a number").number<double>();
}

std::vector<std::string> Gguf::texts(const std::string &key) const {
    const tenon::Value list = value(key, ValueKind::list, "a list");
    std::vector<std::string> all(list.size());
    if (!all.empty() && list[0].kind() != ValueKind::text)
        throw std::runtime_error(shown(key) + " must be a list of texts");
    for (size_t i = 0; i < all.size(); ++i)
        all[i] = list[i].text();
    return all;
}

size_t Gguf::token_count() const {
    return value("tokenizer.ggml.tokens", ValueKind::list, "a list").size();
}

std::vector<float> Gguf::per_token(const std::string &key) const {
    const tenon::Value list = value(key, ValueKind::list, "a list");
    if (!list.dtype() || list.size() != token_count())
        throw std::runtime_error(shown(key) + " must have a number for each token");
    return list.tensor().astype(tenon::DType::f32).to_vector<float>();
}

std::vector<TokenType> Gguf::token_types() const {
    std::vector<TokenType> types;
    for (const float type : per_token("tokenizer.ggml.token_type"))
        types.push_back(type >= 1 && type <= 6 ? static_cast<TokenType>(static_cast<int>(type))
                                               : TokenType::unused);
    return types;
}

std::optional<int32_t> Gguf::token(const std::string &name) const {
    const std::string key = "tokenizer.ggml." + name + "_token_id";
    const std::optional<double> id = number(key);
    // Some converters write -1 for none, as a u32.
    if (!id || *id == -1 || *id == UINT32_MAX)
        return std::nullopt;
    if (*id != std::floor(*id) || *id < 0 || *id >= static_cast<double>(token_count()))
        throw std::runtime_error(shown(key) + " is not the id of a token");
    return static_cast<int32_t>(*id);
}

} // namespace generate
