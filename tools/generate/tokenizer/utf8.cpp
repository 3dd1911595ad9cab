#include "utf8.hpp"

#include <utility>

namespace generate {
namespace {

constexpr const char *replacement = "\xEF\xBF\xBD";

struct Scan {
    enum Kind { whole, cut_short, invalid } kind;
    size_t length;
};

Scan scan_character(std::string_view text) {
    const auto lead = static_cast<unsigned char>(text[0]);
    if (lead >= 0x80 && (lead < 0xC2 || lead > 0xF4))
        return {Scan::invalid, 1};
    // The narrower ranges for a second byte rule out overlong forms, surrogates and values past
    // U+10FFFF.
    int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    const size_t length = utf8_length(text[0]);
    for (size_t i = 1; i < length; ++i, low = 0x80, high = 0xBF) {
        if (i == text.size())
            return {Scan::cut_short, i};
        const auto byte = static_cast<unsigned char>(text[i]);
        if (byte < low || byte > high)
            return {Scan::invalid, i};
    }
    return {Scan::whole, length};
}

} // namespace

size_t utf8_length(char lead) {
    const auto byte = static_cast<unsigned char>(lead);
    return byte < 0x80 ? 1 : byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
}

size_t find_invalid_utf8(std::string_view text) {
    for (size_t at = 0; at < text.size();) {
        const Scan next = scan_character(text.substr(at));
        if (next.kind != Scan::whole)
            return at;
        at += next.length;
    }
    return std::string_view::npos;
}

std::string Utf8Stream::push(std::string_view bytes) {
    pending_ += bytes;
    std::string text;
    std::string_view rest = pending_;
    while (!rest.empty()) {
        const Scan next = scan_character(rest);
        if (next.kind == Scan::cut_short)
            break;
        text += next.kind == Scan::whole ? rest.substr(0, next.length) : replacement;
        rest.remove_prefix(next.length);
    }
    pending_.erase(0, pending_.size() - rest.size());
    return text;
}

std::string Utf8Stream::finish() { return std::exchange(pending_, {}).empty() ? "" : replacement; }

} // namespace generate
