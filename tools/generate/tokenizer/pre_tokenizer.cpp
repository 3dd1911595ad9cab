#include "pre_tokenizer.hpp"

#include "byte_level.hpp"

namespace generate {
namespace {

/// Whether a stretch of text continues the piece before it.
bool joins(SplitBehavior behavior, bool after_delimiter, bool is_delimiter) {
    switch (behavior) {
    case SplitBehavior::merged_with_previous:
        return is_delimiter && !after_delimiter;
    case SplitBehavior::merged_with_next:
        return after_delimiter && !is_delimiter;
    case SplitBehavior::contiguous:
        return after_delimiter == is_delimiter;
    default:
        return false;
    }
}

} // namespace

PreTokenizer split_step(const Regex &delimiter, SplitBehavior behavior, bool invert) {
    return [=](const std::string &text, std::vector<std::string> &pieces) {
        std::vector<Span> spans;
        size_t at = 0;
        bool after_delimiter = false;
        const auto take_until = [&](size_t end, bool is_delimiter) {
            if (!spans.empty() && joins(behavior, after_delimiter, is_delimiter))
                spans.back().end = end;
            else if (!is_delimiter || behavior != SplitBehavior::removed)
                spans.push_back({at, end});
            at = end;
            after_delimiter = is_delimiter;
        };
        for (const Span match : delimiter.find_all(text)) {
            if (at < match.begin)
                take_until(match.begin, invert);
            take_until(match.end, !invert);
        }
        if (at < text.size())
            take_until(text.size(), invert);
        for (const Span span : spans)
            if (span.begin < span.end)
                pieces.push_back(text.substr(span.begin, span.end - span.begin));
    };
}

PreTokenizer byte_level_step(bool add_prefix_space, bool use_regex) {
    const PreTokenizer split = split_step(Regex(gpt2_words), SplitBehavior::isolated);
    return [=](const std::string &text, std::vector<std::string> &pieces) {
        const std::string spaced = add_prefix_space && text.front() != ' ' ? ' ' + text : text;
        const size_t first = pieces.size();
        if (use_regex)
            split(spaced, pieces);
        else
            pieces.push_back(spaced);
        for (size_t i = first; i < pieces.size(); ++i)
            pieces[i] = to_alphabet(pieces[i]);
    };
}

} // namespace generate
