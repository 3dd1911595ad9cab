// What differs between HIP and CUDA. Every kernel starts with this, and includes no system header.
//
// The host defines TENON_HIP or TENON_CUDA, WAVE (32 or 64), ENTRY, ARGUMENT_BYTES, each dtype and
// op as DTYPE_F32 or OP_ADD, and the constants of the variant. Nothing is contracted into a fused
// multiply-add unless it is written as one.
#pragma once

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

#define DEVICE __device__ inline __attribute__((always_inline))
/// For a function that a constant outside any kernel may come from, which to hiprtc is host code.
#define CONSTANT __host__ __device__ constexpr
/// For a slow path, which then costs the fast one neither code nor registers.
#define OUT_OF_LINE __device__ __attribute__((noinline))
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

#if TENON_CUDA
#define LAUNCH_BOUNDS(threads, blocks) __launch_bounds__(threads, blocks)
#else
// HIP's second bound counts something else.
#define LAUNCH_BOUNDS(threads, blocks) __launch_bounds__(threads)
#endif

#if TENON_CUDA && __CUDA_ARCH__ >= 700
// Without this, indexing an argument may copy it to local memory.
#define ARGUMENT __grid_constant__ const
#else
#define ARGUMENT const
#endif

/// The head of a file's one kernel, whose argument is `Args a`. On NVIDIA it gets few enough
/// registers for `blocks` of it to share a multiprocessor.
#define KERNEL_SHARING(threads, blocks)                                                            \
    static_assert(sizeof(Args) == ARGUMENT_BYTES, "the host has another Args");                    \
    extern "C" __global__ void LAUNCH_BOUNDS(threads, blocks) ENTRY(ARGUMENT Args a)
#define KERNEL(threads)                                                                            \
    static_assert(sizeof(Args) == ARGUMENT_BYTES, "the host has another Args");                    \
    extern "C" __global__ void __launch_bounds__(threads) ENTRY(ARGUMENT Args a)

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;

template <class To, class From>
DEVICE To bit_cast(From value) {
    static_assert(sizeof(To) == sizeof(From), "a bit cast keeps the size");
    union {
        From from;
        To to;
    } both = {value};
    return both.to;
}

template <class T>
DEVICE T least(T a, T b) {
    return b < a ? b : a;
}
template <class T>
DEVICE T most(T a, T b) {
    return a < b ? b : a;
}

DEVICE float infinity() { return bit_cast<float>(0x7f800000u); }

/// This thread's place in a one-dimensional grid, and that grid's size.
DEVICE i64 thread_number() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
DEVICE i64 thread_count() { return i64(gridDim.x) * blockDim.x; }

/// N values that move in one access, or in accesses of 16 bytes. N is a power of two.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
    T at[N];
};

#if TENON_CUDA
DEVICE float widen_f16(u16 bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}
DEVICE u16 narrow_f16(float value) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#else
DEVICE float widen_f16(u16 bits) { return float(bit_cast<_Float16>(bits)); }
DEVICE u16 narrow_f16(float value) { return bit_cast<u16>(_Float16(value)); }
#endif

DEVICE float widen_bf16(u16 bits) { return bit_cast<float>(u32(bits) << 16); }
DEVICE u16 narrow_bf16(float value) {
#if TENON_CUDA && __CUDA_ARCH__ >= 800
    u16 bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    const u32 bits = bit_cast<u32>(value);
    return u16((value != value ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
#endif
}
