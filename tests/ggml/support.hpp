// What the tests of the plugin share.
#pragma once

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpp.h>
#include <ggml-cpu.h>
#include <ggml.h>

#include <array>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

/// The plugin records a graph in the run before this one.
constexpr int first_fused_run = 5;

inline void expect(bool holds, const std::string &claim) {
    if (!holds)
        throw std::runtime_error("it is not so that " + claim);
}

/// As ggml orders them, fastest first.
using Sizes = std::array<int64_t, 4>;
using Bytes = std::vector<char>;

Bytes bytes_of(const ggml_tensor *tensor);
/// Of a contiguous tensor.
std::vector<float> values_of(const ggml_tensor *tensor);
ggml_backend_ptr ggml_cpu();

/// Builds a random graph. One seed gives the same graph and values every time.
class Graph {
public:
    /// ggml's CPU backend takes few strides, so a reference copies its inputs to contiguous ones.
    Graph(uint32_t seed, bool is_reference);

    operator ggml_context *() const { return context_.get(); }

    /// From `least` to `most`.
    int64_t number(int64_t least, int64_t most);
    bool one_in(int64_t count) { return number(1, count) == 1; }
    template <class T>
    T pick(std::initializer_list<T> choices) {
        return choices.begin()[number(0, static_cast<int64_t>(choices.size()) - 1)];
    }
    int64_t divisor_of(int64_t size);
    /// With rows of whole blocks of `type`.
    Sizes sizes(ggml_type type = GGML_TYPE_F32);

    /// A contiguous tensor whose values are `value(0)`, `value(1)` and so on, by default random
    /// from -1 to 1.
    ggml_tensor *leaf(ggml_type type, const Sizes &sizes,
                      const std::function<float(int64_t)> &value = nullptr);
    /// A view of a larger leaf, often with gaps or with its axes in another order.
    ggml_tensor *view(ggml_type type, const Sizes &sizes, bool keeps_rows = false);
    /// As `view`, for a tensor that is only read.
    ggml_tensor *input(ggml_type type, const Sizes &sizes, bool keeps_rows = false);

    /// Allocates every tensor and gives the leaves their values.
    void place(ggml_backend_buffer_type_t type);
    /// As `place`, with ggml's graph allocator. That reuses the memory of every tensor but the
    /// outputs, which are the last node and some of the leaves.
    void place_tightly(ggml_backend_buffer_type_t type, ggml_cgraph *graph);
    /// Gives the leaves their first values again.
    void refill() const;
    ggml_cgraph *graph_of(ggml_tensor *result) const;
    const std::vector<std::pair<ggml_tensor *, Bytes>> &leaves() const { return leaves_; }

    /// Each value may differ from the reference's by this, times that value if it is above 1.
    double tolerance = 1e-5;

private:
    ggml_context_ptr context_;
    std::vector<ggml_backend_buffer_ptr> buffers_;
    ggml_gallocr_ptr allocator_;
    std::mt19937 random_;
    bool is_reference_;
    std::vector<std::pair<ggml_tensor *, Bytes>> leaves_;
};

/// Throws unless each value is near the reference's.
void compare(const ggml_tensor *ours, const ggml_tensor *reference, double tolerance);

struct Case {
    const char *name;
    ggml_tensor *(*build)(Graph &);
};
/// For each op that the plugin takes.
extern const std::vector<Case> accepted_cases;
extern const std::vector<Case> declined_cases;

struct Check {
    const char *name;
    void (*run)(ggml_backend_t);
};
/// Of buffers, failures, threads and the scheduler.
extern const std::vector<Check> protocol_checks;
