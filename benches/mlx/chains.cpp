// Times chains of ops through Tenon's MLX backend beside the same chains on MLX called directly.
// docs/backend-mlx.md has the method.
#include <mlx/fast.h>
#include <mlx/ops.h>
#include <mlx/transforms.h>
#include <tenon.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>

namespace {

namespace mx = mlx::core;
using tenon::DType;
using tenon::Tensor;
using Values = std::vector<float>;

/// The same random values, on both sides.
struct Both {
    Tensor ours;
    mx::array theirs;
};

Both random(const tenon::Shape &shape, double low, double high) {
    static uint64_t seed = 0;
    const Tensor values = tenon::uniform(shape, low, high, ++seed);
    return {values.to(tenon::Backend("mlx")),
            mx::array(values.data<float>(), mx::Shape(shape.begin(), shape.end()))};
}

/// Weights that Q8_0 and MLX's 8-bit quantization both hold exactly.
struct Quantized {
    Quantized(int rows, int columns) {
        const float step = 1.0F / 2048;
        const Tensor levels = tenon::round(tenon::uniform({rows, columns}, -127, 127, rows));
        levels.reshape({-1, 32}).select(1, 0).assign(127);
        ours = (levels * step).astype(DType::q8_0).to(tenon::Backend("mlx"));
        const Tensor bytes = (levels + 128).astype(DType::u8);
        theirs = {mx::view(mx::array(bytes.data<uint8_t>(), {rows, columns}), mx::uint32),
                  mx::full({rows, columns / 32}, step),
                  mx::full({rows, columns / 32}, -128 * step)};
        mx::eval(theirs);
    }

    mx::array operator()(const mx::array &x) const {
        return mx::quantized_matmul(x, theirs[0], theirs[1], theirs[2], true, 32, 8);
    }

    Tensor ours;
    std::vector<mx::array> theirs;
};

/// `steps` times, each side turns its result into the next.
struct Chain {
    std::string name;
    int steps;
    Both start;
    std::function<Tensor(const Tensor &)> ours;
    std::function<mx::array(const mx::array &)> theirs;
};

void run_ours(const Chain &chain, Values &result) {
    Tensor x = chain.start.ours;
    for (int step = 0; step < chain.steps; ++step)
        x = chain.ours(x);
    x.read(result.data(), result.size() * sizeof(float));
}

/// Starts the graph after every `stride` steps, which lets MLX's thread work meanwhile.
void run_theirs(const Chain &chain, int stride, Values &result) {
    mx::array x = chain.start.theirs;
    for (int step = 1; step <= chain.steps; ++step) {
        x = chain.theirs(x);
        if (step % stride == 0 && step < chain.steps)
            mx::async_eval(x);
    }
    mx::eval(x);
    std::copy_n(x.data<float>(), result.size(), result.begin());
}

Chain arithmetic(int64_t elements, int steps) {
    Both a = random({elements}, 0.5, 1), b = random({elements}, -1, 1);
    return {"multiply, add: " + std::to_string(elements) + " elements", steps,
            random({elements}, -1, 1), [=](const Tensor &x) { return x * a.ours + b.ours; },
            [=](const mx::array &x) { return x * a.theirs + b.theirs; }};
}

Chain functions(int64_t elements, int steps) {
    return {"exp, sin, tanh: " + std::to_string(elements) + " elements", steps,
            random({elements}, -1, 1), [](const Tensor &x) { return tanh(sin(exp(x))); },
            [](const mx::array &x) { return mx::tanh(mx::sin(mx::exp(x))); }};
}

Chain perceptron(int64_t rows, int64_t width, int steps) {
    Both w = random({width, width}, -0.1, 0.1), bias = random({width}, 0, 1);
    const mx::array transposed = mx::transpose(w.theirs), zero(0.0F);
    return {"linear, relu: " + std::to_string(rows) + " by " + std::to_string(width), steps,
            random({rows, width}, -1, 1),
            [=](const Tensor &x) { return relu(linear(x, w.ours, bias.ours)); },
            [=](const mx::array &x) {
                return mx::maximum(mx::addmm(bias.theirs, x, transposed), zero);
            }};
}

/// One token through a layer like Llama's, with fixed keys and values.
Chain layer(int steps) {
    constexpr int heads = 8, dim = 64, width = heads * dim, hidden = 1536, keys = 256;
    const Quantized query(width, width), out(width, width), gate(hidden, width), up(hidden, width),
        down(width, hidden);
    const Both norm = random({width}, 0.5, 1);
    const Both k = random({1, 2, keys, dim}, -1, 1), v = random({1, 2, keys, dim}, -1, 1);
    const auto ours = [=](const Tensor &x) {
        tenon::RopeOptions position;
        position.offset = keys;
        const Tensor q = linear(rms_norm(x, norm.ours), query.ours).reshape({1, heads, 1, dim});
        const Tensor mixed = attention(rope(q, position), k.ours, v.ours).reshape({1, width});
        const Tensor y = x + linear(mixed, out.ours), z = rms_norm(y, norm.ours);
        return y + linear(swiglu(linear(z, gate.ours), linear(z, up.ours)), down.ours);
    };
    const auto theirs = [=](const mx::array &x) {
        using namespace mx::fast;
        const mx::array q = reshape(query(rms_norm(x, norm.theirs, 1e-5F)), {1, heads, 1, dim});
        const mx::array mixed = scaled_dot_product_attention(rope(q, dim, false, 1e4F, 1, keys),
                                                             k.theirs, v.theirs, 0.125F);
        const mx::array y = x + out(reshape(mixed, {1, width}));
        const mx::array z = rms_norm(y, norm.theirs, 1e-5F), gated = gate(z);
        return y + down(gated * sigmoid(gated) * up(z));
    };
    return {"Llama layer, one token, q8_0", steps, random({1, width}, -1, 1), ours, theirs};
}

double milliseconds(const std::function<void()> &run) {
    const auto start = std::chrono::steady_clock::now();
    run();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
        .count();
}

/// Prints the chain's row, and says whether the results agree.
bool compare(const Chain &chain) {
    Values ours(chain.start.theirs.size()), theirs(ours.size());
    run_ours(chain, ours);
    run_theirs(chain, chain.steps, theirs);
    const bool agree = std::ranges::equal(ours, theirs, [](float a, float b) {
        return std::abs(a - b) <= 1e-3F * std::max(1.0F, std::abs(b));
    });
    const std::function<void()> ways[] = {
        [&] { run_ours(chain, ours); }, [&] { run_theirs(chain, chain.steps, theirs); },
        [&] { run_theirs(chain, (chain.steps + 7) / 8, theirs); }};
    constexpr int rounds = 41;
    std::array<std::array<double, rounds>, std::size(ways)> times{};
    for (int round = 0; round < rounds; ++round)
        for (size_t way = 0; way < std::size(ways); ++way)
            times[way][round] = milliseconds(ways[way]);
    for (auto &samples : times)
        std::ranges::sort(samples);
    const double tenon = times[0][rounds / 2];
    const double direct = std::min(times[1][rounds / 2], times[2][rounds / 2]);
    std::printf("| %s | %d | %.2f | %.2f | %.2f%s |\n", chain.name.c_str(), chain.steps, tenon,
                direct, tenon / direct, agree ? "" : ", but the results differ");
    std::fflush(stdout);
    return agree;
}

} // namespace

int main() try {
    const tenon::BackendInfo info = tenon::Backend("mlx").info();
    std::printf("%s, %s\n\n", info.device.c_str(), info.features.c_str());
    std::printf("| Chain | Steps | Tenon, ms | MLX, ms | Ratio |\n|---|---|---|---|---|\n");
    bool agree = true;
    for (const Chain &chain :
         {arithmetic(16, 2000), arithmetic(4096, 1000), arithmetic(1 << 20, 16),
          functions(1 << 14, 16), perceptron(8, 256, 32), layer(8)})
        agree = compare(chain) && agree;
    return agree ? 0 : 1;
} catch (const std::exception &error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
}
