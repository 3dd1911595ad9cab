// The command line.
#pragma once

#include <tenon.hpp>

#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace generate {

struct Options {
    std::filesystem::path model;
    std::string prompt;
    int64_t tokens = 64;
    std::optional<tenon::DType> dtype;
    std::optional<std::string> pre_tokenizer;
    std::string backend = "auto";
    bool help = false;
};

struct UsageError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

extern const char *const usage;

/// `arguments` are those after the program's name. Throws UsageError.
Options parse_options(const std::vector<std::string> &arguments);

} // namespace generate
