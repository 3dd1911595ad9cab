// Lets the Python tests drive the example's tokenizer.
//
//   tokenize encode FILE   reads lines of hex bytes, and writes a line of ids for each
//   tokenize decode FILE   reads lines of ids, and writes for each the streamed pieces, in hex
#include "tokenizer/tokenizer.hpp"
#include "tokenizer/utf8.hpp"

#include <iostream>
#include <sstream>

namespace {

std::string from_hex(const std::string &hex) {
    std::string bytes;
    for (size_t at = 0; at < hex.size(); at += 2)
        bytes += static_cast<char>(std::stoi(hex.substr(at, 2), nullptr, 16));
    return bytes;
}

void print_hex(const std::string &bytes) {
    const char *digits = "0123456789abcdef";
    for (const unsigned char byte : bytes)
        std::cout << digits[byte / 16] << digits[byte % 16];
    std::cout << ' ';
}

void print_pieces(const generate::Tokenizer &tokenizer, const std::string &line) {
    generate::Utf8Stream stream;
    std::istringstream ids(line);
    for (generate::Token id = 0; ids >> id;)
        print_hex(stream.push(tokenizer.decode(id)));
    print_hex(stream.finish());
}

} // namespace

int main(int argc, char **argv) try {
    if (argc != 3)
        throw std::runtime_error("usage: tokenize encode|decode FILE");
    std::ios::sync_with_stdio(false);
    const std::filesystem::path path = argv[2];
    const generate::Tokenizer tokenizer = path.extension() == ".gguf"
                                              ? generate::read_gguf_tokenizer(path)
                                              : generate::read_tokenizer(path);
    for (std::string line; std::getline(std::cin, line); std::cout << '\n') {
        if (std::string(argv[1]) == "decode")
            print_pieces(tokenizer, line);
        else
            for (const generate::Token id : tokenizer.encode(from_hex(line)))
                std::cout << id << ' ';
    }
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
