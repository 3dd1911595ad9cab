// Each op reaches the right C function with the right arguments.
#include "support.hpp"

namespace {

Tensor matrix() { return tensor({{1.f, 5.f, 3.f}, {4.f, 2.f, 6.f}}); }
double logistic(double x) { return 1 / (1 + std::exp(-x)); }

} // namespace

TEST_CASE("constructors") {
    const Backend cpu;
    CHECK(holds(zeros({1, 2}), {1, 2}, {0, 0}));
    CHECK(holds(ones({}), {}, {1}));
    CHECK(holds(eye(2), {2, 2}, {1, 0, 0, 1}));
    CHECK(holds(arange(3), {0, 1, 2}));
    CHECK(holds(arange(2, 4), {2, 3}));
    CHECK(zeros({1}).dtype() == DType::f32);
    CHECK(arange(3).dtype() == DType::i64);
    CHECK(arange(0, 1, 0.5).dtype() == DType::f32);
    CHECK(arange(3, DType::u8).dtype() == DType::u8);
    CHECK(eye(2, DType::i8).dtype() == DType::i8);
    CHECK(gives({0, 0}, [&](Into out) { return zeros({2}, DType::i8, cpu, out); }));
    CHECK(gives({1, 1}, [&](Into out) { return ones({2}, DType::f16, cpu, out); }));
    CHECK(gives({2.5}, [&](Into out) { return full({1}, 2.5, DType::f64, cpu, out); }));
    CHECK(gives({5, 3}, [&](Into out) { return arange(5, 1, -2, DType::i32, cpu, out); }));
    CHECK(gives({1, 0, 0, 0, 1, 0}, [&](Into out) { return eye(2, 3, DType::f32, cpu, out); }));
}

TEST_CASE("constructors keep integers that a double can't hold") {
    const int64_t big = int64_t{1} << 60;
    CHECK(full({}, big + 1, DType::i64).item<int64_t>() == big + 1);
    CHECK(full({}, UINT64_MAX - 1, DType::u64).item<uint64_t>() == UINT64_MAX - 1);
    CHECK(arange(big, big + 3).to_vector<int64_t>() == Shape{big, big + 1, big + 2});
    CHECK(arange(1, -2 * big, -big - 1).to_vector<int64_t>() == Shape{1, -big});
    CHECK(arange(big, 0).size() == 0);
    CHECK(failure([] { full({}, 256, DType::u8); }) == Status::dtype);
    CHECK(failure([] { arange(257, DType::u8); }) == Status::dtype);
    const Tensor last = zeros({1}, DType::u64);
    arange(UINT64_MAX - 1, UINT64_MAX, 1, DType::u64, {}, into(last));
    CHECK(last.item<uint64_t>() == UINT64_MAX - 1);
}

TEST_CASE("random numbers") {
    const Tensor u = uniform({10000}, 2, 4, 1), n = normal({10000}, 5, 0.5, 1);
    CHECK(all(u >= 2 && u < 4).item<bool>());
    CHECK(std::abs(mean(u).item<double>() - 3) < 0.03);
    CHECK(std::abs(mean(n).item<double>() - 5) < 0.03);
    CHECK(std::abs(mean(pow(n - 5, 2)).item<double>() - 0.25) < 0.02);
    CHECK(any(u != uniform({10000}, 2, 4, 2)).item<bool>());
    CHECK(any(n != normal({10000}, 5, 0.5, 2)).item<bool>());
    CHECK(gives(u[Slice{0, 3}].to_vector<double>(),
                [](Into out) { return uniform({3}, 2, 4, 1, DType::f32, {}, out); }));
    CHECK(gives(n[Slice{0, 3}].to_vector<double>(),
                [](Into out) { return normal({3}, 5, 0.5, 1, DType::f32, {}, out); }));
}

TEST_CASE("copy, cast, concat and stack") {
    const Tensor x = tensor({{1.5f, -2.5f}});
    CHECK(copy(x).data() != x.data());
    CHECK(gives({1.5, -2.5}, [&](Into out) { return copy(x, out); }));
    CHECK(gives({1, -2}, [&](Into out) { return cast(x, DType::i16, out); }));
    CHECK(holds(concat({x, -x}), {2, 2}, {1.5, -2.5, -1.5, 2.5}));
    CHECK(concat({x, x}, -1).shape() == Shape{1, 4});
    CHECK(gives({1.5, -2.5, 1.5, -2.5}, [&](Into out) { return concat({x, x}, 1, out); }));
    CHECK(holds(stack({x, -x}), {2, 1, 2}, {1.5, -2.5, -1.5, 2.5}));
    CHECK(gives({1.5, -1.5, -2.5, 2.5}, [&](Into out) { return stack({x, -x}, -1, out); }));
}

TEST_CASE("unary ops") {
    struct Row {
        Tensor (*op)(const Tensor &, Into);
        double x, expected;
    };
    const Row rows[] = {{neg, 2, -2},
                        {tenon::abs, -2, 2},
                        {tenon::sqrt, 9, 3},
                        {rsqrt, 4, 0.5},
                        {tenon::exp, 2, std::exp(2)},
                        {tenon::log, 2, std::log(2)},
                        {tenon::log1p, 2, std::log(3)},
                        {tenon::expm1, 2, std::exp(2) - 1},
                        {tenon::sin, 2, std::sin(2)},
                        {tenon::cos, 2, std::cos(2)},
                        {tenon::tanh, 2, std::tanh(2)},
                        {tenon::erf, 1, std::erf(1)},
                        {sigmoid, 2, logistic(2)},
                        {relu, -2, 0},
                        {relu, 2.5, 2.5},
                        {gelu, 2, 1 + std::erf(std::sqrt(2))},
                        {silu, 2, 2 * logistic(2)},
                        {tenon::floor, 2.7, 2},
                        {tenon::ceil, 2.2, 3},
                        {tenon::round, 2.5, 2},
                        {tenon::round, 2.7, 3},
                        {logical_not, 0, 1}};
    for (const Row &row : rows) {
        CAPTURE(&row - rows);
        CHECK(gives({row.expected}, [&](Into out) { return row.op(full({1}, row.x), out); }));
    }
    CHECK(holds(unary(Op::neg, tensor({1})), {-1}));
}

TEST_CASE("binary ops") {
    struct Row {
        Tensor (*op)(const Operand &, const Operand &, Into);
        Values expected;
    };
    const Tensor a = tensor({-3, 2, 5, 0}), b = tensor({2, 2, 2, 2});
    const Row rows[] = {
        {add, {-1, 4, 7, 2}},        {sub, {-5, 0, 3, -2}},
        {mul, {-6, 4, 10, 0}},       {tenon::div, {-1.5, 1, 2.5, 0}},
        {floor_div, {-2, 1, 2, 0}},  {mod, {1, 0, 1, 0}},
        {tenon::pow, {9, 4, 25, 0}}, {maximum, {2, 2, 5, 2}},
        {minimum, {-3, 2, 2, 0}},    {eq, {0, 1, 0, 0}},
        {ne, {1, 0, 1, 1}},          {lt, {1, 0, 0, 1}},
        {le, {1, 1, 0, 1}},          {gt, {0, 0, 1, 0}},
        {ge, {0, 1, 1, 0}},          {logical_and, {1, 1, 1, 0}},
        {logical_or, {1, 1, 1, 1}},
    };
    for (const Row &row : rows) {
        CAPTURE(&row - rows);
        CHECK(gives(row.expected, [&](Into out) { return row.op(a, b, out); }));
        CHECK(holds(row.op(a, 2, {}), row.expected));
    }
    CHECK(gives({2 + std::log(2)}, [&](Into out) { return logaddexp(full({1}, 2.0), 2, out); }));
    CHECK(holds(binary(Op::sub, 1, b), {-1, -1, -1, -1}));
}

TEST_CASE("operators, with a number on either side") {
    const Tensor x = tensor({1.f, 2.f, 4.f});
    CHECK(holds(-x + x * x, {0, 2, 12}));
    CHECK(holds(10 - x / 2, {9.5, 9, 8}));
    CHECK(holds(8 / x - 1, {7, 3, 1}));
    CHECK(holds(x % 3 + 7 % x, {1, 3, 4}));
    CHECK(holds(x == 2, {0, 1, 0}));
    CHECK(holds(2 != x, {1, 0, 1}));
    CHECK(holds(2 < x, {0, 0, 1}));
    CHECK(holds(x <= 2, {1, 1, 0}));
    CHECK(holds(2 > x, {1, 0, 0}));
    CHECK(holds(x >= 2, {0, 1, 1}));
    CHECK(holds(x > 1 && x < 4, {0, 1, 0}));
    CHECK(holds(!(x > 1) || x == 4, {1, 0, 1}));
}

TEST_CASE("a number does not widen a tensor") {
    CHECK((ones({1}, DType::f16) * 0.5).dtype() == DType::f16);
    CHECK((1L + ones({1}, DType::i8)).dtype() == DType::i8);
    CHECK((ones({1}, DType::boolean) * true).dtype() == DType::boolean);
    CHECK((zeros({1}, DType::u64) + UINT64_MAX).item<uint64_t>() == UINT64_MAX);
    CHECK((zeros({1}, DType::i64) + INT64_MIN).item<int64_t>() == INT64_MIN);
    CHECK(failure([] { ones({1}, DType::u8) + 300; }) == Status::dtype);
}

TEST_CASE("compound assignment writes in place") {
    const Tensor x = matrix(), row = x[1];
    x += 2;
    x -= tensor({1.f, 0.f, 0.f});
    x[1] *= 3;
    x /= 2;
    x %= 7;
    CHECK(holds(row, {0.5, 6, 5}));
    CHECK(holds(x[0], {1, 3.5, 2.5}));
    CHECK(failure([&] { row += x; }) == Status::shape);
    const Tensor whole = arange(3);
    CHECK(failure([&] { whole /= 2; }) == Status::dtype);
}

TEST_CASE("where and clamp") {
    const Tensor x = tensor({-1.f, 0.5f, 2.f});
    CHECK(gives({9, 0.5, 2}, [&](Into out) { return where(x > 0, x, 9, out); }));
    CHECK(gives({0, 0.5, 1}, [&](Into out) { return clamp(x, 0, 1, out); }));
    CHECK(holds(clamp(x, {}, 0), {-1, 0, 0}));
    CHECK(holds(clamp(x, 1, {}), {1, 1, 2}));
}

TEST_CASE("reductions") {
    struct Row {
        Tensor (*op)(const Tensor &, const Axes &, bool, Into);
        Values expected;
    };
    const Tensor x = tensor({{1.f, 5.f, 3.f}, {4.f, 2.f, 0.f}});
    const Row rows[] = {{sum, {9, 6}},    {prod, {15, 0}}, {mean, {3, 2}},
                        {max, {5, 4}},    {min, {1, 0}},   {argmax, {1, 0}},
                        {argmin, {0, 2}}, {any, {1, 1}},   {all, {1, 0}}};
    for (const Row &row : rows) {
        CAPTURE(&row - rows);
        CHECK(gives(row.expected, [&](Into out) { return row.op(x, 1, false, out); }));
        CHECK(holds(row.op(x, -1, true, {}), {2, 1}, row.expected));
    }
    CHECK(holds(sum(x), {}, {15}));
    CHECK(holds(sum(x, 0), {3}, {5, 7, 3}));
    CHECK(holds(sum(x, {0}), {3}, {5, 7, 3}));
    CHECK(holds(sum(x, {}, true), {1, 1}, {15}));
    CHECK(holds(reduce(Op::max, x, {0, 1}), {}, {5}));
    CHECK(holds(cumsum(x), {1, 6, 9, 4, 6, 6}));
    CHECK(sum(x, std::vector<int64_t>{}).shape() == x.shape());
    CHECK(gives({1, 6, 9, 4, 6, 6}, [&](Into out) { return cumsum(x, 1, out); }));
}

TEST_CASE("ops on positions") {
    const Tensor x = matrix();
    CHECK(gives({3, 1, 6, 4}, [&](Into out) { return take(x, tensor({-1, 0}), 1, out); }));
    CHECK(holds(take(x, 1), {3}, {4, 2, 6}));
    CHECK(failure([&] { take(x, 2, 0); }) == Status::index);
    CHECK(gives({3, 4}, [&](Into out) { return take_along(x, tensor({{2}, {0}}), 1, out); }));
    CHECK(gives({21, 5, 3, 24, 2, 6}, [&](Into out) {
        return scatter_add(x, tensor({0, 0}), 10, 1, out);
    }));
    CHECK(holds(take_along(x, argsort(x)), {1, 3, 5, 2, 4, 6}));
    CHECK(holds(scatter_add(x, 1, 10), {1, 5, 3, 14, 12, 16}));
    CHECK(gives({8, 5, 3, 8, 2, 6}, [&](Into out) {
        return scatter(x, tensor({0, 0}), tensor({7, 8}), 1, out);
    }));
    CHECK(holds(tensor({1.F, 2.F}).reinterpret(DType::u8, {2}, {-4}, 7), {0x40, 0x3f}));
    CHECK(failure([&] { x.reinterpret(DType::u8, {2}, {1, 1}); }) == Status::argument);
    CHECK(holds(argsort(x), {0, 2, 1, 1, 0, 2}));
    CHECK(gives({1, 0, 1, 0, 1, 0}, [&](Into out) { return argsort(x, 0, true, out); }));

    const auto [values, indices] = top_k(x, 2);
    CHECK(holds(values, {5, 3, 6, 4}));
    CHECK(holds(indices, {1, 2, 2, 0}));
    CHECK(gives({1, 2, 3}, [&](Into out) { return top_k(x, 1, 0, false, out).values; }));
    CHECK(gives({0, 1, 0}, [&](Into out) { return top_k(x, 1, 0, false, {}, out).indices; }));
}

TEST_CASE("products") {
    const Tensor x = matrix(), v = tensor({1.f, 0.f, -1.f});
    CHECK(gives({35, 32, 32, 56}, [&](Into out) { return matmul(x, x.transpose(), out); }));
    CHECK(holds(matmul(x, v), {2}, {-2, -2}));
    CHECK(holds(linear(v, x), {2}, {-2, -2}));
    CHECK(gives({8, 18}, [&](Into out) { return linear(v, x, tensor({10.f, 20.f}), out); }));
    const Tensor quantized = full({1, 32}, -8).astype(DType::q4_0);
    CHECK(holds(linear(full({32}, 127), quantized), {-8 * 127 * 32}));
    const Tensor packed = full({32, 32}, -8).astype(DType::q4_0).pack();
    CHECK((packed.is_packed() && !quantized.is_packed()));
    CHECK(holds(max(linear(full({32}, 127), packed)), {-8 * 127 * 32}));
}

TEST_CASE("softmax and norms") {
    const Tensor x = log(tensor({{1.f, 3.f}}));
    CHECK(holds(softmax(x), {0.25, 0.75}));
    CHECK(holds(log_softmax(x), {std::log(0.25), std::log(0.75)}));
    CHECK(gives({1, 1}, [&](Into out) { return softmax(x, 0, out); }));
    CHECK(gives({0, 0}, [&](Into out) { return log_softmax(x, 0, out); }));

    const Tensor y = tensor({1.f, 7.f}), weight = tensor({2.f, 4.f}), bias = tensor({1.f, 0.f});
    CHECK(holds(layer_norm(y), {-1, 1}));
    CHECK(holds(rms_norm(y), {0.2, 1.4}));
    CHECK(gives({-0.2, 2.4}, [&](Into out) { return layer_norm(y, weight, bias, 16, out); }));
    CHECK(gives({0.2, 2.8}, [&](Into out) { return rms_norm(y, weight, 75, out); }));
    CHECK(gives({2 * logistic(2), 0}, [&](Into out) { return swiglu(weight, bias, out); }));
}

TEST_CASE("each option of rope") {
    const Tensor x = tensor({{1.f, 1.f, 0.f, 0.f}});
    const auto turned = [](double a, double b) {
        return Values{std::cos(a), std::cos(b), std::sin(a), std::sin(b)};
    };
    CHECK(holds(rope(x), turned(0, 0)));
    RopeOptions options;
    options.offset = 2;
    CHECK(gives(turned(2, 0.02), [&](Into out) { return rope(x, options, out); }));
    options.base = 4;
    CHECK(holds(rope(x, options), turned(2, 1)));
    options.scale = 0.5;
    CHECK(holds(rope(x, options), turned(1, 0.5)));
    options.positions = tensor({4});
    CHECK(holds(rope(x, options), turned(3, 1.5)));
    options.frequencies = tensor({0.25f, 2.f});
    CHECK(holds(rope(x, options), turned(0.75, 6)));

    const double c = std::cos(1), s = std::sin(1);
    RopeOptions pairs;
    pairs.offset = 1;
    pairs.interleaved = true;
    CHECK(holds(rope(x, pairs), {c - s, s + c, 0, 0}));
    pairs.dim = 2;
    CHECK(holds(rope(ones({1, 4}), pairs), {c - s, s + c, 1, 1}));
}

TEST_CASE("each option of attention") {
    const Tensor q = ones({2, 1}), k = zeros({3, 1}), v = tensor({{1.f}, {2.f}, {6.f}});
    CHECK(holds(attention(q, k, v), {3, 3}));
    AttentionOptions options;
    options.causal = true;
    CHECK(gives({1.5, 3}, [&](Into out) { return attention(q, k, v, options, out); }));
    options.mask = tensor({false, true, true});
    CHECK(holds(attention(q, k, v, options), {2, 4}));
    options.scale = std::log(3);
    CHECK(holds(attention(q, tensor({{0.f}, {0.f}, {1.f}}), v, options), {2, 5}));
    options.filled = tensor({2});
    CHECK(holds(attention(q, k, v, options), {0, 2}));
}
