// Times what a graph costs apart from its arithmetic, through the C ABI: many ops on a tiny tensor
// beside the same calls made eagerly, and recording and planning. An argument names the backend.

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <tenon.h>
#include <vector>

namespace {

constexpr int64_t elements = 16;
using Values = std::array<float, elements>;

void check(tenon_status status) {
    if (status != TENON_OK) {
        std::fprintf(stderr, "error: %s\n", tenon_last_error());
        std::exit(1);
    }
}

struct Operands {
    tenon_backend backend = 0;
    tenon_tensor x = 0, y = 0, half = 0;
};

// Each op takes the result of the one before. One in ten is a math function.
tenon_tensor chain(const Operands &given, int ops) {
    constexpr std::array kinds{TENON_OP_MUL, TENON_OP_ADD, TENON_OP_MUL, TENON_OP_SUB};
    tenon_tensor last = given.x;
    for (int i = 0; i < ops; ++i) {
        tenon_tensor next = 0;
        const tenon_tensor other = i % 3 == 0 ? given.half : given.y;
        check(i % 10 == 9 ? tenon_unary(TENON_OP_TANH, last, TENON_NEW, &next)
                          : tenon_binary(kinds.at(i % 4), last, other, TENON_NEW, &next));
        if (last != given.x) {
            check(tenon_tensor_free(last));
        }
        last = next;
    }
    return last;
}

tenon_graph record(const Operands &given, int ops) {
    const std::array inputs{given.x, given.y};
    tenon_graph graph = 0;
    check(tenon_graph_begin(inputs.data(), inputs.size(), nullptr, &graph));
    const tenon_tensor result = chain(given, ops);
    check(tenon_graph_end(graph, &result, 1));
    check(tenon_tensor_free(result));
    return graph;
}

tenon_tensor replay(const Operands &given, tenon_graph graph) {
    const std::array inputs{given.x, given.y};
    tenon_tensor result = TENON_NEW;
    check(tenon_graph_run(graph, inputs.data(), inputs.size(), &result, 1));
    return result;
}

// The median of five turns, in microseconds for each call of `work`.
double micros(const Operands &given, int repeats, const std::function<void()> &work) {
    std::vector<double> turns;
    for (int turn = 0; turn < 5; ++turn) {
        const auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < repeats; ++i) {
            work();
        }
        check(tenon_synchronize(given.backend));
        const std::chrono::duration<double, std::micro> took =
            std::chrono::steady_clock::now() - start;
        turns.push_back(took.count() / repeats);
    }
    std::sort(turns.begin(), turns.end());
    return turns[2];
}

Values taken(tenon_tensor x) {
    Values values{};
    check(tenon_tensor_read(x, values.data(), sizeof values));
    check(tenon_tensor_free(x));
    return values;
}

} // namespace

int main(int count, char **arguments) {
    Operands given;
    check(tenon_backend_open(count > 1 ? arguments[1] : "cpu", &given.backend));
    Values values{};
    for (tenon_tensor *x : {&given.x, &given.y}) {
        for (size_t i = 0; i < values.size(); ++i) {
            values.at(i) = std::sin(values.at(i) + static_cast<float>(i) + 1);
        }
        check(tenon_tensor_from(given.backend, TENON_F32, &elements, 1, values.data(),
                                sizeof values, x));
    }
    check(tenon_scalar_f64(0.5, &given.half));

    const tenon_graph graph = record(given, 200);
    const Values eager = taken(chain(given, 200)), fused = taken(replay(given, graph));
    const auto agree = [](float a, float b) { return std::abs(a - b) <= 2e-5F; };
    if (!std::equal(eager.begin(), eager.end(), fused.begin(), agree)) {
        std::fprintf(stderr, "error: the graph's results differ from the eager calls'\n");
        return 1;
    }
    const double slow = micros(given, 100, [&] { check(tenon_tensor_free(chain(given, 200))); });
    const double quick =
        micros(given, 2000, [&] { check(tenon_tensor_free(replay(given, graph))); });
    check(tenon_graph_free(graph));
    std::printf("| Work, from C | Time | For each op |\n|---|---:|---:|\n");
    std::printf("| 200 ops on 16 elements, eagerly | %.3g µs | %.3g ns |\n", slow, slow * 5);
    std::printf("| the same as a graph: %.1f times as quick | %.3g µs | %.3g ns |\n", slow / quick,
                quick, quick * 5);
    // A GPU's time for these would be its compiler's.
    for (const int ops : count > 1 ? std::vector<int>{} : std::vector{1000, 10000, 100000}) {
        const double time = micros(given, 1, [&] { check(tenon_graph_free(record(given, ops))); });
        std::printf("| recording, planning and freeing %d ops | %.3g ms | %.3g µs |\n", ops,
                    time / 1000, time / ops);
    }
}
