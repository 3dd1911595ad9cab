// The Markdown that a run prints, a row at a time.
#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "harness/row.hpp"

namespace bench {

void print_header(std::ostream &out, const Contender &tenon, const std::vector<Contender> &peers,
                  const Options &options);

/// With `every_peer`, a line for each peer's every variant follows the row.
void print_row(std::ostream &out, const Work &work, const Row &row, bool every_peer);

void print_failed_row(std::ostream &out, const Work &work);

/// One sentence for each peer whose result differs from ours by more than the tolerance.
std::vector<std::string> disagreements(const Row &row);

} // namespace bench
