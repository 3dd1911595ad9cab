// Token ids, and how well a model predicts them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <string>
#include <vector>

using Tokens = std::vector<std::int32_t>;

/// The arguments from `first` on.
inline Tokens ids_from(const std::vector<std::string> &arguments, std::ptrdiff_t first) {
    Tokens ids(arguments.end() - arguments.begin() - first);
    std::transform(arguments.begin() + first, arguments.end(), ids.begin(),
                   [](const std::string &id) { return std::stoi(id); });
    return ids;
}

/// Feeds the tokens one at a time to `logits_after`, and prints minus the logarithm of the
/// probability that it gives each next one.
template <typename Model>
void print_surprises(const Tokens &tokens, Model logits_after) {
    for (std::size_t i = 1; i < tokens.size(); ++i) {
        const std::vector<float> logits = logits_after(tokens[i - 1]);
        const double largest = *std::max_element(logits.begin(), logits.end());
        const auto add = [&](double sum, float logit) { return sum + std::exp(logit - largest); };
        const double total = std::accumulate(logits.begin(), logits.end(), 0.0, add);
        const double chosen = logits.at(static_cast<std::size_t>(tokens[i]));
        std::cout << std::setprecision(9) << std::log(total) + largest - chosen << '\n';
    }
}
