// Checking UTF-8, and cutting a stream of bytes at whole characters.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace generate {

/// The length of the character that starts with `lead`, in valid UTF-8.
size_t utf8_length(char lead);

/// The offset of the first byte that is not valid UTF-8, or `npos`.
size_t find_invalid_utf8(std::string_view text);

/// A token may end in the middle of a character. This holds such a tail back until it is whole.
class Utf8Stream {
public:
    /// The text that `bytes` completes. Each invalid sequence becomes U+FFFD.
    std::string push(std::string_view bytes);
    /// U+FFFD if the stream ends inside a character, and otherwise nothing.
    std::string finish();

private:
    std::string pending_;
};

} // namespace generate
