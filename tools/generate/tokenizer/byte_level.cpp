#include "byte_level.hpp"

#include "utf8.hpp"

#include <array>
#include <unordered_map>

namespace generate {
namespace {

struct Alphabet {
    std::array<std::string, 256> letter_of;
    std::unordered_map<std::string, char> byte_of;
};

const Alphabet &alphabet() {
    static const Alphabet table = [] {
        Alphabet made;
        // Visible Latin-1 characters spell themselves. The rest are numbered from U+0100.
        unsigned spare = 0x100;
        for (unsigned byte = 0; byte < 256; ++byte) {
            const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
            const unsigned code = visible ? byte : spare++;
            std::string &letter = made.letter_of[byte];
            if (code < 0x80)
                letter = {static_cast<char>(code)};
            else
                letter = {static_cast<char>(0xC0 | code >> 6), static_cast<char>(0x80 | code % 64)};
            made.byte_of[letter] = static_cast<char>(byte);
        }
        return made;
    }();
    return table;
}

} // namespace

std::string to_alphabet(std::string_view bytes) {
    std::string text;
    for (const char byte : bytes)
        text += alphabet().letter_of[static_cast<unsigned char>(byte)];
    return text;
}

std::string from_alphabet(std::string_view token) {
    std::string bytes;
    for (size_t at = 0; at < token.size(); at += utf8_length(token[at])) {
        const auto found =
            alphabet().byte_of.find(std::string(token.substr(at, utf8_length(token[at]))));
        if (found == alphabet().byte_of.end())
            return std::string(token);
        bytes += found->second;
    }
    return bytes;
}

} // namespace generate
