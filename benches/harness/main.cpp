// tenon-bench. Start it through benches/run.sh, which sets the environment that the peers need.
#include <algorithm>
#include <exception>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "harness/cases.hpp"
#include "harness/report.hpp"

namespace bench {
namespace {

// Returns what went wrong. One bad row doesn't stop the others, since they help to explain it.
std::vector<std::string> run_table(const std::vector<Work> &works, const Options &options) {
    const Cpus cpus(options.threads);
    const Contender tenon = tenon_contender(options.threads);
    std::vector<Contender> peers{openblas_contender(options.threads),
                                 onednn_contender(options.threads), ggml_contender(options.threads),
                                 pytorch_contender(options.threads)};
    for (const std::string &name : options.left_out) {
        const auto is_named = [&](const Contender &peer) { return peer.name == name; };
        const auto peer = std::find_if(peers.begin(), peers.end(), is_named);
        if (peer == peers.end()) {
            throw std::invalid_argument("'" + name + "' is not among the peers");
        }
        peers.erase(peer);
    }
    print_header(std::cout, tenon, peers, options);
    std::vector<std::string> failures;
    for (const Work &work : works) {
        const std::string where = work.name + ", " + work.sizes_text + ": ";
        try {
            const Row row = measure(work, tenon, peers, cpus, options);
            print_row(std::cout, work, row, options.every_peer);
            for (const std::string &sentence : disagreements(row)) {
                failures.push_back(where + sentence);
            }
        } catch (const std::exception &error) {
            print_failed_row(std::cout, work);
            failures.push_back(where + error.what());
        }
    }
    return failures;
}

int run(const Options &options) {
    if (options.help) {
        std::cout << usage();
        return 0;
    }
    const std::vector<std::string> cases = select_cases(options);
    std::vector<Work> works(cases.size());
    std::transform(cases.begin(), cases.end(), works.begin(), parse_work);
    if (options.list) {
        for (const std::string &text : cases) {
            std::cout << text << '\n';
        }
        return 0;
    }
    const std::vector<std::string> failures = run_table(works, options);
    for (const std::string &failure : failures) {
        std::cerr << "tenon-bench: " << failure << '\n';
    }
    return failures.empty() ? 0 : 1;
}

} // namespace
} // namespace bench

int main(int argc, char **argv) {
    try {
        return bench::run(bench::parse_options({argv + 1, argv + argc}));
    } catch (const std::invalid_argument &error) {
        std::cerr << "tenon-bench: " << error.what() << "\nSee --help.\n";
        return 2;
    } catch (const std::exception &error) {
        std::cerr << "tenon-bench: " << error.what() << '\n';
        return 1;
    }
}
