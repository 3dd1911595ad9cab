// The names, lists and rules of dtypes and ops.
#pragma once

#include "error.hpp"
#include "generated/enums.hpp"

#include <type_traits>

namespace tenon {

namespace detail {

constexpr tenon_dtype raw(DType dtype) { return static_cast<tenon_dtype>(dtype); }
constexpr tenon_op raw(Op op) { return static_cast<tenon_op>(op); }

template <class To, class From>
std::vector<To> convert(const std::vector<From> &values) {
    std::vector<To> converted;
    converted.reserve(values.size());
    for (const From value : values)
        converted.push_back(static_cast<To>(value));
    return converted;
}

template <class T>
using IfNumber = std::enable_if_t<std::is_arithmetic_v<T>, int>;
template <class T>
using IfInteger = std::enable_if_t<std::is_integral_v<T>, int>;

} // namespace detail

inline const char *name(DType dtype) { return tenon_dtype_name(detail::raw(dtype)); }
inline const char *name(Op op) { return tenon_op_name(detail::raw(op)); }
inline std::ostream &operator<<(std::ostream &out, DType dtype) { return out << name(dtype); }
inline std::ostream &operator<<(std::ostream &out, Op op) { return out << name(op); }

/// Every dtype that the loaded library knows, which may be more than this header does.
inline std::vector<DType> dtypes() {
    return detail::convert<DType>(detail::get_list<tenon_dtype>(tenon_dtype_list));
}

/// Every op that the loaded library knows.
inline std::vector<Op> ops() {
    return detail::convert<Op>(detail::get_list<tenon_op>(tenon_op_list));
}

inline DType dtype_from_name(const std::string &text) {
    return static_cast<DType>(
        detail::get<tenon_dtype>(tenon_dtype_from_name, detail::c_text(text)));
}

inline Op op_from_name(const std::string &text) {
    return static_cast<Op>(detail::get<tenon_op>(tenon_op_from_name, detail::c_text(text)));
}

/// The dtype of a result that combines tensors of these two.
inline DType promote(DType a, DType b) {
    return static_cast<DType>(
        detail::get<tenon_dtype>(tenon_dtype_promote, detail::raw(a), detail::raw(b)));
}

/// `elements` values take `bytes`. `elements` is 1 unless the dtype is quantized.
struct BlockSize {
    size_t elements = 0, bytes = 0;
};

inline BlockSize block_size(DType dtype) {
    BlockSize size;
    check(tenon_dtype_size(detail::raw(dtype), &size.elements, &size.bytes));
    return size;
}

/// The dtype that stores values as the C++ type `T` does.
template <class T>
constexpr DType dtype_of() {
    static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "no dtype matches this type");
    constexpr bool is_signed = std::is_signed_v<T>;
    if constexpr (std::is_same_v<std::remove_cv_t<T>, bool>)
        return DType::boolean;
    else if constexpr (std::is_floating_point_v<T>) {
        static_assert(sizeof(T) >= 4, "use from_bytes and read for 16-bit floats");
        return sizeof(T) == 4 ? DType::f32 : DType::f64;
    } else if constexpr (sizeof(T) == 1)
        return is_signed ? DType::i8 : DType::u8;
    else if constexpr (sizeof(T) == 2)
        return is_signed ? DType::i16 : DType::u16;
    else if constexpr (sizeof(T) == 4)
        return is_signed ? DType::i32 : DType::u32;
    else
        return is_signed ? DType::i64 : DType::u64;
}

} // namespace tenon
