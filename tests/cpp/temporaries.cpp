// A write to a temporary reaches values that outlast it, or else throws.
#include "support.hpp"

#include <cstdio>
#include <functional>

namespace {

using Make = std::function<Tensor()>;

/// How each way of writing to `make()`, which is f32, ends.
std::vector<Status> writes_to(const Make &make) {
    const Tensor nines = full(make().shape(), 9);
    const std::vector<float> bytes = nines.to_vector<float>();
    return {failure([&] { make() += 1; }),
            failure([&] { make() -= 1; }),
            failure([&] { make() *= 2; }),
            failure([&] { make() /= 2; }),
            failure([&] { make() %= 2; }),
            failure([&] { make().assign(9); }),
            failure([&] { make().write(bytes.data(), nines.nbytes()); }),
            failure([&] { copy(nines, into(make())); }),
            failure([&] { make() = nines; }),
            failure([&] { make() = 9; })};
}

bool all_are(Status status, const std::vector<Status> &list) {
    return list == std::vector<Status>(list.size(), status);
}

template <class Container, class = void>
constexpr bool can_borrow = false;
template <class Container>
constexpr bool can_borrow<Container, std::void_t<decltype(borrow(std::declval<Container>(), {}))>> =
    true;

} // namespace

TEST_CASE("a write to a temporary copy throws") {
    const Tensor x = arange(6, DType::f32).reshape({2, 3});
    const std::vector<Make> copies{
        [&] {
            return take(x, tensor({1, 0}));
        },
        [&] { return x.transpose().reshape({-1}); },
        [&] {
            return x(Slice{}, Slice{0, 2}).reshape({4})[1];
        },
        [&] {
            return x[0].broadcast_to({2, 3}).reshape({6});
        },
        [&] { return (x + x)[0]; },
        [&] { return (-x)(Slice{}, 1).unsqueeze().squeeze()[Slice{1}]; },
        [&] {
            return copy(x).transpose().diagonal().slice(0, {}).broadcast_to({1, 2});
        },
        [&] { return copy(x).reshape({6}).reinterpret(DType::f32, {2}).select(0, 1); },
        [&] { return x.astype(DType::f32); },
        [&] { return x.to(Backend()); },
        [&] { return x.pack(); },
        [&] {
            return concat({x, x});
        },
        [&] { return top_k(x, 1).values; },
    };
    for (size_t i = 0; i < copies.size(); ++i) {
        CAPTURE(i);
        CHECK(all_are(Status::argument, writes_to(copies[i])));
    }
    CHECK(failure([] { zeros({2})[0] = 1; }) == Status::argument);
    CHECK(holds(x, {0, 1, 2, 3, 4, 5}));
}

TEST_CASE("a write to a temporary from a file or from metadata throws") {
    const std::string path = "tenon-temporary.npy";
    save_npy(path, ones({2}));
    CHECK(all_are(Status::argument, writes_to([&] { return File(path).tensor(); })));
    CHECK(all_are(Status::argument, writes_to([] { return Value(ones({2})).tensor(); })));
    CHECK(std::remove(path.c_str()) == 0);
}

TEST_CASE("a write to a temporary view arrives") {
    const Tensor x = zeros({2, 3});
    const std::vector<Make> views{
        [&] { return x(); },
        [&] { return x.reshape({-1}); },
        [&] {
            return x.transpose().reshape({3, 1, 2});
        },
        [&] {
            return x.transpose().transpose().reshape({6})[Slice{{}, {}, -1}].reshape({3, 2});
        },
        [&] { return abs(x, into(x)); },
        [&] { return Tensor::adopt(Tensor(x).release()); },
    };
    for (size_t i = 0; i < views.size(); ++i) {
        CAPTURE(i);
        x.assign(0);
        CHECK(all_are(Status::ok, writes_to(views[i])));
        CHECK(holds(x, {9, 9, 9, 9, 9, 9}));
    }
}

TEST_CASE("a copy that has another name can be written") {
    const Tensor named = ones({2}) * 2;
    named[0] += 1;
    CHECK(holds(named, {3, 2}));

    Tensor kept;
    const auto make_and_keep = [&] {
        Tensor fresh = named + 1;
        kept = fresh;
        return fresh;
    };
    make_and_keep()[1] = 7;
    CHECK(holds(kept, {4, 7}));

    Tensor moved = named * 2;
    moved = named[1];
    std::move(moved) = 5;
    CHECK(holds(named, {3, 5}));
    CHECK(holds(neg(named, into(zeros({2}))), {-3, -5}));
}

TEST_CASE("a temporary can't be borrowed") {
    using Floats = std::vector<float>;
    CHECK((can_borrow<Floats &> && can_borrow<const Floats &>));
    CHECK((!can_borrow<Floats> && !can_borrow<const Floats>));
}
