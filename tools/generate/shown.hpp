// A file's text as it goes into a message.
#pragma once

#include <algorithm>
#include <string>

namespace generate {

/// In quotes, short, and with nothing that a terminal would act on.
inline std::string shown(const std::string &text) {
    std::string start = text.substr(0, 80);
    std::replace_if(
        start.begin(), start.end(), [](unsigned char byte) { return byte < ' ' || byte > '~'; },
        '?');
    return '"' + start + (start.size() < text.size() ? "...\"" : "\"");
}

} // namespace generate
