// The command line.
#pragma once

#include <string>
#include <vector>

namespace bench {

struct Options {
    int threads = 1;
    std::vector<std::string> filters;
    std::vector<std::string> custom_cases;
    std::vector<std::string> left_out; ///< peers
    bool headline = false;
    bool quick = false;
    bool every_peer = false;
    bool list = false;
    bool help = false;
};

/// Throws std::invalid_argument, with the reason.
Options parse_options(const std::vector<std::string> &arguments);

std::string usage();

} // namespace bench
