// The rows of the table.
#pragma once

#include <string>
#include <vector>

#include "harness/options.hpp"

namespace bench {

/// The custom cases, then the standard ones that the filters select. With neither, all of those.
std::vector<std::string> select_cases(const Options &options);

} // namespace bench
