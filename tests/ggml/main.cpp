// ggml-graphs PLUGIN DEVICE SEEDS [CASE]
//
// Checks one of the plugin's devices against ggml's CPU backend, on that many random graphs of each
// kind. CASE picks those whose names start with it.
#include "support.hpp"

#include <dlfcn.h>
#include <iostream>

namespace {

ggml_backend_ptr open_device(const char *plugin, const std::string &name) {
    void *library = dlopen(plugin, RTLD_NOW);
    if (library == nullptr)
        throw std::runtime_error(dlerror());
    ggml_backend_reg_t registry =
        reinterpret_cast<ggml_backend_reg_t (*)()>(dlsym(library, "ggml_backend_init"))();
    expect(registry != nullptr, "the plugin started");
    for (size_t i = 0; i < ggml_backend_reg_dev_count(registry); ++i)
        if (ggml_backend_dev_t it = ggml_backend_reg_dev_get(registry, i);
            name == ggml_backend_dev_name(it)) {
            std::cout << name << ": " << ggml_backend_dev_description(it) << '\n';
            return ggml_backend_ptr(ggml_backend_dev_init(it, nullptr));
        }
    throw std::runtime_error("the plugin has no device " + name);
}

void check_accepted(ggml_backend_t backend, const Case &kind, uint32_t seed) {
    Graph ours(seed, false), theirs(seed, true);
    ggml_tensor *result = kind.build(ours), *reference = kind.build(theirs);
    ggml_cgraph *graph = ours.graph_of(result);
    for (int i = 0; i < ggml_graph_n_nodes(graph); ++i)
        expect(ggml_backend_supports_op(backend, ggml_graph_node(graph, i)),
               "each node is accepted");

    ggml_backend_buffer_type_t plain = ggml_backend_cpu_buffer_type();
    const bool borrows = seed % 2 == 1 && ggml_backend_supports_buft(backend, plain);
    ggml_backend_buffer_type_t type =
        borrows ? plain : ggml_backend_get_default_buffer_type(backend);
    const bool is_tight = seed % 3 == 2;
    if (is_tight)
        ours.place_tightly(type, graph);
    else
        ours.place(type);
    theirs.place(plain);
    expect(ggml_backend_graph_compute(ggml_cpu().get(), theirs.graph_of(reference)) ==
               GGML_STATUS_SUCCESS,
           "ggml computed it");
    const auto compare_all = [&] {
        if (result->view_src == nullptr)
            compare(result, reference, ours.tolerance);
        else
            compare(result->view_src, reference->view_src, ours.tolerance);
        // Nothing else was written.
        for (size_t i = 0; i < ours.leaves().size(); ++i) {
            const ggml_tensor *leaf = ours.leaves()[i].first;
            if (!is_tight ||
                (leaf->data != nullptr && (leaf->flags & GGML_TENSOR_FLAG_OUTPUT) != 0))
                compare(leaf, theirs.leaves()[i].first, ours.tolerance);
        }
    };
    // Most of those in tight memory go on to be recorded and replayed, and a few of the others.
    const int runs = seed % 6 == 2 || seed % 12 == 11 || seed % 30 == 9 ? first_fused_run : 1;
    for (int run = 1; run <= runs; ++run) {
        if (run > 1)
            ours.refill();
        expect(ggml_backend_graph_compute(backend, graph) == GGML_STATUS_SUCCESS,
               "Tenon computed it");
        if (run == 1 || run >= first_fused_run - 1)
            compare_all();
    }
}

void check_declined(ggml_backend_t backend, const Case &kind) {
    Graph g(0, false);
    ggml_tensor *result = kind.build(g);
    expect(!ggml_backend_supports_op(backend, result), "it is declined");
    g.place(ggml_backend_get_default_buffer_type(backend));
    expect(ggml_backend_graph_compute(backend, g.graph_of(result)) == GGML_STATUS_FAILED,
           "computing it all the same fails");
}

bool run(const std::vector<std::string> &arguments) {
    expect(arguments.size() == 3 || arguments.size() == 4, "it got PLUGIN DEVICE SEEDS [CASE]");
    // Many failures are meant, so the log is shown only with one that is not.
    static std::string log;
    ggml_log_set([](ggml_log_level, const char *text, void *) { log += text; }, nullptr);
    const ggml_backend_ptr backend = open_device(arguments[0].c_str(), arguments[1]);
    int ran = 0, failed = 0;
    const auto attempt = [&](const std::string &name, const std::function<void()> &body) {
        if (arguments.size() == 4 && name.rfind(arguments[3], 0) != 0)
            return;
        log.clear();
        ++ran;
        try {
            body();
        } catch (const std::exception &error) {
            std::cout << "FAILED " << name << ": " << error.what() << '\n' << log << std::flush;
            ++failed;
        }
    };
    for (const Case &kind : accepted_cases)
        for (uint32_t seed = 0; seed < std::stoul(arguments[2]); ++seed)
            attempt(kind.name + (", seed " + std::to_string(seed)),
                    [&] { check_accepted(backend.get(), kind, seed); });
    for (const Case &kind : declined_cases)
        attempt(kind.name, [&] { check_declined(backend.get(), kind); });
    for (const Check &check : protocol_checks)
        attempt(check.name, [&] { check.run(backend.get()); });
    std::cout << ran - failed << " passed, " << failed << " failed\n";
    return ran > 0 && failed == 0;
}

} // namespace

int main(int argc, char **argv) {
    try {
        return run({argv + 1, argv + argc}) ? 0 : 1;
    } catch (const std::exception &error) {
        std::cerr << "ggml-graphs: " << error.what() << '\n';
        return 1;
    }
}
