// Making, viewing, writing and owning a C++ tensor.
#include "support.hpp"

#include <array>
#include <limits>

namespace {

template <class T>
void check_round_trip(DType dtype) {
    CAPTURE(dtype);
    const std::vector<T> values{std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max()};
    CHECK(dtype_of<T>() == dtype);
    CHECK(tensor(values).dtype() == dtype);
    CHECK(tensor(values).template to_vector<T>() == values);
    CHECK(tensor(std::vector<T>{}).template to_vector<T>().empty());
}

bool is_live(tenon_tensor handle) {
    tenon_dtype dtype = 0;
    return tenon_tensor_dtype(handle, &dtype) == TENON_OK;
}

} // namespace

TEST_CASE("to and from std::vector") {
    check_round_trip<bool>(DType::boolean);
    check_round_trip<int8_t>(DType::i8);
    check_round_trip<int16_t>(DType::i16);
    check_round_trip<int32_t>(DType::i32);
    check_round_trip<int64_t>(DType::i64);
    check_round_trip<long long>(DType::i64);
    check_round_trip<uint8_t>(DType::u8);
    check_round_trip<uint16_t>(DType::u16);
    check_round_trip<uint32_t>(DType::u32);
    check_round_trip<uint64_t>(DType::u64);
    check_round_trip<float>(DType::f32);
    check_round_trip<double>(DType::f64);
    CHECK(tensor({2.75, -1.5}).to_vector<int>() == std::vector<int>{2, -1});
    CHECK(holds(tensor({{1, 2, 3}, {4, 5, 6}}), {2, 3}, {1, 2, 3, 4, 5, 6}));
    CHECK(failure([] { tensor({{1, 2}, {3}, {4, 5, 6}}); }) == Status::shape);
    CHECK(tensor({{7}}).item<float>() == 7);
    CHECK(failure([] { tensor({1, 2}).item<int>(); }) == Status::shape);
}

TEST_CASE("a value that the C++ type can't hold is refused") {
    const auto refused = [](auto action) { return failure(action) == Status::dtype; };
    const double nan = std::numeric_limits<double>::quiet_NaN();
    CHECK(refused([] { tensor<int64_t>({1, 5'000'000'000}).to_vector<int>(); }));
    CHECK(refused([] { tensor({-1}).item<size_t>(); }));
    CHECK(refused([] { tensor<int8_t>({-1}).item<uint8_t>(); }));
    CHECK(refused([] { tensor<uint64_t>({UINT64_MAX}).item<int64_t>(); }));
    CHECK(refused([] { tensor({0x1p63}).item<int64_t>(); }));
    CHECK(refused([] { tensor({-1.F}).item<uint64_t>(); }));
    CHECK(refused([] { full({32}, 300, DType::q8_0).to_vector<uint8_t>(); }));
    CHECK(refused([&] { full({1}, nan, DType::f16).item<int>(); }));
    CHECK(refused([] { tensor({1e300}).item<float>(); }));
    CHECK(tensor({-0x1p63}).item<int64_t>() == INT64_MIN);
    CHECK(tensor({255.9F, -0.9F}).to_vector<uint8_t>() == std::vector<uint8_t>{255, 0});
    CHECK(tensor<int64_t>({-128, 127}).to_vector<int8_t>() == std::vector<int8_t>{-128, 127});
    CHECK(tensor<int64_t>({INT64_MAX}).item<uint64_t>() == INT64_MAX);
    CHECK(tensor({300}).item<bool>());
    CHECK(std::isnan(tensor({nan}).item<float>()));
}

TEST_CASE("an integer is rounded only into a float dtype that was asked for") {
    constexpr int64_t odd = (int64_t{1} << 53) + 1;
    CHECK(failure([] { full({1}, 16'777'217); }) == Status::dtype);
    CHECK(failure([] { full({1}, INT64_MAX); }) == Status::dtype);
    CHECK(failure([] { arange(16'777'217, 16'777'220, 1.0); }) == Status::dtype);
    CHECK(failure([&] { arange(odd, odd + 4, 1.0, DType::i64); }) == Status::dtype);
    CHECK(full({1}, 16'777'218).item<int>() == 16'777'218);
    CHECK(full({1}, true).dtype() == DType::f32);
    CHECK(full({1}, 16'777'217, DType::f32).item<int>() == 16'777'216);
    CHECK(full({1}, odd, DType::i64).item<int64_t>() == odd);
}

TEST_CASE("raw bytes") {
    std::array<uint16_t, 2> halves{0x3C00, 0xC000};
    const Tensor x = from_bytes(halves.data(), sizeof halves, {2}, DType::f16);
    CHECK(holds(x, {1, -2}));
    halves[0] = 0x3800;
    x.write(halves.data(), sizeof halves);
    (-x).read(halves.data(), sizeof halves);
    CHECK(halves == std::array<uint16_t, 2>{0xB800, 0x4000});
    CHECK(failure([&] { x.read(halves.data(), 3); }) == Status::argument);
    CHECK(failure([] { from_bytes(nullptr, 0, {2}, DType::f16); }) == Status::argument);
}

TEST_CASE("properties") {
    const Tensor x = zeros({2, 3}, DType::i16);
    CHECK(x.shape() == Shape{2, 3});
    CHECK(x.strides() == Shape{3, 1});
    CHECK(x.rank() == 2);
    CHECK(x.size() == 6);
    CHECK(x.size(0) == 2);
    CHECK(x.size(-1) == 3);
    CHECK(failure([&] { x.size(2); }) == Status::shape);
    CHECK(failure([&] { x.size(-3); }) == Status::shape);
    CHECK(x.nbytes() == 12);
    CHECK(x.backend() == Backend());
    CHECK((x.is_contiguous() && !x.is_read_only() && !x.is_weak()));
    CHECK(!x.transpose().is_contiguous());
    CHECK((scalar(1).is_weak() && scalar(1).is_read_only() && scalar(1).shape().empty()));
}

TEST_CASE("copies share values, and each frees its own handle") {
    static_assert(std::is_nothrow_move_constructible_v<Tensor>);
    static_assert(std::is_nothrow_move_assignable_v<Tensor>);
    Tensor a = arange(3);
    Tensor b = a;
    a += 1;
    const tenon_tensor first = a.handle();
    a = zeros({1});
    CHECK(!is_live(first));
    CHECK(holds(b, {1, 2, 3}));

    const Tensor &alias = b;
    b = alias;
    const tenon_tensor raw = b.release();
    CHECK((!b.has_value() && is_live(raw)));
    CHECK(holds(Tensor::adopt(raw), {1, 2, 3}));
    CHECK(!is_live(raw));

    std::vector<Tensor> list{arange(1), arange(2), Tensor()};
    const Tensor kept = list[0];
    list.erase(list.begin());
    std::swap(list[0], list[1]);
    CHECK((holds(kept, {0}) && !list[0].has_value() && holds(list[1], {0, 1})));
}

TEST_CASE("a missing tensor is an error to use") {
    const Tensor none;
    CHECK(failure([&] { none + 1; }) == Status::handle);
    CHECK(failure([&] { neg(ones({1}), into(none)); }) == Status::handle);
    CHECK(text(none) == "no tensor");
}

TEST_CASE("views") {
    const Tensor x = arange(6).reshape({2, -1});
    CHECK(holds(x.transpose(), {3, 2}, {0, 3, 1, 4, 2, 5}));
    CHECK(zeros({2, 3, 4}).transpose({1, 2, 0}).shape() == Shape{3, 4, 2});
    CHECK(holds(x[0].broadcast_to({2, 3}), {2, 3}, {0, 1, 2, 0, 1, 2}));
    CHECK(holds(x.slice(1, {1}), {2, 2}, {1, 2, 4, 5}));
    CHECK(holds(x.select(-1, -2), {2}, {1, 4}));
    CHECK(holds(x.diagonal(1), {2}, {1, 5}));
    CHECK(x.unsqueeze().unsqueeze(-1).shape() == Shape{1, 2, 3, 1});
    CHECK(zeros({1, 2, 1}).squeeze().shape() == Shape{2});
    CHECK(zeros({1, 2, 1}).squeeze(-1).shape() == Shape{1, 2});
    CHECK(x.astype(DType::f16).dtype() == DType::f16);
    CHECK(holds(x.to(Backend()), {0, 1, 2, 3, 4, 5}));
    CHECK(x.to(Backend()).data() != x.data());
}

TEST_CASE("indexing follows NumPy") {
    const Tensor x = arange(24).reshape({2, 3, 4}), v = arange(5);
    CHECK(holds(x(1, 2, 3), {}, {23}));
    CHECK(holds(x[-1][0], {4}, {12, 13, 14, 15}));
    CHECK(holds(x(Slice{}, 1, Slice{1, 3}), {2, 2}, {5, 6, 17, 18}));
    CHECK(holds(x(0, Slice{}, size_t{2}), {3}, {2, 6, 10}));
    CHECK(holds(v[Slice{{}, {}, -1}], {4, 3, 2, 1, 0}));
    CHECK(holds(v[Slice{{}, 1, -2}], {4, 2}));
    CHECK(holds(v[Slice{-2}], {3, 4}));
    CHECK(holds(v[Slice{{}, 0}], {0}, {}));
    CHECK(failure([&] { v[5]; }) == Status::index);
    CHECK(failure([&] { v[-6]; }) == Status::index);
    CHECK(failure([&] { v[SIZE_MAX]; }) == Status::index);
    CHECK(failure([&] { v(0, 0); }) == Status::shape);
    CHECK(failure([&] { v[Slice{0, 1, 0}]; }) == Status::argument);
}

TEST_CASE("assigning to a view writes through") {
    const Tensor x = zeros({2, 3});
    x[0] = 1;
    x(Slice{}, 2) = tensor({7, 8});
    x(1, 0) = 2.5;
    CHECK(holds(x, {1, 1, 7, 2.5, 0, 8}));
    x.transpose()(Slice{{}, {}, -2}, 1) = x(1, Slice{{}, {}, 2});
    CHECK(holds(x[1], {8, 0, 2.5}));
    x.assign(arange(3));
    CHECK(holds(x, {0, 1, 2, 0, 1, 2}));
}

TEST_CASE("printing") {
    CHECK(text(tensor({1.5f, -2.f})) == "f32 [2] on cpu\n[1.5, -2]");
    CHECK(text(arange(100000)).find("99999]") != std::string::npos);
}

TEST_CASE("pointers") {
    const Tensor x = zeros({2});
    x.data<float>()[1] = 4;
    CHECK(holds(x, {0, 4}));
    CHECK(*x[1].data<const float>() == 4);
    CHECK(failure([&] { x.data<double>(); }) == Status::dtype);
    x.declare_constant();
    x += 1;
    CHECK(holds(x, {1, 5}));
}

TEST_CASE("borrowed memory") {
    std::vector<float> values{1, 2, 3, 4};
    int releases = 0;
    const auto token = std::make_shared<int>();
    const auto counted = [&] {
        BorrowOptions options;
        options.release = [&releases, token] { ++releases; };
        return options;
    };

    SUBCASE("is shared, and released with its last view") {
        Tensor row = borrow(values, {2, 2}, counted())[1];
        row *= 10;
        CHECK(values == std::vector<float>{1, 2, 30, 40});
        CHECK(releases == 0);
        row = Tensor();
        CHECK(releases == 1);
    }
    SUBCASE("can be revoked") {
        const Tensor x = borrow(values, {4}, counted());
        x.revoke();
        CHECK(releases == 1);
        CHECK(failure([&] { sum(x); }) == Status::handle);
    }
    SUBCASE("is not released if the borrow fails") {
        CHECK(failure([&] { borrow(values, {5}, counted()); }) == Status::argument);
        CHECK(releases == 0);
    }
    SUBCASE("is read-only if it is const") {
        const Tensor x = borrow(std::as_const(values), {4});
        CHECK(x.is_read_only());
        CHECK(failure([&] { x += 1; }) == Status::argument);
    }
    SUBCASE("may be strided") {
        BorrowOptions options;
        options.strides = {-2};
        options.offset = 3;
        options.constant = true;
        CHECK(holds(borrow_bytes(values.data(), 16, {2}, DType::f32, options), {4, 2}));
        CHECK(failure([&] { borrow(values, {2, 1}, options); }) == Status::argument);
    }
    CHECK(token.use_count() == 1);
}
