#include "harness/report.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <iomanip>
#include <sstream>
#include <string_view>

namespace bench {
namespace {

struct Column {
    std::string_view title;
    std::size_t width;
    bool numeric;
};

constexpr std::array<Column, 9> columns{{{"Work", 27, false},
                                         {"Shape", 15, false},
                                         {"Tenon", 8, true},
                                         {"Rate", 13, true},
                                         {"Of limit", 12, true},
                                         {"Best peer", 20, false},
                                         {"Its time", 8, true},
                                         {"Ratio", 6, true},
                                         {"To OpenBLAS", 11, true}}};

using Cells = std::array<std::string, columns.size()>;

// Above this, the second digit of a ratio means little.
constexpr double noisy_spread = 0.1;

void print_cells(std::ostream &out, const Cells &cells) {
    for (std::size_t i = 0; i < cells.size(); ++i) {
        const std::string &cell = cells.at(i);
        // Counts characters and not bytes, for the sake of "µs".
        const auto length = static_cast<std::size_t>(std::count_if(
            cell.begin(), cell.end(), [](unsigned char byte) { return (byte & 0xc0U) != 0x80U; }));
        const Column &column = columns.at(i);
        const std::string padding(std::max(column.width, length) - length, ' ');
        out << "| " << (column.numeric ? padding + cell : cell + padding) << ' ';
    }
    out << "|\n" << std::flush;
}

std::string fixed(double value, int decimals) {
    std::ostringstream text;
    text << std::fixed << std::setprecision(decimals) << value;
    return text.str();
}

std::string three_digits(double value) {
    if (value >= 99.95) {
        return fixed(value, 0);
    }
    return fixed(value, value >= 9.995 ? 1 : 2);
}

std::string duration(double seconds) {
    double value = seconds * 1e9;
    for (const char *unit : {" ns", " µs", " ms"}) {
        if (value < 999.5) {
            return three_digits(value) + unit;
        }
        value /= 1000;
    }
    return three_digits(value) + " s";
}

std::string rate(const Amount &amount, const Timing &timing) {
    return three_digits(amount.count / timing.seconds / 1e9) + " " + std::string(amount.unit);
}

std::string ratio(const Timing &ours, const Timing &theirs) {
    const bool noisy = std::max(ours.spread, theirs.spread) > noisy_spread;
    return (noisy ? "~" : "") + fixed(theirs.seconds / ours.seconds, 2);
}

std::string share_of_limit(const Row &row, const Timing &timing) {
    if (row.limit_name.empty()) {
        return "";
    }
    return fixed(100 * row.amount.count / timing.seconds / row.limit_rate, 0) + "% of " +
           std::string(row.limit_name);
}

std::string label(const PeerResult &peer) {
    return peer.variant.empty() ? peer.library : peer.library + " " + peer.variant;
}

std::string gap(const PeerResult &peer) {
    std::ostringstream text;
    text << std::scientific << std::setprecision(1) << peer.difference << " of " << peer.tolerance;
    return text.str();
}

} // namespace

void print_header(std::ostream &out, const Contender &tenon, const std::vector<Contender> &peers,
                  const Options &options) {
    out << "- CPU: " << cpu_name() << "\n- Threads: " << options.threads << '\n';
    out << "- " << tenon.name << ": " << tenon.version << '\n';
    for (const Contender &peer : peers) {
        out << "- " << peer.name << ": " << peer.version << '\n';
    }
    out << "\nA ratio is the peer's time over Tenon's, so above 1 Tenon is faster. "
           "`~` marks rounds that spread by over "
        << fixed(100 * noisy_spread, 0) << "%." << (options.quick ? " This is a quick run." : "")
        << "\n\n";
    Cells titles;
    Cells rules;
    for (std::size_t i = 0; i < columns.size(); ++i) {
        const Column &column = columns.at(i);
        titles.at(i) = column.title;
        rules.at(i) = std::string(column.width - 1, '-') + (column.numeric ? ':' : '-');
    }
    print_cells(out, titles);
    print_cells(out, rules);
}

void print_row(std::ostream &out, const Work &work, const Row &row, bool every_peer) {
    const PeerResult &best = row.peers.front();
    const auto openblas = std::find_if(row.peers.begin(), row.peers.end(),
                                       [](const auto &peer) { return peer.library == "OpenBLAS"; });
    print_cells(out,
                {work.name, work.sizes_text, duration(row.ours.seconds), rate(row.amount, row.ours),
                 share_of_limit(row, row.ours), label(best), duration(best.timing.seconds),
                 disagreements(row).empty() ? ratio(row.ours, best.timing) : "DIFFER",
                 openblas == row.peers.end() ? "" : ratio(row.ours, openblas->timing)});
    if (!every_peer) {
        return;
    }
    for (const PeerResult &peer : row.peers) {
        print_cells(out, {"  off by " + gap(peer), "", "", rate(row.amount, peer.timing),
                          share_of_limit(row, peer.timing), label(peer),
                          duration(peer.timing.seconds), ratio(row.ours, peer.timing), ""});
    }
}

void print_failed_row(std::ostream &out, const Work &work) {
    print_cells(out, {work.name, work.sizes_text, "", "", "", "", "", "FAILED", ""});
}

std::vector<std::string> disagreements(const Row &row) {
    std::vector<std::string> sentences;
    for (const PeerResult &peer : row.peers) {
        if (!peer.agrees()) {
            sentences.push_back("Tenon and " + label(peer) + " differ by " + gap(peer) +
                                " allowed");
        }
    }
    return sentences;
}

} // namespace bench
