// Builds a Tokenizer from the description in a tokenizer.json.
#include "../json_file.hpp"
#include "../shown.hpp"
#include "tokenizer.hpp"

#include <map>

namespace generate {
namespace {

std::runtime_error unsupported(const std::string &what) {
    return std::runtime_error(what + " is not supported; this program follows byte-level BPE "
                                     "tokenizers, as in SmolLM2, GPT-2 and Llama 3");
}

std::string type_of(const Json &part) { return field<std::string>(part, "type"); }

/// The members of a "Sequence", nested ones too, or else the part alone. Null gives none.
std::vector<const Json *> flatten(const Json &part, const char *list, int depth = 0) {
    if (part.is_null())
        return {};
    if (type_of(part) != "Sequence")
        return {&part};
    if (depth == 8)
        throw unsupported("a Sequence nested more than 8 deep");
    std::vector<const Json *> parts;
    for (const Json &child : member(part, list))
        for (const Json *leaf : flatten(child, list, depth + 1))
            parts.push_back(leaf);
    return parts;
}

Token to_token(const Json &id) {
    if (!id.is_number_unsigned() || id.get<uint64_t>() > INT32_MAX)
        throw std::runtime_error(excerpt(id) + " is not a token id");
    return id.get<Token>();
}

SplitBehavior read_behavior(const Json &step) {
    const std::map<std::string, SplitBehavior> known{
        {"Removed", SplitBehavior::removed},
        {"Isolated", SplitBehavior::isolated},
        {"MergedWithPrevious", SplitBehavior::merged_with_previous},
        {"MergedWithNext", SplitBehavior::merged_with_next},
        {"Contiguous", SplitBehavior::contiguous}};
    const auto name = field<std::string>(step, "behavior", "Isolated");
    if (known.count(name) == 0)
        throw unsupported("the split behavior " + name);
    return known.at(name);
}

PreTokenizer read_step(const Json &step) {
    const std::string type = type_of(step);
    if (type == "ByteLevel")
        return byte_level_step(field(step, "add_prefix_space", true),
                               field(step, "use_regex", true));
    if (type == "Digits")
        return split_step(Regex(field(step, "individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)"),
                          SplitBehavior::isolated);
    if (type == "Punctuation")
        return split_step(Regex(R"([\p{P}$+<=>^`|~])"), read_behavior(step));
    if (type != "Split")
        throw unsupported("the pre-tokenizer " + type);
    const Json &pattern = member(step, "pattern");
    return split_step(pattern.contains("String")
                          ? Regex(field<std::string>(pattern, "String"), Regex::Syntax::literal)
                          : Regex(field<std::string>(pattern, "Regex")),
                      read_behavior(step), field(step, "invert", false));
}

std::vector<PreTokenizer> read_steps(const Json &file) {
    std::vector<PreTokenizer> steps;
    int byte_level_steps = 0;
    for (const Json *step : flatten(member(file, "pre_tokenizer"), "pretokenizers")) {
        steps.push_back(read_step(*step));
        byte_level_steps += type_of(*step) == "ByteLevel" ? 1 : 0;
    }
    if (byte_level_steps != 1)
        throw unsupported("a pre-tokenizer without exactly one ByteLevel step");
    return steps;
}

std::pair<std::string, std::string> read_merge(const Json &merge) {
    if (merge.is_array() && merge.size() == 2)
        return {merge[0].get<std::string>(), merge[1].get<std::string>()};
    const std::string text = merge.is_string() ? merge.get<std::string>() : "";
    const size_t space = text.find(' ');
    if (space == std::string::npos)
        throw std::runtime_error("the merge " + excerpt(merge) + " is not a pair of tokens");
    return {text.substr(0, space), text.substr(space + 1)};
}

Bpe read_bpe(const Json &model) {
    // The oldest files name no type.
    if (const auto type = field<std::string>(model, "type", "BPE"); type != "BPE")
        throw unsupported("the tokenizer model " + type);
    if (field(model, "byte_fallback", false))
        throw unsupported("byte_fallback (a SentencePiece vocabulary, as in Llama 2)");
    if (field(model, "dropout", 0.0) != 0)
        throw unsupported("BPE dropout");
    for (const char *affix : {"continuing_subword_prefix", "end_of_word_suffix"})
        if (!field<std::string>(model, affix, "").empty())
            throw unsupported(affix);
    if (!member(model, "vocab").is_object() || !member(model, "merges").is_array())
        throw unsupported("a model without \"vocab\" and \"merges\"");

    Vocabulary vocabulary;
    for (const auto &entry : member(model, "vocab").items())
        vocabulary[entry.key()] = to_token(entry.value());
    std::vector<std::pair<std::string, std::string>> merges;
    for (const Json &merge : member(model, "merges"))
        merges.push_back(read_merge(merge));
    BpeOptions options;
    options.ignore_merges = field(model, "ignore_merges", false);
    options.fuse_unknown = field(model, "fuse_unk", false);
    if (!member(model, "unk_token").is_null())
        options.unknown = field<std::string>(model, "unk_token");
    return {std::move(vocabulary), merges, options};
}

std::vector<AddedToken> read_added_tokens(const Json &file, const Vocabulary &vocabulary) {
    std::vector<AddedToken> tokens;
    for (const Json &token : member(file, "added_tokens")) {
        const auto content = field<std::string>(token, "content");
        if (field(token, "single_word", false))
            throw unsupported("single_word, on the added token " + content + ",");
        if (const auto found = vocabulary.find(content);
            found != vocabulary.end() && found->second != to_token(member(token, "id")))
            throw std::runtime_error(shown(content) +
                                     " has one id in \"vocab\", and another in \"added_tokens\"");
        if (!content.empty())
            tokens.push_back({content, to_token(member(token, "id")), field(token, "lstrip", false),
                              field(token, "rstrip", false), field(token, "normalized", false)});
    }
    return tokens;
}

Frame read_frame(const Json &file) {
    Frame frame;
    for (const Json *processor : flatten(member(file, "post_processor"), "processors")) {
        if (type_of(*processor) == "ByteLevel")
            continue; // It only adjusts offsets.
        if (type_of(*processor) != "TemplateProcessing")
            throw unsupported("the post-processor " + type_of(*processor));
        Frame outer;
        std::vector<Token> *side = &outer.before;
        for (const Json &item : member(*processor, "single")) {
            if (item.contains("Sequence")) {
                side = &outer.after;
                continue;
            }
            const auto name = field<std::string>(member(item, "SpecialToken"), "id");
            for (const Json &id : member(*processor, "special_tokens").at(name).at("ids"))
                side->push_back(to_token(id));
        }
        frame.before.insert(frame.before.begin(), outer.before.begin(), outer.before.end());
        frame.after.insert(frame.after.end(), outer.after.begin(), outer.after.end());
    }
    return frame;
}

/// transformers' Llama classes frame a text as `config` says, whatever tokenizer.json does. For the
/// others, as in llama.cpp's converter, `config` only adds a token that the frame lacks.
Frame apply_config(Frame frame, const Json &config, const Vocabulary &vocabulary,
                   const std::vector<AddedToken> &added) {
    const bool overrules = field<std::string>(config, "tokenizer_class", "").rfind("Llama", 0) == 0;
    for (const auto &[name, side] : {std::pair(std::string("bos_token"), &frame.before),
                                     std::pair(std::string("eos_token"), &frame.after)}) {
        if (member(config, "add_" + name).is_null() || (!side->empty() && !overrules))
            continue;
        side->clear();
        if (!field<bool>(config, "add_" + name))
            continue;
        const Json &token = member(config, name);
        const auto text = token.is_object() ? field<std::string>(token, "content")
                                            : field<std::string>(config, name);
        Vocabulary ids = vocabulary;
        for (const AddedToken &it : added)
            ids[it.content] = it.id;
        if (ids.count(text) == 0)
            throw std::runtime_error(name + ' ' + shown(text) + " is not in the vocabulary");
        side->push_back(ids[text]);
    }
    return frame;
}

} // namespace

Tokenizer read_tokenizer(const std::filesystem::path &path) {
    return read_json(path, [&](const Json &file) {
        Bpe bpe = read_bpe(member(file, "model"));
        for (const Json *normalizer : flatten(member(file, "normalizer"), "normalizers"))
            throw unsupported("the normalizer " + type_of(*normalizer));
        for (const Json *decoder : flatten(member(file, "decoder"), "decoders"))
            if (type_of(*decoder) != "ByteLevel")
                throw unsupported("the decoder " + type_of(*decoder));
        std::vector<AddedToken> added = read_added_tokens(file, bpe.vocabulary());
        Frame frame = read_frame(file);
        if (const auto beside = path.parent_path() / "tokenizer_config.json";
            std::filesystem::exists(beside))
            frame = read_json(beside, [&](const Json &config) {
                return apply_config(frame, config, bpe.vocabulary(), added);
            });
        return Tokenizer(std::move(added), read_steps(file), std::move(bpe), std::move(frame));
    });
}

} // namespace generate
