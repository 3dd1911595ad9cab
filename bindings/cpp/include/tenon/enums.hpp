// Dtypes and ops as typed enums.
#pragma once

#include "error.hpp"

#include <type_traits>

namespace tenon {

enum class DType : tenon_dtype {
    boolean = TENON_BOOL,
    i8 = TENON_I8,
    i16 = TENON_I16,
    i32 = TENON_I32,
    i64 = TENON_I64,
    u8 = TENON_U8,
    u16 = TENON_U16,
    u32 = TENON_U32,
    u64 = TENON_U64,
    f16 = TENON_F16,
    bf16 = TENON_BF16,
    f32 = TENON_F32,
    f64 = TENON_F64,
    q4_0 = TENON_Q4_0,
    q8_0 = TENON_Q8_0,
    q4_1 = TENON_Q4_1,
    q5_0 = TENON_Q5_0,
    q5_1 = TENON_Q5_1,
    q2_k = TENON_Q2_K,
    q3_k = TENON_Q3_K,
    q4_k = TENON_Q4_K,
    q5_k = TENON_Q5_K,
    q6_k = TENON_Q6_K,
};

enum class Op : tenon_op {
    neg = TENON_OP_NEG,
    abs = TENON_OP_ABS,
    sqrt = TENON_OP_SQRT,
    rsqrt = TENON_OP_RSQRT,
    exp = TENON_OP_EXP,
    log = TENON_OP_LOG,
    sin = TENON_OP_SIN,
    cos = TENON_OP_COS,
    tanh = TENON_OP_TANH,
    erf = TENON_OP_ERF,
    sigmoid = TENON_OP_SIGMOID,
    relu = TENON_OP_RELU,
    gelu = TENON_OP_GELU,
    silu = TENON_OP_SILU,
    floor = TENON_OP_FLOOR,
    ceil = TENON_OP_CEIL,
    round = TENON_OP_ROUND,
    logical_not = TENON_OP_NOT,
    add = TENON_OP_ADD,
    sub = TENON_OP_SUB,
    mul = TENON_OP_MUL,
    div = TENON_OP_DIV,
    floor_div = TENON_OP_FLOOR_DIV,
    mod = TENON_OP_MOD,
    pow = TENON_OP_POW,
    maximum = TENON_OP_MAXIMUM,
    minimum = TENON_OP_MINIMUM,
    eq = TENON_OP_EQ,
    ne = TENON_OP_NE,
    lt = TENON_OP_LT,
    le = TENON_OP_LE,
    gt = TENON_OP_GT,
    ge = TENON_OP_GE,
    logical_and = TENON_OP_AND,
    logical_or = TENON_OP_OR,
    sum = TENON_OP_SUM,
    prod = TENON_OP_PROD,
    mean = TENON_OP_MEAN,
    max = TENON_OP_MAX,
    min = TENON_OP_MIN,
    argmax = TENON_OP_ARGMAX,
    argmin = TENON_OP_ARGMIN,
    any = TENON_OP_ANY,
    all = TENON_OP_ALL,
    cast = TENON_OP_CAST,
    copy = TENON_OP_COPY,
    concat = TENON_OP_CONCAT,
    full = TENON_OP_FULL,
    arange = TENON_OP_ARANGE,
    eye = TENON_OP_EYE,
    uniform = TENON_OP_UNIFORM,
    normal = TENON_OP_NORMAL,
    where = TENON_OP_WHERE,
    clamp = TENON_OP_CLAMP,
    cumsum = TENON_OP_CUMSUM,
    take = TENON_OP_TAKE,
    take_along = TENON_OP_TAKE_ALONG,
    scatter_add = TENON_OP_SCATTER_ADD,
    argsort = TENON_OP_ARGSORT,
    top_k = TENON_OP_TOP_K,
    matmul = TENON_OP_MATMUL,
    linear = TENON_OP_LINEAR,
    softmax = TENON_OP_SOFTMAX,
    log_softmax = TENON_OP_LOG_SOFTMAX,
    layer_norm = TENON_OP_LAYER_NORM,
    rms_norm = TENON_OP_RMS_NORM,
    rope = TENON_OP_ROPE,
    swiglu = TENON_OP_SWIGLU,
    attention = TENON_OP_ATTENTION,
    scatter = TENON_OP_SCATTER,
};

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
