#include "programs.hpp"

#include <cmath>
#include <memory>

namespace {

using namespace tenon;

/// Drawn on the CPU, as if loaded from a file, and scaled so that products keep their size.
Tensor matrix(int64_t rows, int64_t columns, uint64_t seed, Backend backend) {
    const double bound = std::sqrt(3.0 / static_cast<double>(columns));
    return uniform({rows, columns}, -bound, bound, seed).to(backend);
}

double size_of(const Tensor &x) { return sum(abs(x)).item<double>(); }

Tensor tiny_chain(Tensor x, const Tensor &step, int count) {
    for (int i = 0; i < count; ++i)
        x = x + step;
    return x;
}

Tensor product_chain(const Tensor &w, int count) {
    Tensor x = matmul(w, w);
    for (int i = 1; i < count; ++i)
        x = matmul(x, w);
    return x;
}

Step tiny_ops(Backend backend) {
    return [x = matrix(1, 16, 1, backend)] { return size_of(tiny_chain(x, x, 1000)); };
}

Step product_from_host(Backend backend) {
    constexpr int64_t side = 4096;
    constexpr size_t bytes = side * side * sizeof(float);
    const auto host = [](uint64_t seed) {
        return std::make_shared<std::vector<float>>(
            matrix(side, side, seed, {}).to_vector<float>());
    };
    return [backend, a = host(1), b = host(2), c = host(3)] {
        const auto put = [&](const std::vector<float> &values) {
            return from_bytes(values.data(), bytes, {side, side}, DType::f32, backend);
        };
        matmul(put(*a), put(*b)).read(c->data(), bytes);
        return 1.0 + c->front() + c->back();
    };
}

Step chain_of_products(Backend backend) {
    return [w = matrix(2048, 2048, 1, backend)] { return size_of(product_chain(w, 8)); };
}

/// Power iteration, whose host reads the norm at each step.
Step scalar_loop(Backend backend, int64_t side) {
    return [w = matrix(side, side, 1, backend), start = matrix(1, side, 2, backend)] {
        Tensor x = start;
        double norm = 0;
        for (int i = 0; i < 100; ++i) {
            const Tensor y = linear(x, w);
            norm = std::sqrt(sum(y * y).item<double>());
            x = y * (1 / norm);
        }
        return norm;
    };
}

/// Decoding with the ops and the sizes of SmolLM2-135M, in f32, at a fixed place in the context.
class Decoder {
public:
    explicit Decoder(Backend backend) : embedding_(matrix(49152, width, 0, backend)) {
        for (uint64_t seed = 1; seed < uint64_t{6} * 30; seed += 6)
            layers_.push_back({ones({width}, DType::f32).to(backend),
                               matrix((heads + 2 * key_heads) * dim, width, seed, backend),
                               matrix(width, width, seed + 1, backend),
                               matrix(2 * hidden, width, seed + 2, backend),
                               matrix(width, hidden, seed + 3, backend),
                               matrix(2 * key_heads * keys, dim, seed + 4, backend)
                                   .reshape({2 * key_heads, keys, dim})});
    }

    double operator()() const {
        Tensor x = take(embedding_, tensor(std::vector<int32_t>{7}, embedding_.backend()), 0);
        for (const Layer &layer : layers_) {
            const Tensor all = linear(rms_norm(x, layer.norm), layer.in).reshape({-1, 1, dim});
            const Tensor turned = all[Slice{0, heads + key_heads}];
            rope(turned, {}, into(turned));
            layer.cache.slice(1, {keys - 1, keys}).assign(all[Slice{heads}]);
            const Tensor mixed = attention(all[Slice{0, heads}], layer.cache[Slice{0, key_heads}],
                                           layer.cache[Slice{key_heads}]);
            x += linear(mixed.reshape({1, width}), layer.out);
            const Tensor both = linear(rms_norm(x, layer.norm), layer.up);
            x += linear(swiglu(both.slice(1, {0, hidden}), both.slice(1, {hidden})), layer.down);
        }
        return max(linear(rms_norm(x), embedding_)).item<double>();
    }

private:
    static constexpr int64_t width = 576, hidden = 1536, heads = 9, key_heads = 3, dim = 64;
    static constexpr int64_t keys = 256;
    struct Layer {
        Tensor norm, in, out, up, down, cache;
    };
    Tensor embedding_;
    std::vector<Layer> layers_;
};

/// Large products, and beside them a long chain of tiny ops on other tensors.
Step mixed(Backend backend) {
    return [w = matrix(2048, 2048, 1, backend), x = matrix(1, 16, 2, backend)] {
        const Tensor large = product_chain(w, 8);
        const double small = size_of(tiny_chain(x, x, 10000));
        return size_of(large) + small;
    };
}

} // namespace

std::vector<Program> programs() {
    const auto decoding = [](Backend backend) -> Step { return Decoder(backend); };
    return {
        {"1000 adds of 16 elements", tiny_ops},
        {"one 4096³ product from host data", product_from_host},
        {"a chain of eight 2048³ products", chain_of_products},
        {"100 steps that read a scalar, width 256",
         [](Backend on) { return scalar_loop(on, 256); }},
        {"the same, width 4096", [](Backend on) { return scalar_loop(on, 4096); }},
        {"decoding a token, 540 MB of weights", decoding},
        {"the same, with the GPU capped at 256 MiB", decoding, uint64_t{256} << 20},
        {"mixed: the chain, and 10,000 tiny adds", mixed},
    };
}
