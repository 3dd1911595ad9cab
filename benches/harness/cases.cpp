#include "harness/cases.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string_view>

namespace bench {
namespace {

// A star marks a headline case.
constexpr std::array standard_cases{
    // What a language model spends its time on.
    "*matmul f32 128x128x128",
    "matmul f32 256x256x256",
    "*matmul f32 512x512x512",
    "matmul f32 1024x1024x1024",
    "*matmul f32 2048x2048x2048",
    "linear q4_0 1x4096x4096",
    "*linear q4_0 1x4096x4096 memory",
    "linear q4_0 8x4096x4096",
    "*linear q4_0 128x4096x4096",
    "linear q8_0 1x4096x4096",
    "*linear q8_0 1x4096x4096 memory",
    "linear q8_0 8x4096x4096",
    "*linear q8_0 128x4096x4096",
    "linear q4_k 1x4096x4096",
    "linear q4_k 1x4096x4096 memory",
    "*linear q4_k 128x4096x4096",
    "linear q5_k 1x4096x4096",
    "linear q5_k 1x4096x4096 memory",
    "linear q5_k 128x4096x4096",
    "linear q6_k 1x4096x4096",
    "linear q6_k 1x4096x4096 memory",
    "linear q6_k 128x4096x4096",
    "linear q4_1 1x4096x4096",
    "linear q4_1 128x4096x4096",
    "linear q5_0 1x4096x4096",
    "linear q5_0 128x4096x4096",
    "linear q5_1 1x4096x4096",
    "linear q5_1 128x4096x4096",
    "*softmax f32 1024x4096",
    "softmax f32 64x1000",
    "*attention f32 8x1024x1024x64 causal",
    "*attention f16 8x1x4096x64",
    // SmolLM2-135M's sizes.
    "linear q4_0 1x576x1536 memory",
    "linear q4_0 512x576x1536",
    "attention f16 9x512x512x64 causal kv=3",
    "attention f16 9x1x640x64 kv=3",
    // Small, odd, transposed, skinny, batched and f64 products.
    "*matmul f32 32x32x32",
    "matmul f32 64x64x64",
    "matmul f32 67x61x71",
    "*matmul f32 257x255x259",
    "*matmul f32 1009x997x1013",
    "*matmul f32 512x512x512 nt",
    "*matmul f32 512x512x512 tn",
    "matmul f32 512x512x512 tt",
    "matmul f32 2048x2048x1",
    "*matmul f32 1x2048x2048",
    "matmul f32 4096x8x8x8",
    "*matmul f32 64x64x64x64",
    "matmul f32 8x256x256x256",
    "matmul f64 32x32x32",
    "matmul f64 128x128x128",
    "matmul f64 257x255x259",
    "matmul f64 512x512x512 nt",
    "*matmul f64 1024x1024x1024",
    "matmul f64 2048x2048x2048",
    "*matmul i32 512x512x512",
    // Dense weights.
    "linear f32 1x4096x4096 memory",
    "*linear f32 2x4096x4096",
    "*linear f32 8x4096x4096",
    "*linear f32 32x4096x4096",
    "linear f32 64x4096x4096",
    "linear bf16 1x4096x4096 f32 memory",
    "*linear bf16 128x4096x4096",
    "linear f16 1x4096x4096 f32 memory",
    "*linear f16 128x4096x4096",
    // One pass or a few: 1024x4096 is past the second-level cache, and 64x1000 within it.
    "*rms_norm f32 1024x4096",
    "rms_norm f32 64x1000",
    "*layer_norm f32 1024x4096",
    "layer_norm f32 64x1000",
    "*add f32 1024x4096",
    "add f32 64x1000",
    "add f32 1024x4096 row",
    "mul f32 1024x4096 column",
    "add f32 1024x4096 nt",
    "exp f32 1024x4096",
    "*gelu f32 1024x4096",
    "silu f32 1024x4096",
    "tanh f32 1024x4096",
    "*cast f32 1024x4096 f16",
    "cast f16 1024x4096 f32",
    "cast f32 1024x4096 bf16",
    "cast bf16 1024x4096 f32",
    "cast f32 1024x4096 i32",
    "sum f32 1024x4096",
    "*sum f32 1024x4096 axis=0",
    "sum f32 1024x4096 axis=1",
    "max f32 1024x4096 axis=0",
    "max f32 1024x4096 axis=1",
    "argmax f32 1024x4096 axis=1",
    "*transpose f32 1024x4096",
    "transpose f32 1009x997",
    "transpose f16 1024x4096",
    // The cost of a call.
    "add f32 1x16 allocate",
};

bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

} // namespace

std::vector<std::string> select_cases(const Options &options) {
    std::vector<std::string> listed;
    for (const std::string_view text : standard_cases) {
        if (text.front() == '*') {
            listed.emplace_back(text.substr(1));
        } else if (!options.headline) {
            listed.emplace_back(text);
        }
    }
    if (options.filters.empty() && options.custom_cases.empty()) {
        return listed;
    }
    for (const std::string &filter : options.filters) {
        if (std::none_of(listed.begin(), listed.end(),
                         [&](const std::string &text) { return contains(text, filter); })) {
            throw std::invalid_argument("no case contains '" + filter + "'; --list shows them");
        }
    }
    std::vector<std::string> selected = options.custom_cases;
    for (const std::string &text : listed) {
        if (std::any_of(options.filters.begin(), options.filters.end(),
                        [&](const std::string &filter) { return contains(text, filter); })) {
            selected.emplace_back(text);
        }
    }
    return selected;
}

} // namespace bench
