// The byte-level alphabet: a vocabulary spells each of the 256 bytes as one printable character.
#pragma once

#include <string>
#include <string_view>

namespace generate {

std::string to_alphabet(std::string_view bytes);

/// The inverse. A token with a character outside the alphabet, as an added token may have, stands
/// for itself.
std::string from_alphabet(std::string_view token);

} // namespace generate
