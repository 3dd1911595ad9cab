// Unicode regular expressions, on PCRE2.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;

namespace generate {

struct Span {
    size_t begin, end;
};

class Regex {
public:
    enum class Syntax { pattern, literal };

    explicit Regex(std::string_view source, Syntax syntax = Syntax::pattern);

    /// Every match, from left to right. `text` must be valid UTF-8.
    std::vector<Span> find_all(std::string_view text) const;

private:
    std::shared_ptr<pcre2_real_code_8> code_;
};

} // namespace generate
