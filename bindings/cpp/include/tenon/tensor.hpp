// The tensor, its views, and the types that ops take as parameters.
#pragma once

#include "backend.hpp"
#include "numbers.hpp"
#include "origin.hpp"

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <utility>

namespace tenon {

using Shape = std::vector<int64_t>;

/// One axis, a list of them, or by default all.
class Axes {
public:
    Axes() = default;
    template <class T, detail::IfInteger<T> = 0>
    Axes(T axis) : list_(Shape{static_cast<int64_t>(axis)}) {}
    Axes(std::initializer_list<int64_t> list) : list_(Shape(list)) {}
    Axes(std::vector<int64_t> list) : list_(std::move(list)) {}

    /// NULL means all to the C API, so an empty list needs another address.
    const int64_t *data() const noexcept {
        static const int64_t unread = 0;
        return !list_ ? nullptr : list_->empty() ? &unread : list_->data();
    }
    size_t size() const noexcept { return list_ ? list_->size() : 0; }

private:
    std::optional<std::vector<int64_t>> list_;
};

/// Python's `start:stop:step`. `Slice{}` is `:`, and `Slice{{}, {}, -1}` is `::-1`.
struct Slice {
    std::optional<int64_t> start = {}, stop = {}; // NOLINT(readability-redundant-member-init)
    int64_t step = 1;
};

class Operand;
class Tensor;

namespace detail {

/// As `Tensor::adopt`, for a handle whose origin is known.
inline Tensor adopt(tenon_tensor handle, Origin origin) noexcept;
inline Origin origin_of(const Tensor &tensor) noexcept;

/// Returns `temporary`, unless a write to it would be lost with it.
inline const Tensor &view_to_write(const Tensor &temporary, const char *op) {
    if (origin_of(temporary) != Origin::shared)
        throw Error(Status::argument,
                    op + std::string(": the target is a temporary copy, so the write would be "
                                     "lost; write to a view, use scatter, or name the copy"));
    // The caller's own caller keeps it alive.
    return temporary; // NOLINT(bugprone-return-const-ref-from-parameter)
}

} // namespace detail

/// An array of up to 8 axes on one backend. As in NumPy, a copy of the object is another name for
/// the same values, and const does not protect them; `tenon::copy` makes new ones.
class Tensor {
public:
    /// No tensor: a placeholder, or an optional operand left out.
    Tensor() noexcept = default;
    Tensor(const Tensor &other) : Tensor(other.has_value() ? other.view(tenon_view) : Tensor()) {}
    Tensor(Tensor &&other) noexcept : handle_(other.release()) { origin_.set(other.origin_.get()); }
    ~Tensor() {
        if (has_value())
            tenon_tensor_free(handle_);
    }

    /// Assigning to a variable makes it name other values.
    Tensor &operator=(Tensor other) &noexcept {
        std::swap(handle_, other.handle_);
        origin_.set(other.origin_.get());
        return *this;
    }
    /// Assigning to a temporary view, as in `x[0] = 1`, writes through it. Any write to a
    /// temporary that is no view, as in `take(x, i) = 1`, throws.
    void operator=(const Operand &values) && { detail::view_to_write(*this, "=").assign(values); }

    /// Takes over a handle from the C API, and will free it.
    static Tensor adopt(tenon_tensor handle) noexcept {
        Tensor tensor;
        tensor.handle_ = handle;
        return tensor;
    }
    /// Gives up the handle, which the caller must free.
    tenon_tensor release() noexcept { return std::exchange(handle_, 0); }
    tenon_tensor handle() const noexcept { return handle_; }
    bool has_value() const noexcept { return handle_ != 0; }

    Shape shape() const { return detail::get_list<int64_t>(tenon_tensor_shape, handle_); }
    /// In elements, or in blocks for a quantized dtype.
    Shape strides() const { return detail::get_list<int64_t>(tenon_tensor_strides, handle_); }
    size_t rank() const { return get<size_t>(tenon_tensor_shape, nullptr, size_t{0}); }
    /// The number of elements.
    int64_t size() const { return get<int64_t>(tenon_tensor_elements); }
    /// The length of one axis.
    int64_t size(int64_t axis) const { return get<int64_t>(tenon_tensor_axis_size, axis); }
    size_t nbytes() const { return get<size_t>(tenon_tensor_bytes); }
    DType dtype() const { return static_cast<DType>(get<tenon_dtype>(tenon_tensor_dtype)); }
    Backend backend() const {
        return Backend::from_handle(get<tenon_backend>(tenon_tensor_backend));
    }
    bool is_contiguous() const { return has_flag(TENON_TENSOR_CONTIGUOUS); }
    bool is_read_only() const { return has_flag(TENON_TENSOR_READ_ONLY); }
    bool is_weak() const { return has_flag(TENON_TENSOR_WEAK); }
    bool is_packed() const { return has_flag(TENON_TENSOR_PACKED); }

    /// A copy of weights that is held only in the form that `linear` prefers.
    Tensor pack() const { return derive(tenon_pack); }

    /// One size may be -1. This is a view where the strides allow one, and otherwise a copy.
    Tensor reshape(const Shape &to) const & {
        Tensor result = view(tenon_reshape, to.data(), to.size());
        // A copy is contiguous, and a view is so only if this tensor is.
        if (!is_contiguous() && result.is_contiguous())
            result.origin_.set(detail::Origin::copied);
        return result;
    }
    /// By default, reverses the axes.
    Tensor transpose(const Axes &axes = {}) const & {
        return view(tenon_transpose, axes.data(), axes.size());
    }
    Tensor broadcast_to(const Shape &to) const & {
        return view(tenon_broadcast, to.data(), to.size());
    }
    /// A view of a contiguous tensor's bytes. With no `steps`, which are strides, it is row-major.
    Tensor reinterpret(DType as, const Shape &sizes, const Shape &steps = {},
                       size_t byte_offset = 0) const & {
        if (!steps.empty() && steps.size() != sizes.size())
            throw Error(Status::argument, "reinterpret: there must be a stride for each axis");
        return view(tenon_reinterpret, detail::raw(as), sizes.data(), sizes.size(),
                    steps.empty() ? nullptr : steps.data(), byte_offset);
    }
    Tensor slice(int64_t axis, const Slice &range) const & {
        const bool forward = range.step >= 0;
        return view(tenon_slice, axis, range.start.value_or(forward ? INT64_MIN : INT64_MAX),
                    range.stop.value_or(forward ? INT64_MAX : INT64_MIN), range.step);
    }
    /// A view of one position along `axis`, without that axis.
    Tensor select(int64_t axis, int64_t index) const & { return view(tenon_select, axis, index); }
    /// A view without these axes of size 1, or by default without any.
    Tensor squeeze(const Axes &axes = {}) const & {
        return view(tenon_squeeze, axes.data(), axes.size());
    }
    /// A view with a new axis of size 1, which is `axis` of the result.
    Tensor unsqueeze(int64_t axis = 0) const & { return view(tenon_unsqueeze, axis); }
    /// A view of the elements [.., i, i + offset].
    Tensor diagonal(int64_t offset = 0) const & { return view(tenon_diagonal, offset); }

    /// NumPy's `x[1, 2:5]` is `x(1, Slice{2, 5})`: a view, with an integer or a Slice per axis.
    template <class... Indices>
    Tensor operator()(const Indices &...indices) const & {
        Tensor part = *this;
        [[maybe_unused]] int64_t axis = 0;
        ((part = part.index_next(axis, indices)), ...);
        return part;
    }
    template <class T, detail::IfInteger<T> = 0>
    Tensor operator[](T index) const & {
        return (*this)(index);
    }
    Tensor operator[](const Slice &range) const & { return slice(0, range); }

    // The same views, of a temporary.
    Tensor reshape(const Shape &to) const && {
        return pass_on([&] { return reshape(to); });
    }
    Tensor transpose(const Axes &axes = {}) const && {
        return pass_on([&] { return transpose(axes); });
    }
    Tensor broadcast_to(const Shape &to) const && {
        return pass_on([&] { return broadcast_to(to); });
    }
    Tensor reinterpret(DType as, const Shape &sizes, const Shape &steps = {},
                       size_t byte_offset = 0) const && {
        return pass_on([&] { return reinterpret(as, sizes, steps, byte_offset); });
    }
    Tensor slice(int64_t axis, const Slice &range) const && {
        return pass_on([&] { return slice(axis, range); });
    }
    Tensor select(int64_t axis, int64_t index) const && {
        return pass_on([&] { return select(axis, index); });
    }
    Tensor squeeze(const Axes &axes = {}) const && {
        return pass_on([&] { return squeeze(axes); });
    }
    Tensor unsqueeze(int64_t axis = 0) const && {
        return pass_on([&] { return unsqueeze(axis); });
    }
    Tensor diagonal(int64_t offset = 0) const && {
        return pass_on([&] { return diagonal(offset); });
    }
    template <class... Indices>
    Tensor operator()(const Indices &...indices) const && {
        return pass_on([&] { return (*this)(indices...); });
    }
    template <class T, detail::IfInteger<T> = 0>
    Tensor operator[](T index) const && {
        return pass_on([&] { return (*this)[index]; });
    }
    Tensor operator[](const Slice &range) const && {
        return pass_on([&] { return (*this)[range]; });
    }

    /// A copy in another dtype.
    Tensor astype(DType to) const {
        return derive(tenon_cast, detail::raw(to), tenon_tensor{TENON_NEW});
    }
    /// A contiguous copy on a backend.
    Tensor to(Backend target) const { return derive(tenon_to, target.handle()); }
    /// NumPy's `x[...] = values`, which broadcasts and casts.
    inline void assign(const Operand &values) const &;
    void assign(const Operand &values) const && {
        detail::view_to_write(*this, "assign").assign(values);
    }

    /// The values in row-major order, cast to `T`. One outside the range of `T` throws.
    template <class T>
    std::vector<T> to_vector() const {
        if (dtype() != dtype_of<T>())
            return converted<T>();
        // std::vector<bool> packs its values into bits.
        using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
        std::vector<Stored> values(static_cast<size_t>(size()));
        read(values.data(), values.size() * sizeof(Stored));
        if constexpr (std::is_same_v<T, bool>)
            return detail::convert<bool>(values);
        else
            return values;
    }
    /// The value of a tensor that has just one, cast as by `to_vector`.
    template <class T>
    T item() const {
        if (size() != 1)
            throw Error(Status::shape,
                        "item: the tensor has " + std::to_string(size()) + " elements, not 1");
        return to_vector<T>()[0];
    }
    /// Copies the row-major bytes out, or in. `bytes` must be `nbytes()`.
    void read(void *to, size_t bytes) const { check(tenon_tensor_read(handle_, to, bytes)); }
    void write(const void *from, size_t bytes) const & {
        check(tenon_tensor_write(handle_, from, bytes));
    }
    void write(const void *from, size_t bytes) const && {
        detail::view_to_write(*this, "write").write(from, bytes);
    }

    /// The address of a CPU tensor's first element. `T` is void, or must match the dtype.
    template <class T = void>
    T *data() const {
        if constexpr (!std::is_void_v<T>)
            if (dtype() != dtype_of<T>())
                throw Error(Status::dtype, std::string("data: the tensor is ") + name(dtype()) +
                                               ", not " + name(dtype_of<T>()));
        return static_cast<T *>(get<void *>(tenon_tensor_data));
    }
    /// Promises that no pointer will write this memory, so that Tenon may keep faster copies.
    void declare_constant() const { check(tenon_tensor_declare_constant(handle_)); }
    /// Takes borrowed memory back. Its views throw from then on.
    void revoke() const { check(tenon_tensor_revoke(handle_)); }

    friend std::ostream &operator<<(std::ostream &out, const Tensor &self) {
        return out << (self.has_value() ? detail::get_text(tenon_tensor_summary, self.handle_)
                                        : "no tensor");
    }

private:
    friend Tensor detail::adopt(tenon_tensor handle, detail::Origin origin) noexcept;
    friend detail::Origin detail::origin_of(const Tensor &tensor) noexcept;

    template <class T, class Function, class... Arguments>
    T get(Function function, Arguments... arguments) const {
        return detail::get<T>(function, handle_, arguments...);
    }
    template <class Function, class... Arguments>
    Tensor derive(Function function, Arguments... arguments) const {
        return detail::adopt(get<tenon_tensor>(function, arguments...), detail::Origin::copied);
    }
    template <class Function, class... Arguments>
    Tensor view(Function function, Arguments... arguments) const {
        origin_.share();
        return adopt(get<tenon_tensor>(function, arguments...));
    }
    /// A view of a temporary takes over its origin, since the temporary is about to go.
    template <class MakeView>
    Tensor pass_on(MakeView make_view) const {
        const detail::Origin origin = origin_.get();
        Tensor result = make_view();
        if (origin != detail::Origin::shared)
            result.origin_.set(origin);
        return result;
    }

    template <class T>
    std::vector<T> converted() const {
        const DType from = dtype(), to = dtype_of<T>();
        if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
            if (from == DType::u64)
                return detail::convert_in_range<T>(to_vector<uint64_t>());
            if (from != DType::f64 && promote(from, to) != to)
                return promote(from, DType::i64) == DType::i64
                           ? detail::convert_in_range<T>(to_vector<int64_t>())
                           : detail::convert_in_range<T>(to_vector<float>());
        }
        if constexpr (!std::is_same_v<T, bool>)
            if (from == DType::f64)
                return detail::convert_in_range<T>(to_vector<double>());
        return astype(to).template to_vector<T>();
    }
    bool has_flag(uint64_t flag) const { return (get<uint64_t>(tenon_tensor_flags) & flag) != 0; }

    Tensor index_next(int64_t &axis, const Slice &range) const { return slice(axis++, range); }
    template <class T, detail::IfInteger<T> = 0>
    Tensor index_next(const int64_t &axis, T index) const {
        // A huge unsigned index must not wrap round to count from the end.
        const bool huge = index > 0 && static_cast<uint64_t>(index) > INT64_MAX;
        return select(axis, huge ? INT64_MAX : static_cast<int64_t>(index));
    }

    tenon_tensor handle_ = 0;
    detail::OriginMark origin_;
};

inline Tensor detail::adopt(tenon_tensor handle, Origin origin) noexcept {
    Tensor tensor = Tensor::adopt(handle);
    tensor.origin_.set(origin);
    return tensor;
}

inline detail::Origin detail::origin_of(const Tensor &tensor) noexcept {
    return tensor.origin_.get();
}

/// A weak scalar: it goes with any backend, and never widens another operand's dtype.
template <class T, detail::IfNumber<T> = 0>
Tensor scalar(T value) {
    static_assert(std::is_floating_point_v<T> || sizeof(T) <= 8, "no dtype holds this integer");
    const auto make = [](auto function, auto number) {
        return Tensor::adopt(detail::get<tenon_tensor>(function, number));
    };
    if constexpr (std::is_same_v<T, bool>)
        return make(tenon_scalar_bool, value);
    else if constexpr (std::is_floating_point_v<T>)
        return make(tenon_scalar_f64, static_cast<double>(value));
    else if constexpr (std::is_signed_v<T>)
        return make(tenon_scalar_i64, static_cast<int64_t>(value));
    else
        return make(tenon_scalar_u64, static_cast<uint64_t>(value));
}

/// A parameter that takes a tensor or a number. Like std::string_view, it does not keep a tensor
/// alive, so it is not for storing.
class Operand {
public:
    Operand() noexcept = default;
    Operand(const Tensor &tensor) noexcept : handle_(tensor.handle()) {}
    template <class T, detail::IfNumber<T> = 0>
    Operand(T number) : number_(scalar(number)) {}

    tenon_tensor handle() const noexcept {
        return number_.has_value() ? number_.handle() : handle_;
    }

private:
    Tensor number_;
    tenon_tensor handle_ = 0;
};

inline void Tensor::assign(const Operand &values) const & {
    check(tenon_assign(values.handle(), handle_));
}

/// The last parameter of an op: where its result goes. By default, to a new tensor.
class Into {
public:
    Into() noexcept = default;
    explicit Into(const Tensor &target) : handle_(target.handle()) {
        if (!target.has_value())
            throw Error(Status::handle, "into: there is no tensor to write into");
    }
    /// The op returns its target, so a new one, as in `into(zeros(..))`, is not lost.
    explicit Into(const Tensor &&target) : Into(target) {
        if (detail::origin_of(target) != detail::Origin::made)
            detail::view_to_write(target, "into");
    }

    tenon_tensor handle() const noexcept { return handle_; }

private:
    tenon_tensor handle_ = TENON_NEW;
};

/// NumPy's `out=`: `exp(x, into(y))`. `target` must have the result's shape and dtype.
inline Into into(const Tensor &target) { return Into(target); }
inline Into into(const Tensor &&target) { return Into(static_cast<const Tensor &&>(target)); }

namespace detail {

/// Owns what an op put in `out`. For an existing tensor, that is a handle of the caller's.
inline Tensor result(Into into, tenon_tensor out, Origin origin = Origin::copied) {
    return into.handle() == TENON_NEW ? adopt(out, origin)
                                      : Tensor::adopt(get<tenon_tensor>(tenon_view, out));
}

/// Calls a function that ends in (into, out).
template <class Function, class... Arguments>
Tensor compute(Into out, Function function, Arguments... arguments) {
    return result(out, get<tenon_tensor>(function, arguments..., out.handle()));
}

/// The same, for one that has no tensor among its operands.
template <class Function, class... Arguments>
Tensor construct(Into out, Function function, Arguments... arguments) {
    return result(out, get<tenon_tensor>(function, arguments..., out.handle()), Origin::made);
}

} // namespace detail
} // namespace tenon
