// A program written against Tenon 1.0, which every later tenon.hpp must compile. Never edit it.
#include <tenon.hpp>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <iostream>
#include <sstream>

#define CHECK(...) require(__VA_ARGS__, __LINE__)
#define HOLDS(tensor, ...) require(holds(tensor, {__VA_ARGS__}), __LINE__)

namespace {

using tenon::Backend;
using tenon::concat;
using tenon::DType;
using tenon::Op;
using tenon::Shape;
using tenon::stack;
using tenon::Tensor;

void require(bool condition, int line) {
    if (!condition)
        throw std::logic_error("line " + std::to_string(line));
}

bool holds(const Tensor &x, const std::vector<double> &expected) {
    const std::vector<double> values = x.to_vector<double>();
    return std::equal(values.begin(), values.end(), expected.begin(), expected.end(),
                      [](double a, double b) { return std::abs(a - b) < 1e-4; });
}

Tensor matrix() { return tenon::tensor({{1.F, 2.F, 3.F}, {4.F, 5.F, 6.F}}); }

void library() {
    CHECK(tenon::version()[0] == '1' && tenon::abi_version() >= 1);
    tenon::set_threads(2);
    CHECK(tenon::threads() == 2 && tenon::dtypes().size() >= 23 && tenon::ops().size() >= 70);
    CHECK(tenon::dtype_from_name("f16") == DType::f16 && tenon::op_from_name("add") == Op::add);
    CHECK(promote(DType::i8, DType::u8) == tenon::dtype_of<int16_t>());
    const tenon::BlockSize block = block_size(DType::q8_0);
    CHECK(block.elements == 32 && block.bytes == 34);

    const Backend cpu("cpu");
    const tenon::BackendInfo info = cpu.info();
    CHECK(info.name == tenon::backends().front().name && info.kind == tenon::BackendKind::cpu);
    CHECK(info.usable && info.reason.empty() && info.memory > 0 && info.wave_size == 0);
    CHECK(!(info.device + info.architecture + info.features).empty());
    const tenon::Capability first = cpu.capabilities().front();
    CHECK(cpu.supports(first.op, {first.dtypes.back()}, 4) && first.max_elements > 0);
    CHECK(cpu == Backend::from_handle(cpu.handle()) && cpu != Backend("auto"));
    cpu.set_memory_limit(1 << 30);
    cpu.trim_memory();
    cpu.synchronize();
    const tenon::MemoryStats memory = cpu.memory();
    CHECK(memory.limit == 1 << 30 && cpu.name() == "cpu" && name(DType::f32) == std::string("f32"));

    std::ostringstream text;
    text << cpu << DType::f32 << Op::add << tenon::Status::io << tenon::Format::npy << Tensor();
    CHECK(text.str() == "cpuf32addionpyno tensor");
    try {
        tenon::check(tenon_synchronize(0));
        CHECK(false);
    } catch (const tenon::Error &error) {
        CHECK(error.status() == tenon::Status::handle && error.what()[0] != 0);
    }
}

void constructors() {
    const Backend cpu;
    const int8_t bytes[] = {1, -2};
    HOLDS(tenon::from_bytes(bytes, 2, {2}, DType::i8, cpu), 1, -2);
    HOLDS(tenon::tensor(std::vector<int>{1, 2}, cpu), 1, 2);
    HOLDS(tenon::zeros({1}) + tenon::ones({1}, DType::f16) + tenon::full({1}, 0.5), 1.5);
    HOLDS(tenon::full({2}, 7, DType::i64, cpu), 7, 7);
    HOLDS(concat({tenon::arange(2), tenon::arange(1, 7, 2)}), 0, 1, 1, 3, 5);
    HOLDS(stack({tenon::eye(1), tenon::eye(1, 1, DType::f64)}, 1), 1, 1);
    HOLDS(floor(tenon::uniform({2}, 2, 3, 7)) + tenon::normal({2}, 5, 1e-6, 7), 7, 7);
    HOLDS(cast(copy(tenon::tensor({1.5})), DType::i32), 1);

    std::vector<float> values{1, 2, 3, 4};
    int releases = 0;
    const tenon::BorrowOptions options{[&] { ++releases; }, {2}, 1, true, true};
    const Tensor loan = tenon::borrow(values, {2}, options);
    CHECK(loan.is_read_only() && loan.data<float>() == &values[1]);
    loan.declare_constant();
    loan.revoke();
    CHECK(releases == 1);
    HOLDS(tenon::borrow_bytes(values.data(), 16, {1}, DType::f32), 1);

    tenon::DLPackTensor managed = to_dlpack(matrix(), tenon::DLPackOptions{0, true});
    CHECK(tenon::from_dlpack(std::move(managed)).is_read_only());
    const tenon::DLPackDevice device = dlpack_device(cpu);
    CHECK(device.type == 1 && device.id == 0 && device.stream == -1);
}

void tensors() {
    Tensor x = matrix();
    CHECK(x.shape() == Shape{2, 3} && x.strides() == Shape{3, 1} && x.rank() == 2);
    CHECK(x.size() == 6 && x.size(-1) == 3 && x.nbytes() == 24 && x.dtype() == DType::f32);
    CHECK(x.is_contiguous() && !x.is_packed() && tenon::scalar(1).is_weak());
    CHECK(x.to(Backend()).backend() == Backend() && x.astype(DType::u8)(1, 2).item<int>() == 6);
    HOLDS(x.transpose({1, 0}).reshape({-1}).slice(0, {1, 4}), 4, 2, 5);
    HOLDS(x(tenon::Slice{{}, {}, -1}, 0), 4, 1);
    HOLDS(x[1].unsqueeze().squeeze().broadcast_to({2, 3}).select(1, 0), 4, 4);
    HOLDS(x.pack().diagonal(1), 2, 6);
    HOLDS(x.reinterpret(DType::f32, {2}, {2}, 4), 2, 4);

    float row[3];
    x[0].read(row, sizeof row);
    x[1].write(row, sizeof row);
    x(0, 0) = 9;
    x(0, 1).assign(8);
    x += 1, x *= 4, x -= 2, x /= 2, x %= 16;
    HOLDS(x, 3, 1, 7, 3, 5, 7);
    neg(x, tenon::into(x));
    const Tensor adopted = Tensor::adopt(x.release());
    CHECK(!x.has_value() && adopted.handle() != 0 && adopted(0, 0).item<int>() == -3);
}

void elementwise() {
    const Tensor x = tenon::scalar(2.25).astype(DType::f32), a = x * 4 - 2, b = x / 2.25 + 1;
    HOLDS(stack({-x, abs(x), sqrt(x), rsqrt(x), relu(x), floor(x), ceil(x), round(x)}), -2.25, 2.25,
          1.5, 1 / 1.5, 2.25, 2, 3, 2);
    HOLDS(stack({log(exp(x)), sin(x), cos(x), tanh(x), erf(x), silu(x) / sigmoid(x), gelu(x)}),
          2.25, 0.77807, -0.62817, 0.97803, 0.99854, 2.25, 2.2225);
    HOLDS(stack({add(a, b), sub(a, b), mul(a, b), div(a, b), floor_div(a, b), mod(a, b), a % b}), 9,
          5, 14, 3.5, 3, 1, 1);
    HOLDS(stack({pow(a, b), maximum(a, b), minimum(a, b), where(a, 1.0, b), clamp(a, 0, 4)}), 49, 7,
          2, 1, 4);
    HOLDS(stack({eq(a, b), ne(a, b), lt(a, b), le(a, b), gt(a, b), ge(a, b)}), 0, 1, 0, 0, 1, 1);
    HOLDS(stack({a == b, a != b, (a < b), a <= b, (a > b), a >= b}), 0, 1, 0, 0, 1, 1);
    HOLDS(stack({logical_and(a, 0), logical_or(a, 0), logical_not(a), a && b, a || b, !a}), 0, 1, 0,
          1, 1, 0);
    HOLDS(binary(Op::add, unary(Op::neg, a), 1), -6);
}

void along_axes() {
    const Tensor row = tenon::tensor({3.F, 0.F, 6.F});
    HOLDS(stack({sum(row), prod(row), mean(row), max(row), min(row)}), 9, 0, 3, 6, 0);
    HOLDS(stack({argmax(row), argmin(row), any(row), all(row)}), 2, 1, 1, 0);
    HOLDS(reduce(Op::sum, matrix(), tenon::Axes{0}, true), 5, 7, 9);
    HOLDS(cumsum(row), 3, 3, 9);
    HOLDS(take(matrix(), 1), 4, 5, 6);
    HOLDS(take_along(row, argsort(row, -1, true)), 6, 3, 0);
    HOLDS(scatter(scatter_add(row, 0, 1), 1, 5), 4, 5, 6);
    const tenon::TopK best = top_k(row, 1);
    HOLDS(best.values + best.indices, 8);
}

void networks() {
    const Tensor pair = tenon::tensor({3.F, 4.F}), unit = tenon::eye(2);
    const double high = 1 / (1 + std::exp(-1));
    HOLDS(linear(matmul(pair, unit), unit, pair), 6, 8);
    HOLDS(softmax(pair) + exp(log_softmax(pair)), 2 - 2 * high, 2 * high);
    HOLDS(layer_norm(pair, {}, pair, 1e-9) + rms_norm(pair, pair, 3.5), 4.25, 9);
    HOLDS(swiglu(pair[1] - 3, pair), 3 * high, 4 * high);
    const tenon::RopeOptions turn{1, 10000, 0.5, 2, false, {}, {}};
    HOLDS(rope(unit, turn)[0], std::cos(0.5), std::sin(0.5));
    HOLDS(attention(unit, unit, unit, tenon::AttentionOptions{true, {}, 1}), 1, 0, 1 - high, high);
}

void files() {
    const std::string path = "tenon-1.0-cpp.gguf";
    const tenon::Metadata metadata{{"a", tenon::Value::list({"oak", "ash"})}, {"b", 7}};
    save(path, tenon::NamedTensors{{"m", matrix()}}, metadata, tenon::Format::gguf);
    const tenon::File file(path, tenon::FileOptions{true, false, 0});
    CHECK(file.format() == tenon::Format::gguf && file.names().front() == "m");
    CHECK(file.dtype("m") == DType::f32 && file.type_name("m") == "F32");
    CHECK(file.shape("m") == file.tensor("m").shape() && file.keys().front() == "a");
    const tenon::Value words = file.value("a"), number = file.metadata().at("b");
    CHECK(words.kind() == tenon::ValueKind::list && words.size() == 2 && words[1].text() == "ash");
    CHECK(number.number<int>() == 7 && number.dtype() == number.tensor().dtype());
    save_npy(path, matrix());
    CHECK(tenon::File(path).tensor().size() == 6 && std::remove(path.c_str()) == 0);
}

void scheduler() {
    namespace sc = tenon::scheduler;
    const Backend cpu;
    sc::set_strategy(sc::Strategy::cpu_only);
    sc::set_device_limit(0);
    CHECK(sc::strategy() == sc::Strategy::cpu_only && sc::device_limit() == 0);
    sc::calibrate();
    sc::Rates rates = sc::rates(cpu);
    rates.launch = 0.5;
    sc::set_rates(cpu, rates);
    const Tensor x = matrix().to(Backend("auto"));
    const sc::Estimate estimate = sc::estimate(cpu, Op::neg, {x});
    sc::set_profiling(true);
    sc::restart_log();
    CHECK(estimate.launch == 0.5 && sc::is_resident(cpu, -x));
    const sc::Decision last = sc::decision(sc::decisions().back().number);
    CHECK(last.op == Op::neg && last.backend == cpu && last.dtype == DType::f32);
    CHECK(last.reason != sc::Reason::failure && last.shapes.size() == 2 && last.bytes_moved == 0);
    CHECK(last.estimate >= 0 && last.measured >= 0 && !last.explanation.empty());
    const sc::Totals totals = sc::totals(cpu);
    sc::save_trace("tenon-1.0-cpp.json");
    CHECK(totals.ops == 1 && std::remove("tenon-1.0-cpp.json") == 0);
}

} // namespace

int main() try {
    for (const auto part :
         {library, constructors, tensors, elementwise, along_axes, networks, files, scheduler})
        part();
    std::cout << "passed\n";
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
