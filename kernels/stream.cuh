// What the kernels that read a large operand once have in common.
#pragma once

#include "matrix.cuh"

/// The widest access.
using Chunk = Pack<u32, 4>;

/// The first step of a kernel that `launch_early` starts. Letting the next one start here too
/// was slower on an H200, by up to a third.
DEVICE void await_earlier_kernels() {
#if TENON_CUDA && __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Leaves the nearest cache to data that is read again. It is no `ld.global.nc`, which the
/// assembler may move ahead of the wait above.
template <class T>
DEVICE T read_once(const void *from) {
#if TENON_CUDA && __CUDA_ARCH__ >= 700
    if constexpr (sizeof(T) == sizeof(Chunk)) {
        Chunk chunk;
        asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(chunk.at[0]), "=r"(chunk.at[1]), "=r"(chunk.at[2]), "=r"(chunk.at[3])
                     : "l"(from));
        return bit_cast<T>(chunk);
    }
#endif
    return *static_cast<const T *>(from);
}

/// Value `i` of those of type S in some words.
template <class S, int N>
DEVICE float float_in(const Pack<u32, N> &words, int i) {
    if constexpr (is_same<S, float>)
        return bit_cast<float>(words.at[i]);
    else if constexpr (is_same<S, bf16>)
        return bit_cast<float>(i % 2 == 0 ? words.at[i / 2] << 16 : words.at[i / 2] & 0xffff0000u);
    else
        return widen_f16(u16(words.at[i / 2] >> i % 2 * 16));
}

/// Calls `body` with a value of the stored type of `dtype`, which is f32, f16 or bf16.
template <class Body>
DEVICE void with_short_float(int dtype, Body body) {
    if (dtype == DTYPE_F32)
        body(float{});
    else if (dtype == DTYPE_F16)
        body(f16{});
    else
        body(bf16{});
}

DEVICE float load_short_float(const char *from, int dtype) {
    float value;
    with_short_float(dtype, [&](auto type) {
        value = convert<float>(*reinterpret_cast<const decltype(type) *>(from));
    });
    return value;
}

DEVICE void store_short_float(char *to, int dtype, float value) {
    with_short_float(dtype, [&](auto type) {
        *reinterpret_cast<decltype(type) *>(to) = convert<decltype(type)>(value);
    });
}

/// An element of a bias, which may be null.
DEVICE float bias_at(const Matrix &bias, i64 row, i64 column) {
    return bias.data == nullptr ? 0 : load_short_float(bias.at(0, row, column), bias.dtype);
}
