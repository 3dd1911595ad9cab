#include "harness/options.hpp"

#include <charconv>
#include <cstddef>
#include <map>
#include <stdexcept>

#include "harness/work.hpp"

namespace bench {
namespace {

int parse_threads(const std::string &text) {
    constexpr int most_threads = 512; // ggml's limit
    int threads = 0;
    const char *end = text.data() + text.size();
    if (std::from_chars(text.data(), end, threads).ptr != end || threads < 1 ||
        threads > most_threads) {
        throw std::invalid_argument("--threads takes 1 to " + std::to_string(most_threads) +
                                    ", not '" + text + "'");
    }
    return threads;
}

} // namespace

Options parse_options(const std::vector<std::string> &arguments) {
    Options options;
    const std::map<std::string, std::vector<std::string> *> lists{{"--only", &options.filters},
                                                                  {"--case", &options.custom_cases},
                                                                  {"--without", &options.left_out}};
    const std::map<std::string, bool *> flags{{"--headline", &options.headline},
                                              {"--quick", &options.quick},
                                              {"--every-peer", &options.every_peer},
                                              {"--list", &options.list},
                                              {"--help", &options.help}};
    for (std::size_t i = 0; i < arguments.size(); ++i) {
        const std::string &option = arguments[i];
        const auto value = [&] {
            if (++i == arguments.size()) {
                throw std::invalid_argument(option + " needs a value");
            }
            return arguments[i];
        };
        if (option == "--threads") {
            options.threads = parse_threads(value());
        } else if (lists.count(option) != 0) {
            lists.at(option)->push_back(value());
        } else if (flags.count(option) != 0) {
            *flags.at(option) = true;
        } else {
            throw std::invalid_argument("unknown option '" + option + "'");
        }
    }
    return options;
}

std::string usage() {
    return R"(Times Tenon beside OpenBLAS, oneDNN, ggml and PyTorch, and compares their results.

usage: benches/run.sh [OPTION]...
       benches/run.sh --model [--help]   a language model, beside llama.cpp
       benches/run.sh --scaling          Tenon alone, on more and more threads
       benches/run.sh --avx2 [OPTION]... everyone capped to AVX2
  --threads N    threads for every library (default 1)
  --only TEXT    only the cases that contain TEXT; may be repeated
  --case CASE    time this case instead of the list; may be repeated
  --headline     only the main cases of each kind
  --without PEER leave out OpenBLAS, oneDNN, ggml or PyTorch; may be repeated
  --quick        fewer and shorter rounds
  --every-peer   also show each peer's time, and how far its result is from ours
  --list         print the selected cases and stop

A case is one of:
)" + std::string(work_grammar);
}

} // namespace bench
