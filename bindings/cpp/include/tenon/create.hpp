// Making tensors: from values, from a rule, from other tensors, and over the host's own memory.
#pragma once

#include "tensor.hpp"

#include <functional>
#include <memory>

namespace tenon {

/// Copies row-major bytes. This is the way in for f16, bf16 and quantized data.
inline Tensor from_bytes(const void *data, size_t bytes, const Shape &shape, DType dtype,
                         Backend backend = {}) {
    // To the C API, NULL asks for zeros, but here it is only an empty container's address.
    return detail::adopt(detail::get<tenon_tensor>(tenon_tensor_from, backend.handle(),
                                                   detail::raw(dtype), shape.data(), shape.size(),
                                                   bytes == 0 ? "" : data, bytes),
                         detail::Origin::made);
}

/// A vector with a copy of `values`, in the dtype that matches `T`.
template <class T>
Tensor tensor(const std::vector<T> &values, Backend backend = {}) {
    const Shape shape{static_cast<int64_t>(values.size())};
    if constexpr (std::is_same_v<T, bool>)
        return from_bytes(detail::convert<uint8_t>(values).data(), values.size(), shape,
                          DType::boolean, backend);
    else
        return from_bytes(values.data(), values.size() * sizeof(T), shape, dtype_of<T>(), backend);
}

template <class T, detail::IfNumber<T> = 0>
Tensor tensor(std::initializer_list<T> values, Backend backend = {}) {
    return tensor(std::vector<T>(values), backend);
}

/// A matrix, row by row.
template <class T>
Tensor tensor(std::initializer_list<std::initializer_list<T>> rows, Backend backend = {}) {
    const size_t columns = rows.size() == 0 ? 0 : rows.begin()->size();
    std::vector<T> values;
    for (const auto &row : rows) {
        if (row.size() != columns)
            throw Error(Status::shape, "tensor: one row has " + std::to_string(columns) +
                                           " values and another " + std::to_string(row.size()));
        values.insert(values.end(), row);
    }
    return tensor(values, backend)
        .reshape({static_cast<int64_t>(rows.size()), static_cast<int64_t>(columns)});
}

inline Tensor zeros(const Shape &shape, DType dtype = DType::f32, Backend backend = {},
                    Into out = {}) {
    return detail::construct(out, tenon_zeros, backend.handle(), detail::raw(dtype), shape.data(),
                             shape.size());
}

inline Tensor full(const Shape &shape, double value, DType dtype = DType::f32, Backend backend = {},
                   Into out = {}) {
    return detail::construct(out, tenon_full, backend.handle(), detail::raw(dtype), shape.data(),
                             shape.size(), value);
}

/// An integer is written exactly, and one that an integer `dtype` can't hold is an error.
template <class T, detail::IfInteger<T> = 0>
Tensor full(const Shape &shape, T value, DType dtype, Backend backend = {}, Into out = {}) {
    return detail::construct(out, tenon_full_exact, backend.handle(), detail::raw(dtype),
                             shape.data(), shape.size(), scalar(value).handle());
}

/// With no dtype this is f32, and an integer that f32 would round is an error.
template <class T, detail::IfInteger<T> = 0>
Tensor full(const Shape &shape, T value) {
    return full(shape, detail::without_rounding<float>("full", +value));
}

inline Tensor ones(const Shape &shape, DType dtype = DType::f32, Backend backend = {},
                   Into out = {}) {
    return full(shape, 1.0, dtype, backend, out);
}

/// Without a dtype, integer arguments give i64, and any others f32. Integers are exact, as in
/// `full`.
template <class Start, class Stop, class Step = int, detail::IfNumber<Stop> = 0,
          detail::IfNumber<Step> = 0>
Tensor arange(Start start, Stop stop, Step step = 1, std::optional<DType> dtype = {},
              Backend backend = {}, Into out = {}) {
    constexpr bool whole = std::is_integral_v<std::common_type_t<Start, Stop, Step>>;
    const DType type = dtype.value_or(whole ? DType::i64 : DType::f32);
    if constexpr (whole)
        return detail::construct(out, tenon_arange_exact, backend.handle(), detail::raw(type),
                                 scalar(+start).handle(), scalar(+stop).handle(),
                                 scalar(+step).handle());
    else {
        if (!dtype) {
            detail::without_rounding<float>("arange", +start);
            detail::without_rounding<float>("arange", +step);
        }
        return detail::construct(out, tenon_arange, backend.handle(), detail::raw(type),
                                 detail::without_rounding<double>("arange", +start),
                                 detail::without_rounding<double>("arange", +stop),
                                 detail::without_rounding<double>("arange", +step));
    }
}

template <class Stop>
Tensor arange(Stop stop, std::optional<DType> dtype = {}, Backend backend = {}) {
    return arange(0, stop, 1, dtype, backend);
}

inline Tensor eye(int64_t rows, int64_t columns, DType dtype = DType::f32, Backend backend = {},
                  Into out = {}) {
    return detail::construct(out, tenon_eye, backend.handle(), detail::raw(dtype), rows, columns);
}

inline Tensor eye(int64_t side, DType dtype = DType::f32, Backend backend = {}) {
    return eye(side, side, dtype, backend);
}

/// The values depend only on the seed and their position, on every backend.
inline Tensor uniform(const Shape &shape, double low, double high, uint64_t seed,
                      DType dtype = DType::f32, Backend backend = {}, Into out = {}) {
    return detail::construct(out, tenon_uniform, backend.handle(), detail::raw(dtype), shape.data(),
                             shape.size(), low, high, seed);
}

inline Tensor normal(const Shape &shape, double mean, double deviation, uint64_t seed,
                     DType dtype = DType::f32, Backend backend = {}, Into out = {}) {
    return detail::construct(out, tenon_normal, backend.handle(), detail::raw(dtype), shape.data(),
                             shape.size(), mean, deviation, seed);
}

/// `seed` is one u64 or i64 element on `backend`, which a graph reads at each run.
inline Tensor uniform(const Shape &shape, double low, double high, const Tensor &seed,
                      DType dtype = DType::f32, Backend backend = {}, Into out = {}) {
    return detail::construct(out, tenon_uniform_with, backend.handle(), detail::raw(dtype),
                             shape.data(), shape.size(), low, high, seed.handle());
}

inline Tensor normal(const Shape &shape, double mean, double deviation, const Tensor &seed,
                     DType dtype = DType::f32, Backend backend = {}, Into out = {}) {
    return detail::construct(out, tenon_normal_with, backend.handle(), detail::raw(dtype),
                             shape.data(), shape.size(), mean, deviation, seed.handle());
}

/// With no seed, each call gives new numbers, and so does each run of a graph.
inline Tensor uniform(const Shape &shape, double low = 0, double high = 1, DType dtype = DType::f32,
                      Backend backend = {}, Into out = {}) {
    return uniform(shape, low, high, Tensor(), dtype, backend, out);
}

inline Tensor normal(const Shape &shape, double mean = 0, double deviation = 1,
                     DType dtype = DType::f32, Backend backend = {}, Into out = {}) {
    return normal(shape, mean, deviation, Tensor(), dtype, backend, out);
}

/// Makes this thread's unseeded random numbers repeatable from here on.
inline void set_seed(uint64_t seed) { check(tenon_set_seed(seed)); }

/// This quantizes and dequantizes too.
inline Tensor cast(const Tensor &x, DType dtype, Into out = {}) {
    return detail::compute(out, tenon_cast, x.handle(), detail::raw(dtype));
}

inline Tensor concat(const std::vector<Tensor> &parts, int64_t axis = 0, Into out = {}) {
    return detail::compute(out, tenon_concat, detail::handles(parts).data(), parts.size(), axis);
}

/// Joins tensors of one shape along a new axis.
inline Tensor stack(const std::vector<Tensor> &parts, int64_t axis = 0, Into out = {}) {
    return detail::compute(out, tenon_stack, detail::handles(parts).data(), parts.size(), axis);
}

struct BorrowOptions {
    /// Runs once, when the last view is gone or at `revoke()`, on whichever thread that happens.
    /// It must not throw.
    std::function<void()> release = {}; // NOLINT(readability-redundant-member-init)
    /// One for each axis, in elements. Default: row-major.
    Shape strides = {}; // NOLINT(readability-redundant-member-init)
    /// Where the first element is, in elements.
    int64_t offset = 0;
    bool read_only = false;
    /// As if `declare_constant()` were called at once.
    bool constant = false;
};

/// A CPU tensor over the `bytes` at `data`, with no copy. They must outlive it and its views.
inline Tensor borrow_bytes(void *data, size_t bytes, const Shape &shape, DType dtype,
                           BorrowOptions options = {}) {
    if (!options.strides.empty() && options.strides.size() != shape.size())
        throw Error(Status::argument, "borrow: " + std::to_string(options.strides.size()) +
                                          " strides for " + std::to_string(shape.size()) + " axes");
    using Release = std::function<void()>;
    tenon_borrow_options raw{};
    raw.struct_size = sizeof raw;
    raw.strides = options.strides.empty() ? nullptr : options.strides.data();
    raw.offset = options.offset;
    raw.flags = (options.read_only ? uint64_t{TENON_BORROW_READ_ONLY} : 0) |
                (options.constant ? uint64_t{TENON_BORROW_CONSTANT} : 0);
    if (options.release) {
        raw.context = new Release(std::move(options.release));
        raw.release = [](void *context) noexcept {
            (*std::unique_ptr<Release>(static_cast<Release *>(context)))();
        };
    }
    tenon_tensor handle = 0;
    const tenon_status status = tenon_tensor_borrow(detail::raw(dtype), shape.data(), shape.size(),
                                                    data, bytes, &raw, &handle);
    if (status != TENON_OK) {
        // The callback's captures may call Tenon as they go, so the message is taken first.
        const std::unique_ptr<Release> unused(static_cast<Release *>(raw.context));
        check(status);
    }
    return Tensor::adopt(handle);
}

/// The same over a std::vector, std::array or span. Const values give a read-only tensor.
template <class Container>
Tensor borrow(Container &values, const Shape &shape, BorrowOptions options = {}) {
    using T = std::remove_pointer_t<decltype(std::data(values))>;
    options.read_only = options.read_only || std::is_const_v<T>;
    return borrow_bytes(const_cast<std::remove_const_t<T> *>(std::data(values)),
                        std::size(values) * sizeof(T), shape, dtype_of<T>(), std::move(options));
}

/// A temporary would be gone before the tensor is used.
template <class Container>
Tensor borrow(const Container &&values, const Shape &shape, BorrowOptions options = {}) = delete;

} // namespace tenon
