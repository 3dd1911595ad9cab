// What the table of cases can't show about the MLX backend: threads, memory, fork and limits.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include "support.hpp"

#include <atomic>
#include <cfenv>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <limits>
#include <thread>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace {

Backend mlx() { return Backend("mlx"); }

/// The most memory that this process has had, in MiB. ctest gives each test its own process.
double peak_memory() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
    return static_cast<double>(usage.ru_maxrss) / (1 << 20);
#else
    return static_cast<double>(usage.ru_maxrss) / (1 << 10);
#endif
}

/// 0 where there is no /proc to ask.
ptrdiff_t thread_count() {
    std::error_code ignored;
    return std::distance(std::filesystem::directory_iterator("/proc/self/task", ignored), {});
}

bool all_are(const Tensor &x, double value) { return all(x == value).item<bool>(); }

using Tensors = std::vector<Tensor>;

/// Runs `body` as a graph of one input, often enough for its groups to be compiled, and checks that
/// the last run gives the bits that its ops give on `other`.
template <class Body>
void check_as_graph(const Tensor &x, const Tensor &other, int runs, Body body) {
    tenon_graph graph = 0;
    const tenon_tensor first = x.handle();
    REQUIRE(tenon_graph_begin(&first, 1, nullptr, &graph) == TENON_OK);
    Tensors outputs = body(x);
    std::vector<tenon_tensor> handles;
    for (const Tensor &output : outputs)
        handles.push_back(output.handle());
    REQUIRE(tenon_graph_end(graph, handles.data(), handles.size()) == TENON_OK);
    const auto run = [&](const Tensor &input) {
        const tenon_tensor handle = input.handle();
        std::fill(handles.begin(), handles.end(), TENON_NEW);
        CHECK(tenon_graph_run(graph, &handle, 1, handles.data(), handles.size()) == TENON_OK);
        std::transform(handles.begin(), handles.end(), outputs.begin(), Tensor::adopt);
    };
    for (int i = 0; i < runs; ++i)
        run(x);
    std::thread(run, std::cref(other)).join();
    const Tensors expected = body(other);
    for (size_t i = 0; i < expected.size(); ++i) {
        const Values a = outputs[i].to_vector<double>(), b = expected[i].to_vector<double>();
        CHECK(std::equal(a.begin(), a.end(), b.begin(), b.end(), [](double p, double q) {
            return std::isnan(p) ? std::isnan(q) : p == q && std::signbit(p) == std::signbit(q);
        }));
    }
    CHECK(tenon_graph_free(graph) == TENON_OK);
}

/// Has MLX keep its kernels in a new folder, so that it has to compile them, and turns the log on.
struct FreshKernels {
    std::string folder = (std::filesystem::temp_directory_path() / "tenon-mlx-XXXXXX").string();

    FreshKernels() {
        REQUIRE(mkdtemp(folder.data()) != nullptr);
        setenv("TMPDIR", folder.c_str(), 1);
        setenv("TENON_LOG", "1", 1);
    }
    ~FreshKernels() {
        std::error_code ignored;
        std::filesystem::remove_all(folder, ignored);
    }
};

/// Results that are lost if a constant is rounded, a NaN is dropped or a cast is skipped.
void check_a_chain() {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    const Values edges{0.1, -0.0, 1e-40, 3e38, -100, infinity, std::nan(""), 2049};
    const Tensor other = tensor(edges, mlx()).astype(DType::f32).reshape({2, 4});
    check_as_graph(ones({2, 4}, DType::f32, mlx()), other, 7000, [](const Tensor &x) {
        const Tensor y = maximum(x * 1.2345678901234567, -infinity);
        return Tensors{y, exp(y).astype(DType::f16).astype(DType::f32) - x};
    });
}

} // namespace

TEST_CASE("threads") {
    const Tensor shared = full({16, 16}, 2, DType::f32, mlx());
    const Tensor rows = zeros({8, 16}, DType::i32, mlx());
    const ptrdiff_t before = thread_count();
    std::atomic<int> wrong = 0;
    // Each round has new threads, which take over the tensors of threads that have ended.
    std::vector<Tensor> carried(8, shared);
    for (int round = 1; round <= 5; ++round) {
        std::vector<std::thread> threads;
        threads.reserve(8);
        for (int i = 0; i < 8; ++i)
            threads.emplace_back([&, i] {
                for (int step = 0; step < 20; ++step) {
                    carried[i] = carried[i] + 1;
                    rows[i] += i;
                    wrong += all_are(matmul(shared, shared) + step, 64 + step) ? 0 : 1;
                }
                carried[i] = carried[i] + 1;
            });
        for (std::thread &thread : threads)
            thread.join();
    }
    CHECK(wrong == 0);
    for (int i = 0; i < 8; ++i) {
        CHECK(all_are(carried[i], 107));
        CHECK(all_are(rows[i], 100 * i));
    }
    // A thread that was just joined may still be listed.
    CHECK(thread_count() <= before + 8);
}

TEST_CASE("flat-memory") {
    // Nothing is read until the end. Kept alive, each kind of step would take over 600 MiB.
    const std::vector<float> ones(1 << 14, 1);
    Tensor chain = zeros({1 << 14}, DType::f32, mlx());
    const Tensor rows = zeros({4, 1 << 14}, DType::f32, mlx());
    const auto run = [&](int steps) {
        for (int step = 0; step < steps; ++step) {
            const Tensor uploaded = tensor(ones, mlx());
            chain = chain + uploaded;
            rows[step % 4] += uploaded;
        }
    };
    run(1000);
    const double before = peak_memory();
    const uint64_t in_use = mlx().memory().in_use;
    run(10'000);
    CHECK(mlx().memory().in_use == in_use);
    CHECK(all_are(chain, 11'000));
    CHECK(all_are(rows, 2750));
    CHECK(peak_memory() - before < 48);
}

TEST_CASE("long-graph") {
    // Here the nodes would be all of the memory: over 50 MiB.
    Tensor count = zeros({}, DType::i32, mlx());
    const Tensor one = full({}, 1, DType::i32, mlx());
    const double before = peak_memory();
    for (int step = 0; step < 100'000; ++step)
        count = count + one;
    CHECK(count.item<int32_t>() == 100'000);
    CHECK(peak_memory() - before < 16);
}

TEST_CASE("laziness") {
    // Computing this would take 1 GiB, and nothing needs it.
    const Tensor column = full({1 << 14, 1}, 1, DType::f32, mlx());
    mlx().synchronize();
    const double before = peak_memory();
    (void)(column + column.transpose());
    CHECK(all_are(column, 1));
    mlx().synchronize();
    CHECK(peak_memory() - before < 64);
}

TEST_CASE("writes-after-reads") {
    // Pending results have the values that their operands had at the call.
    const Tensor x = arange(6, DType::f32, mlx()).reshape({2, 3});
    const Tensor column = x.select(1, 1), doubled = x * 2, copied = copy(x);
    const Tensor indices = tensor<int32_t>({1}, mlx()), taken = take(x, indices, 0);
    column += 10;
    indices.assign(99);
    CHECK(holds(x.transpose(), {0, 3, 11, 14, 2, 5}));
    CHECK(holds(doubled, {0, 2, 4, 6, 8, 10}));
    CHECK(holds(copied, {0, 1, 2, 3, 4, 5}));
    CHECK(holds(taken, {3, 4, 5}));
    x.assign(7);
    CHECK(holds(column, {7, 7}));
}

TEST_CASE("rows-in-place") {
    // A write that copied the tensor would double the memory.
    const Tensor x = zeros({64, 1 << 18}, DType::f32, mlx());
    mlx().synchronize();
    const double before = peak_memory();
    for (int i = 1; i < 20; ++i) {
        x[i] = x[i - 1];
        x[i] += 1;
    }
    CHECK(all_are(x[19], 19));
    CHECK(all_are(x[20], 0));
    CHECK(peak_memory() - before < 32);
}

TEST_CASE("errors-at-the-call") {
    const Tensor x = arange(3, DType::f32, mlx()), target = full({1}, 9, DType::f32, mlx());
    const Tensor computed = tensor<int64_t>({1}, mlx()) + 2;
    CHECK_THROWS_WITH(take(x, computed, 0, into(target)),
                      "take: index 3 is out of range for axis 0 of x, which is [3]");
    CHECK(failure([&] { scatter_add(x, -4, 1, 0, into(x)); }) == Status::index);
    CHECK(failure([&] { add(x, arange(3, DType::f32)); }) == Status::backend);
    CHECK(failure([&] { x.data<float>(); }) != Status::ok);
    mlx().synchronize();
    CHECK(holds(target, {9}));
    CHECK(holds(x, {0, 1, 2}));
}

TEST_CASE("limits") {
    const int64_t most = INT32_MAX;
    CHECK(mlx().supports(Op::add, {DType::u8}, most));
    CHECK(!mlx().supports(Op::add, {DType::u8}, most + 1));
    const Tensor one = ones({1}, DType::u8, mlx());
    CHECK(failure([&] { sum(one.broadcast_to({most + 1})); }) == Status::unsupported);
    CHECK(sum(ones({0, int64_t{1} << 40}, DType::f32, mlx())).item<float>() == 0);

    mlx().set_memory_limit(1 << 20);
    CHECK(failure([] { zeros({1 << 20}, DType::f32, mlx()); }) == Status::memory);
    CHECK(holds(zeros({2}, DType::f32, mlx()) + 1, {1, 1}));
    const MemoryStats stats = mlx().memory();
    CHECK(stats.in_use + stats.cached <= stats.limit);
}

TEST_CASE("integer-products") {
    // Every term wraps. Multiplied out at once, they would take 512 MiB.
    const int64_t m = 256, k = 2048;
    const Tensor a = (arange(m * k, DType::i32) * 1'234'567).reshape({m, k});
    const Tensor b = (arange(k * m, DType::i32) * -7'654'321).reshape({k, m});
    const Tensor expected = matmul(a, b), on_a = a.to(mlx()), on_b = b.to(mlx());
    const double before = peak_memory();
    CHECK(all(matmul(on_a, on_b).to(Backend()) == expected).item<bool>());
    CHECK(peak_memory() - before < 128);
}

TEST_CASE("pieces") {
    // Each of these is too large for one temporary array.
    const Tensor tall = full({3000, 1}, 255, DType::u8, mlx()).broadcast_to({3000, 513});
    CHECK(all_are(matmul(tall.slice(0, {0, 2000}), tall.transpose()), 513 % 256));

    const Tensor w = uniform({4100, 256}, -1, 1, 1).astype(DType::q6_k);
    const Tensor wide = concat(std::vector<Tensor>(16, w), 1), x = uniform({1, 4096}, -1, 1, 2);
    const Tensor product = linear(x.to(mlx()), wide.to(mlx())).to(Backend());
    CHECK(max(abs(product - linear(x, wide.astype(DType::f32)))).item<float>() < 1e-3);
}

TEST_CASE("narrow-indices") {
    // As i32 they would take 32 MiB, and the updates as much.
    const Tensor narrow = full({1 << 11, 1 << 12}, 3, DType::u8, mlx());
    const Tensor repeated = full({1 << 11, 1}, -1, DType::i64, mlx()).broadcast_to(narrow.shape());
    const Tensor x = zeros({4}, DType::f32, mlx()), bytes = arange(4, DType::u8, mlx());
    mlx().synchronize();
    const double before = peak_memory();
    for (const Tensor &indices : {narrow, repeated}) {
        CHECK(min(take(bytes, indices, 0)).item<uint8_t>() == 3);
        CHECK(min(take_along(bytes.reshape({4, 1}), indices, 0)).item<uint8_t>() == 3);
        CHECK(holds(scatter(x, indices, 2, 0), {0, 0, 0, 2}));
        CHECK(holds(scatter_add(x, indices, 1, 0), {0, 0, 0, 1 << 23}));
    }
    CHECK(peak_memory() - before < 28);
}

TEST_CASE("long-attention") {
    // All the scores at once would take 64 MiB, for each step of the softmax.
    const Tensor q = uniform({4200, 1}, -3, 3, 1), k = uniform({4096, 1}, -1, 1, 2);
    AttentionOptions options;
    options.causal = true;
    const Tensor expected = attention(q, k, k, options), on_k = k.to(mlx());
    const double before = peak_memory();
    const Tensor result = attention(q.to(mlx()), on_k, on_k, options).to(Backend());
    CHECK(max(abs(result - expected)).item<float>() < 2e-5);
    CHECK(peak_memory() - before < 64);
}

TEST_CASE("fork") {
    Tensor x = full({64, 64}, 1, DType::f32, mlx());
    // Another thread is in MLX for most of the time, so the child inherits its locks.
    std::atomic<bool> stop = false;
    std::thread busy([&] {
        while (!stop)
            all_are(matmul(x, x), 64);
    });
    for (int i = 0; i < 20; ++i) {
        const pid_t child = fork();
        if (child == 0) {
            alarm(60);
            const bool refuses = failure([&] { add(x, x); }) == Status::unavailable &&
                                 failure([&] { x.to_vector<float>(); }) == Status::unavailable &&
                                 failure([] { mlx().synchronize(); }) == Status::unavailable;
            mlx().trim_memory();
            x = Tensor();
            // Not _exit: MLX's exit handlers must not wait for its threads either.
            std::exit(refuses && sum(ones({3})).item<float>() == 3 ? 0 : 1);
        }
        int status = -1;
        waitpid(child, &status, 0);
        CHECK(status == 0);
    }
    stop = true;
    busy.join();
}

TEST_CASE("float-state") {
    // MLX's threads start under this state, and must not keep it.
    std::fesetround(FE_UPWARD);
#ifdef __GLIBC__
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
#endif
    const Tensor x = tensor<float>({0, 1}, mlx());
    const std::vector<float> quotients = (x / 0).to_vector<float>();
    const float rounded = (x + 1e-20).to_vector<float>()[1];
    CHECK(std::fegetround() == FE_UPWARD);
    std::fesetenv(FE_DFL_ENV);
    CHECK(std::isnan(quotients[0]));
    CHECK(std::isinf(quotients[1]));
    CHECK(rounded == 1);
}

TEST_CASE("exit-with-work-pending") {
    // The test is of the exit status.
    const Tensor x = full({128, 128}, 0, DType::f32, mlx());
    for (int i = 0; i < 300; ++i)
        CHECK_NOTHROW(matmul(x, x, into(x)));
}

TEST_CASE("f64") {
    // Only a GPU lacks it, and converts it even so.
    const bool is_gpu = mlx().info().features.find("gpu-stream") != std::string::npos;
    const Tensor wide = tensor<int32_t>({16'777'217, -3}, mlx()).astype(DType::f64);
    CHECK(wide.to_vector<double>() == Values{16'777'217, -3});
    CHECK(wide.astype(DType::i32).to_vector<double>() == Values{16'777'217, -3});
    CHECK(mlx().supports(Op::add, {DType::f64}) == !is_gpu);
    CHECK(failure([&] { add(wide, wide); }) == (is_gpu ? Status::unsupported : Status::ok));
}

// This fills the device, so CMake runs it only on the double of Metal, which claims to be small.
DOCTEST_TEST_CASE("small-device" * doctest::skip()) {
    REQUIRE(mlx().info().memory == 128 << 20);
    const auto bytes = [](int64_t mebibytes) { return zeros({mebibytes << 20}, DType::u8, mlx()); };
    CHECK(failure([&] { bytes(65); }) == Status::memory);
    const Tensor first = bytes(60), second = bytes(60);
    CHECK(failure([&] { bytes(9); }) == Status::memory);
    // The result is small, but the sum needs its operand as i64.
    CHECK(failure([&] { sum(first); }) == Status::memory);
    CHECK(holds(first.slice(0, {0, 2}) + 1, {1, 1}));
}

// CMake checks what the log says in each of these.
TEST_CASE("compiled") {
    const FreshKernels fresh;
    check_a_chain();
    // A sum that is used again, a broadcast, and an input that is not dense.
    const Tensor bias = uniform({300}, -1, 1, 1, DType::f32, mlx());
    const auto rows = [](uint64_t seed) {
        return uniform({300, 5}, -9, 9, seed, DType::f32, mlx()).transpose({1, 0});
    };
    check_as_graph(rows(2), rows(3), 2500,
                   [&](const Tensor &x) { return Tensors{x / sum(x * x, {1}, true) + bias}; });
}

TEST_CASE("compiler-missing") {
    const FreshKernels fresh;
    setenv("PATH", fresh.folder.c_str(), 1);
    check_a_chain();
}

TEST_CASE("compiler-failing") {
    const FreshKernels fresh;
    const std::filesystem::path compiler = fresh.folder + "/g++";
    std::ofstream(compiler) << "#!/bin/sh\ntest \"$1\" = --version\n";
    std::filesystem::permissions(compiler, std::filesystem::perms::owner_all);
    setenv("PATH", fresh.folder.c_str(), 1);
    check_a_chain();
}
