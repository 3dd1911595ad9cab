// The dense dtypes: how each is stored, and how one becomes another.
#pragma once

/// Any byte but 0 is true.
struct flag {
    u8 bits;
};
struct f16 {
    u16 bits;
};
struct bf16 {
    u16 bits;
};

/// Calls `each(DTYPE, stored type, working type)` for every dense dtype.
#define EACH_DTYPE(each)                                                                           \
    each(DTYPE_BOOL, flag, bool) each(DTYPE_I8, i8, i8) each(DTYPE_I16, i16, i16)                  \
        each(DTYPE_I32, i32, i32) each(DTYPE_I64, i64, i64) each(DTYPE_U8, u8, u8)                 \
            each(DTYPE_U16, u16, u16) each(DTYPE_U32, u32, u32) each(DTYPE_U64, u64, u64)          \
                each(DTYPE_F16, f16, float) each(DTYPE_BF16, bf16, float)                          \
                    each(DTYPE_F32, float, float) each(DTYPE_F64, double, double)

template <int DTYPE>
struct Types;
#define DECLARE_TYPES(DTYPE, S, W)                                                                 \
    template <>                                                                                    \
    struct Types<DTYPE> {                                                                          \
        using Stored = S;                                                                          \
        using Working = W;                                                                         \
    };
EACH_DTYPE(DECLARE_TYPES)

template <int DTYPE>
using Stored = typename Types<DTYPE>::Stored;
template <int DTYPE>
using Working = typename Types<DTYPE>::Working;

template <class T>
constexpr bool is_real = is_same<T, float> || is_same<T, double>;
template <class T>
constexpr bool is_half = is_same<T, f16> || is_same<T, bf16>;
template <class T>
constexpr bool is_signed = T(-1) < T(0);

/// Narrows by truncating, and setting the last bit if anything was lost. A second rounding to 16
/// bits then gives what a single one would have.
DEVICE float odd_float(double value) {
    const float nearest = float(value);
    const double back = fabs(double(nearest)), exact = fabs(value);
    return bit_cast<float>((bit_cast<u32>(nearest) - u32(back > exact)) | u32(back != exact));
}

/// As above, for an integer.
template <class T>
DEVICE float odd_float(T value) {
    const bool is_negative = is_signed<T> && i64(value) < 0;
    const u64 size = is_negative ? 0 - u64(value) : u64(value), low = 2047;
    const double exact = double(size >> 53 == 0 ? size : (size | ((size & low) + low)) & ~low);
    return odd_float(is_negative ? -exact : exact);
}

/// Truncates and saturates. NaN gives 0.
template <class To, class From>
DEVICE To saturated(From value) {
    constexpr u64 highest = ~u64(0) >> (64 - 8 * sizeof(To) + is_signed<To>);
    constexpr To lowest = is_signed<To> ? To(~highest) : To(0);
    if (value >= From(highest / 2 + 1) * 2)
        return To(highest);
    return value > From(lowest) ? To(value) : value == value ? lowest : To(0);
}

/// Converts between stored and working types as a cast does, rounding once.
template <class To, class From>
DEVICE To convert(From value) {
    if constexpr (is_same<From, flag>)
        return convert<To>(value.bits != 0);
    else if constexpr (is_same<To, From>)
        return value;
    else if constexpr (is_same<From, f16>)
        return convert<To>(widen_f16(value.bits));
    else if constexpr (is_same<From, bf16>)
        return convert<To>(widen_bf16(value.bits));
    else if constexpr (is_same<To, flag>)
        return flag{u8(value != From(0))};
    else if constexpr (is_same<To, bool>)
        return value != From(0);
    else if constexpr (is_half<To> && !is_same<From, float>)
        return convert<To>(sizeof(From) <= 2 ? float(value) : odd_float(value));
    else if constexpr (is_same<To, f16>)
        return f16{narrow_f16(value)};
    else if constexpr (is_same<To, bf16>)
        return bf16{narrow_bf16(value)};
    else if constexpr (is_real<From> && !is_real<To>)
        return saturated<To>(value);
    else
        return To(value);
}

/// Calls `body` with a value of the stored type: that of KNOWN, or if that is 0, that of `dtype`.
template <int KNOWN = 0, class Body>
DEVICE void with_stored(int dtype, Body body) {
    if constexpr (KNOWN != 0) {
        body(Stored<KNOWN>{});
    } else {
#define STORED_CASE(DTYPE, S, W)                                                                   \
    case DTYPE:                                                                                    \
        return body(S{});
        switch (dtype) { EACH_DTYPE(STORED_CASE) }
    }
}

/// One element of the dtype KNOWN, or if that is 0, of `dtype`.
template <class T, int KNOWN = 0>
DEVICE T load(const char *from, int dtype) {
    T value{};
    with_stored<KNOWN>(dtype, [&](auto stored) {
        value = convert<T>(*reinterpret_cast<const decltype(stored) *>(from));
    });
    return value;
}

template <int KNOWN = 0, class T>
DEVICE void store(char *to, int dtype, T value) {
    with_stored<KNOWN>(dtype, [&](auto stored) {
        *reinterpret_cast<decltype(stored) *>(to) = convert<decltype(stored)>(value);
    });
}

/// The `bytes` at `from`, which are 1, 2, 4 or 8, as an unsigned number.
DEVICE u64 load_bits(const char *from, int bytes) {
    if (bytes >= 4)
        return bytes == 8 ? *reinterpret_cast<const u64 *>(from)
                          : *reinterpret_cast<const u32 *>(from);
    return bytes == 2 ? *reinterpret_cast<const u16 *>(from) : *reinterpret_cast<const u8 *>(from);
}
