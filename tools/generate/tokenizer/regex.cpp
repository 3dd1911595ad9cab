#include "regex.hpp"

#include "utf8.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <stdexcept>
#include <string>

namespace generate {
namespace {

std::string describe(int error) {
    std::array<PCRE2_UCHAR, 256> text{};
    pcre2_get_error_message(error, text.data(), text.size());
    return reinterpret_cast<const char *>(text.data());
}

/// PCRE2's \s also matches U+180E, which Unicode and the `tokenizers` package don't count as space.
std::string with_unicode_spaces(std::string_view pattern) {
    const std::string spaces = R"(\t-\r\x{85}\p{Z})";
    std::string result;
    bool in_class = false;
    for (size_t at = 0; at < pattern.size();) {
        const std::string_view item = pattern.substr(at, pattern[at] == '\\' ? 2 : 1);
        at += item.size();
        in_class = item == "[" || (in_class && item != "]");
        if (item == "\\s")
            result += in_class ? spaces : "[" + spaces + "]";
        else if (item == "\\S")
            result += in_class ? R"(\S\x{180E})" : "[^" + spaces + "]";
        else
            result += item;
    }
    return result;
}

} // namespace

Regex::Regex(std::string_view source, Syntax syntax) {
    const bool literal = syntax == Syntax::literal;
    const std::string pattern = literal ? std::string(source) : with_unicode_spaces(source);
    // Tokenizer files are written for Oniguruma, where ^ and $ match at every line.
    const uint32_t options = PCRE2_UTF | (literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE);
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(), options,
                              &error, &offset, nullptr),
                pcre2_code_free);
    if (!code_)
        throw std::runtime_error("can't compile the pattern " + std::string(source) + ": " +
                                 describe(error));
    // Where there is no JIT this fails, and the interpreter gives the same matches.
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

std::vector<Span> Regex::find_all(std::string_view text) const {
    const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    if (!match)
        throw std::bad_alloc();
    std::vector<Span> spans;
    for (size_t at = 0; at < text.size();) {
        // Checking the UTF-8 again at every match would take quadratic time.
        const auto search = [&](uint32_t options) {
            return pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                               at, options | PCRE2_NO_UTF_CHECK, match.get(), nullptr);
        };
        int status = search(0);
        if (status == PCRE2_ERROR_JIT_STACKLIMIT)
            status = search(PCRE2_NO_JIT);
        if (status == PCRE2_ERROR_NOMATCH)
            break;
        if (status < 0)
            throw std::runtime_error("the tokenizer's pattern failed on this text: " +
                                     describe(status));
        const PCRE2_SIZE *found = pcre2_get_ovector_pointer(match.get());
        spans.push_back({found[0], found[1]});
        at = found[1];
        if (found[0] == found[1] && at < text.size())
            at += utf8_length(text[at]);
    }
    return spans;
}

} // namespace generate
