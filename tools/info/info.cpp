// tenon-info: prints the backends, the CPU's tier, and what each usable backend can do; or what a
// file holds.
#include "list_file.hpp"

#include <tenon.hpp>

#include <algorithm>
#include <iomanip>
#include <iostream>
#include <utility>

namespace {

void print_field(const char *label, const std::string &value) {
    std::cout << "  " << std::left << std::setw(14) << label << value << '\n';
}

void print_backend(const tenon::BackendInfo &info) {
    if (!info.usable) {
        std::cout << '\n' << info.name << ": not usable: " << info.reason << '\n';
        return;
    }
    const bool is_cpu = info.kind == tenon::BackendKind::cpu;
    std::cout << '\n' << info.name << ": " << info.device << '\n';
    print_field(is_cpu ? "tier" : "architecture", info.architecture);
    print_field("features", info.features.empty() ? "none" : info.features);
    if (is_cpu)
        print_field("threads", std::to_string(tenon::threads()));
}

/// A capability's dtypes, each in its own column, and then its conditions.
std::string describe(const tenon::Capability &capability) {
    std::string text;
    for (const tenon::DType dtype : tenon::dtypes()) {
        const std::string name = tenon::name(dtype);
        const auto &have = capability.dtypes;
        text +=
            std::count(have.begin(), have.end(), dtype) > 0 ? name : std::string(name.size(), '.');
        text += ' ';
    }
    const int64_t limit = capability.max_elements;
    text += limit == INT64_MAX ? " no limit" : ' ' + std::to_string(limit);
    if (capability.composed)
        text += ", composed";
    return capability.feature.empty() ? text : text + ", needs " + capability.feature;
}

/// Ops with the same capability share a row, which keeps the table to one screen.
void print_capabilities(tenon::Backend backend) {
    constexpr size_t ops_width = 32;
    struct Row {
        std::string description;
        std::vector<std::string> op_lines;
    };
    std::vector<Row> rows;
    for (const tenon::Capability &capability : backend.capabilities()) {
        const std::string description = describe(capability), op = tenon::name(capability.op);
        const auto row = std::find_if(rows.begin(), rows.end(), [&](const Row &other) {
            return other.description == description;
        });
        if (row == rows.end())
            rows.push_back({description, {op}});
        else if (row->op_lines.back().size() + op.size() + 2 < ops_width)
            row->op_lines.back() += ' ' + op;
        else
            row->op_lines.push_back(op);
    }

    int width = 0;
    for (const Row &row : rows)
        width = std::max(width, static_cast<int>(row.description.size()) + 2);
    std::cout << "\n  " << std::left << std::setw(width) << "dtypes, and the most elements"
              << "ops\n";
    for (Row &row : rows)
        for (const std::string &ops : row.op_lines)
            std::cout << "  " << std::setw(width) << std::exchange(row.description, "") << ops
                      << '\n';
}

} // namespace

int main(int argc, char **argv) try {
    if (argc == 2 && argv[1][0] != '-') {
        list_file(argv[1], std::cout);
        if (!std::cout.flush())
            throw std::runtime_error("can't write to standard output");
        return 0;
    }
    if (argc > 1) {
        const bool help = argv[1] == std::string("--help") || argv[1] == std::string("-h");
        (help ? std::cout : std::cerr)
            << "usage: tenon-info [FILE]\n\nLists the backends, the CPU's tier and the "
               "capabilities; or "
               "the metadata and tensors\nof a safetensors, GGUF, .npy or .npz FILE.\n";
        return help ? 0 : 2;
    }
    // A bad TENON_CPU or TENON_THREADS fails here, with its message.
    const tenon::Backend cpu;
    std::cout << "Tenon " << tenon::version() << ", ABI " << tenon::abi_version() << '\n';
    for (const tenon::BackendInfo &info : tenon::backends()) {
        print_backend(info);
        if (info.usable)
            print_capabilities(tenon::Backend(info.name));
    }
} catch (const std::exception &error) {
    std::cerr << "tenon-info: " << error.what() << '\n';
    return 1;
}
