// The steps that cut text into words. No merge crosses a word's edge.
#pragma once

#include "regex.hpp"

#include <functional>
#include <string>
#include <vector>

namespace generate {

/// Appends the pieces of `text`, none of them empty, to `pieces`.
using PreTokenizer = std::function<void(const std::string &text, std::vector<std::string> &pieces)>;

/// What becomes of the text that a pattern matches.
enum class SplitBehavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

/// Cuts at the matches of `delimiter`, or with `invert` at the text between them.
PreTokenizer split_step(const Regex &delimiter, SplitBehavior behavior, bool invert = false);

/// How GPT-2 cuts text. The file formats leave this pattern implicit.
inline constexpr const char *gpt2_words =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// Respells text in the byte-level alphabet, with `use_regex` after cutting it as GPT-2 does.
PreTokenizer byte_level_step(bool add_prefix_space, bool use_regex);

} // namespace generate
