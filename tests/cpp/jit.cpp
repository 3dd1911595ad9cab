// `jit`, `Graph` and seeds. tests/api has the rules of graphs themselves.
#include "support.hpp"

#include <atomic>
#include <thread>

namespace {

Tensor one(float value) { return tensor({value}); }

struct Layer {
    Tensor weight, bias;
    double gain;
    auto members() { return std::tie(weight, bias, gain); }
};

} // namespace

TEST_CASE("jit keeps a graph for each shape, dtype and backend, at any strides") {
    int calls = 0;
    const auto twice = jit([&](const Tensor &x) { return ++calls, x + x; });
    const Tensor square = tensor({{0.f, 1.f}, {2.f, 3.f}});
    CHECK(holds(twice(square), {0, 2, 4, 6}));
    CHECK(holds(twice(square.transpose()), {0, 4, 2, 6}));
    CHECK(calls == 1);
    for (int round = 0; round < 2; ++round)
        for (const Tensor &x :
             {square.reshape({4}), square.astype(DType::i8), square.to(Backend("auto"))})
            CHECK(text(twice(x)) == text(x + x));
    CHECK(calls == 4);
    CHECK(failure([&] { twice(square) = 1; }) == Status::argument);
}

TEST_CASE("jit tells every other argument by its type and value") {
    size_t calls = 0;
    const auto count = jit([&](const auto &) { return calls++; });
    const auto each = [&](const auto &...values) { return std::vector<size_t>{count(values)...}; };
    char word[8] = "a";
    const auto all = [&] {
        return each(1, 1.0, true, 0.0, -0.0, std::nan(""), "b", std::string("a"), word, DType::i8,
                    std::vector<bool>{true}, std::vector<bool>{false}, std::optional<int>(),
                    Backend(), Backend("auto"), scalar(1), scalar(2), scalar(1.0), Tensor(),
                    Slice{1}, Slice{2});
    };
    const std::vector<size_t> first = all();
    CHECK(all() == first);
    CHECK(calls == first.size());
    word[0] = 'c';
    CHECK(count(word) == first.size());
}

TEST_CASE("jit takes one tensor twice, or one that is also captured") {
    const Tensor x = one(1), y = one(10);
    const auto combine = jit([&](const Tensor &a, const Tensor &b) { return a - 2 * b + 100 * x; });
    CHECK(holds(combine(x, x), {99}));
    CHECK(holds(combine(x, y), {81}));
    CHECK(holds(combine(y, y), {90}));
}

TEST_CASE("jit takes and returns nested values") {
    const auto apply = jit([](const std::map<std::string, Layer> &layers, const Tensor &x) {
        const Layer &layer = layers.at("a");
        const Tensor y = x * layer.weight * layer.gain;
        return std::tuple(std::vector{y, y + 1}, Layer{-y, layer.bias, 3}, top_k(y, 1), scalar(4));
    });
    for (const float weight : {1.f, 2.f, 3.f}) {
        const std::map<std::string, Layer> layers{{"a", {one(weight), {}, 2}}};
        const auto [list, layer, best, weak] = apply(layers, one(5));
        CHECK(holds(concat(list), {10 * weight, 10 * weight + 1}));
        CHECK(holds(layer.weight, {-10 * weight}));
        CHECK((!layer.bias.has_value() && layer.gain == 3 && weak.is_weak()));
        CHECK((holds(best.values, {10 * weight}) && holds(best.indices, {0})));
    }
    CHECK(apply.graph_count() == 1);
}

TEST_CASE("jit repeats writes, and starts from the host's data each time") {
    const Tensor total = one(0);
    const auto step = jit([&](Tensor &w) {
        const Tensor two = tensor({1.f, 1.f});
        two += 1;
        w += take(two, tensor({1}));
        total += w;
    });
    for (const float start : {1.f, 5.f, 9.f}) {
        const Tensor w = one(start);
        step(w);
        CHECK(holds(w, {start + 2}));
    }
    CHECK(holds(total, {21}));
}

TEST_CASE("an error in jit leaves the thread as it was") {
    CHECK(failure([] { jit([](Tensor &w) { w = w + 1; })(one(1)); }) == Status::argument);
    CHECK(failure([] { jit([](const Tensor &x) { x.item<float>(); })(one(1)); }) ==
          Status::unsupported);
    CHECK(failure([] { jit([] {}, {0}); }) == Status::argument);
    bool fails = true;
    const auto flaky = jit([&](const Tensor &indices) {
        return std::exchange(fails, false) ? throw std::bad_alloc() : take(one(7), indices);
    });
    CHECK_THROWS_AS(flaky(tensor({0})), std::bad_alloc);
    CHECK((!is_recording() && flaky.graph_count() == 0));
    CHECK(holds(flaky(tensor({0})), {7}));
    CHECK(failure([&] { flaky(tensor({1})); }) == Status::index);
}

TEST_CASE("jit drops the least recently used graph, and is a plain call in a recording") {
    int calls = 0;
    const auto scale = jit([&](const Tensor &x, int factor) { return ++calls, x * factor; }, {2});
    CHECK(failure([&] { scale.summary(); }) == Status::argument);
    std::vector<int> counts;
    for (const int factor : {1, 2, 1, 3, 1, 2}) {
        scale(one(1), factor);
        counts.push_back(calls);
    }
    CHECK(counts == std::vector{1, 2, 2, 3, 3, 4});
    CHECK(scale.summary().find("mul") != std::string::npos);
    CHECK(scale.picture().find("digraph") == 0);

    const auto outer = jit([&](const Tensor &x) { return scale(x, 2) + 1; });
    CHECK((holds(outer(one(1)), {3}) && holds(outer(one(2)), {5}) && calls == 5));
    scale.clear();
    CHECK(scale.graph_count() == 0);

    std::atomic<int> right = 0;
    const auto shared = jit([](const Tensor &x, int factor) { return x * factor; }, {2});
    std::vector<std::thread> threads(4);
    for (int n = 0; n < 4; ++n)
        threads[n] = std::thread([&, n] {
            for (int i = 0; i < 30; ++i)
                right += shared(one(i), n % 3).item<int>() == i * (n % 3);
        });
    for (std::thread &thread : threads)
        thread.join();
    CHECK(right == 120);
}

TEST_CASE("an explicit graph") {
    const std::vector<Tensor> inputs{one(1)};
    {
        const Graph abandoned(inputs);
        CHECK(is_recording());
    }
    Graph graph(inputs, /*fused=*/false);
    graph.end({inputs[0] + 1, inputs[0] * 3});
    CHECK(holds(concat(graph.run({one(2)})), {3, 6}));
    const Tensor target = one(0);
    CHECK(holds(concat(graph.run({one(3)}, {{}, into(target)})), {4, 9}));
    CHECK(holds(target, {9}));
    CHECK(failure([&] { graph.run({zeros({2})}); }) == Status::shape);
}

TEST_CASE("seeds in tensors, and none") {
    const auto draw = [](const Tensor &seed) {
        return concat({uniform({2}, 1, 2, seed), normal({2}, 1, 2, seed), uniform({2}, 1, 2),
                       normal({2}, 1, 2)});
    };
    const auto thrice = [](const auto &function) {
        set_seed(9);
        return stack({function(tensor({uint64_t{4}})), function(tensor({uint64_t{5}})),
                      function(tensor({uint64_t{5}}))});
    };
    const Tensor plain = thrice(draw);
    CHECK(holds(thrice(jit(draw)), plain.to_vector<double>()));
    CHECK(holds(plain(1, Slice{0, 2}), uniform({2}, 1, 2, 5).to_vector<double>()));
    CHECK(holds(plain(1, Slice{2, 4}), normal({2}, 1, 2, 5).to_vector<double>()));
    CHECK(holds(plain(0, Slice{4, 6}), uniform({2}, 1, 2, 9).to_vector<double>()));
    CHECK(holds(plain[1] == plain[2], {1, 1, 1, 1, 0, 0, 0, 0}));
}
