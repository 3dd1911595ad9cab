// tenon-info: prints the backends, the CPU's tier, and what each usable backend can do.
#include <tenon.hpp>

#include <algorithm>
#include <iomanip>
#include <iostream>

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
    text += capability.max_elements == INT64_MAX ? " none"
                                                 : ' ' + std::to_string(capability.max_elements);
    return capability.feature.empty() ? text : text + ", needs " + capability.feature;
}

/// Ops with the same capability share a row, which keeps the table to one screen.
void print_capabilities(tenon::Backend backend) {
    constexpr size_t ops_width = 34;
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
            row->op_lines.push_back("  " + op);
    }

    std::cout << "\n  " << std::left << std::setw(ops_width) << "ops"
              << "dtypes, then the limit on elements\n";
    for (const Row &row : rows) {
        std::cout << "  " << std::setw(ops_width) << row.op_lines[0] << row.description << '\n';
        for (size_t i = 1; i < row.op_lines.size(); ++i)
            std::cout << "  " << row.op_lines[i] << '\n';
    }
}

} // namespace

int main(int argc, char **argv) try {
    if (argc > 1) {
        const bool help = argv[1] == std::string("--help") || argv[1] == std::string("-h");
        (help ? std::cout : std::cerr)
            << "usage: tenon-info\n\nLists the backends, the CPU's tier and the capabilities.\n";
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
