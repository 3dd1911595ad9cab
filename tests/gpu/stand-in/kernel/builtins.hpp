// What hiprtc's built-in header gives a kernel, for the host's compiler. Add to it as kernels need.
// Standard headers would multiply the time of each compile.
#pragma once

#include "interface.hpp"

extern "C" __attribute__((visibility("protected"))) stand_in::Module stand_in_module;

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
// One block runs at a time. compiler.cpp rewrites the `extern` form.
#define __shared__ static
// It follows `extern "C" __global__ void`, so it ends that declaration and starts it again.
#define __launch_bounds__(threads, ...)                                                            \
    stand_in_unused();                                                                             \
    constexpr unsigned stand_in_launch_bound = (threads);                                          \
    static inline void

#define threadIdx (static_cast<const stand_in::Dim3 &>(stand_in_module.thread))
#define blockIdx (static_cast<const stand_in::Dim3 &>(stand_in_module.block))
#define blockDim (static_cast<const stand_in::Dim3 &>(stand_in_module.block_size))
#define gridDim (static_cast<const stand_in::Dim3 &>(stand_in_module.grid_size))
#define warpSize (static_cast<int>(stand_in_module.wave_size))

using size_t = decltype(sizeof 0);

namespace stand_in {

alignas(64) inline unsigned char dynamic_shared[max_shared_bytes + shared_margin];

/// Waits for the wave's other lanes. The answer holds until this lane next waits for anything.
template <class T>
inline const Offers *offer(const T &value) {
    static_assert(sizeof(T) <= max_offer);
    __builtin_memcpy(stand_in_module.offers->of_lane[stand_in_module.lane], &value, sizeof(T));
    return stand_in_module.meet_wave();
}

/// A lane that was not at the meeting gives poison.
template <class T>
inline T offered(const Offers *offers, unsigned lane) {
    T value;
    if (offers->present >> lane & 1) {
        __builtin_memcpy(&value, offers->of_lane[lane], sizeof(T));
    } else {
        __builtin_memset(&value, poison, sizeof(T));
    }
    return value;
}

template <class T>
__attribute__((noinline)) T shuffle(T value, unsigned from) {
    return offered<T>(offer(value), from);
}

template <class T>
struct Same {
    using Type = T;
};

} // namespace stand_in

// Barriers. Blocks run one after another, so a fence has only the compiler to hold back.

inline void __syncthreads() { stand_in_module.meet_block(); }
inline int __syncthreads_count(int vote) {
    *stand_in_module.votes += vote != 0;
    __syncthreads();
    const int votes = *stand_in_module.votes;
    __syncthreads();
    *stand_in_module.votes = 0;
    __syncthreads();
    return votes;
}
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
inline int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }
inline void __threadfence() { asm volatile("" ::: "memory"); }
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }
inline void __builtin_amdgcn_fence(int, const char *) { __threadfence(); }
inline void __builtin_amdgcn_wave_barrier() { stand_in_module.meet_wave(); }

// Across a wave.

inline unsigned __lane_id() { return stand_in_module.lane; }
template <class T>
inline T __shfl(T value, int from, int width = warpSize) {
    return stand_in::shuffle(value, (__lane_id() & -width) + (from & (width - 1)));
}
template <class T>
inline T __shfl_xor(T value, int mask, int width = warpSize) {
    const unsigned self = __lane_id(), from = self ^ mask;
    return stand_in::shuffle(value, from < (self & -width) + width ? from : self);
}
template <class T>
inline T __shfl_up(T value, unsigned by, int width = warpSize) {
    const unsigned self = __lane_id();
    return stand_in::shuffle(value, (self & (width - 1)) >= by ? self - by : self);
}
template <class T>
inline T __shfl_down(T value, unsigned by, int width = warpSize) {
    const unsigned self = __lane_id();
    return stand_in::shuffle(value, (self & (width - 1)) + by < width ? self + by : self);
}
inline unsigned long long __ballot(int vote) {
    const stand_in::Offers *offers = stand_in::offer(vote != 0);
    unsigned long long votes = 0;
    for (int lane = 0; lane < warpSize; lane++) {
        votes |= (offers->of_lane[lane][0] & 1ULL) << lane;
    }
    return votes & offers->present;
}
inline int __any(int vote) { return __ballot(vote) != 0; }
inline int __all(int vote) { return __ballot(!vote) == 0; }
inline int __builtin_amdgcn_readfirstlane(int value) {
    const stand_in::Offers *offers = stand_in::offer(value);
    return stand_in::offered<int>(offers, __builtin_ctzll(offers->present));
}

// Atomics. A fiber is never interrupted, so plain reads and writes will do.

#define STAND_IN_ATOMIC(name, result)                                                              \
    template <class T>                                                                             \
    inline T name(T *place, typename stand_in::Same<T>::Type value) {                              \
        const T old = *place;                                                                      \
        *place = (result);                                                                         \
        return old;                                                                                \
    }
STAND_IN_ATOMIC(atomicAdd, old + value)
STAND_IN_ATOMIC(atomicSub, old - value)
STAND_IN_ATOMIC(atomicExch, value)
STAND_IN_ATOMIC(atomicMin, value < old ? value : old)
STAND_IN_ATOMIC(atomicMax, value > old ? value : old)
STAND_IN_ATOMIC(atomicAnd, (old & value))
STAND_IN_ATOMIC(atomicOr, old | value)
STAND_IN_ATOMIC(atomicXor, old ^ value)
STAND_IN_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
template <class T>
inline T atomicCAS(T *place, typename stand_in::Same<T>::Type expected,
                   typename stand_in::Same<T>::Type value) {
    return atomicExch(place, *place == expected ? value : *place);
}

// Bits and integers.

inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(unsigned x) { return __builtin_ffs(x); }
inline int __ffsll(unsigned long long x) { return __builtin_ffsll(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ULL * a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return static_cast<unsigned __int128>(a) * b >> 64;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
    return (1ULL * high << 32 | low) >> (by & 31);
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned choices) {
    unsigned result = 0;
    for (int i = 0; i < 4; i++) {
        result |= ((1ULL * high << 32 | low) >> 8 * (choices >> 4 * i & 7) & 0xff) << 8 * i;
    }
    return result;
}
inline int __builtin_amdgcn_sudot4(bool a_signed, int a, bool b_signed, int b, int sum, bool) {
    for (int shift = 0; shift < 32; shift += 8) {
        const int x = a >> shift & 0xff, y = b >> shift & 0xff;
        sum += (a_signed ? (x ^ 128) - 128 : x) * (b_signed ? (y ^ 128) - 128 : y);
    }
    return sum;
}
inline int __builtin_amdgcn_sdot4(int a, int b, int sum, bool clamps) {
    return __builtin_amdgcn_sudot4(true, a, true, b, sum, clamps);
}
template <class T>
inline T __builtin_nontemporal_load(const T *place) {
    return *place;
}

// Math.

#define STAND_IN_MATH(name, ...)                                                                   \
    extern "C" double name(STAND_IN_EACH_##__VA_ARGS__(double)) noexcept;                          \
    extern "C" float name##f(STAND_IN_EACH_##__VA_ARGS__(float)) noexcept;                         \
    inline float name(STAND_IN_EACH_##__VA_ARGS__(float)) noexcept {                               \
        return name##f(STAND_IN_EACH_##__VA_ARGS__());                                             \
    }
#define STAND_IN_EACH_1(type) type a
#define STAND_IN_EACH_2(type) type a, type b
#define STAND_IN_EACH_3(type) type a, type b, type c
STAND_IN_MATH(sqrt, 1)
STAND_IN_MATH(exp, 1)
STAND_IN_MATH(exp2, 1)
STAND_IN_MATH(expm1, 1)
STAND_IN_MATH(log, 1)
STAND_IN_MATH(log2, 1)
STAND_IN_MATH(log1p, 1)
STAND_IN_MATH(sin, 1)
STAND_IN_MATH(cos, 1)
STAND_IN_MATH(tanh, 1)
STAND_IN_MATH(erf, 1)
STAND_IN_MATH(erfc, 1)
STAND_IN_MATH(fabs, 1)
STAND_IN_MATH(floor, 1)
STAND_IN_MATH(ceil, 1)
STAND_IN_MATH(trunc, 1)
STAND_IN_MATH(round, 1)
STAND_IN_MATH(rint, 1)
STAND_IN_MATH(nearbyint, 1)
STAND_IN_MATH(pow, 2)
STAND_IN_MATH(fmod, 2)
STAND_IN_MATH(fmin, 2)
STAND_IN_MATH(fmax, 2)
STAND_IN_MATH(copysign, 2)
STAND_IN_MATH(fma, 3)
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return rsqrt(x); }
inline float __expf(float x) { return expf(x); }
inline float __logf(float x) { return logf(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __frcp_rn(float x) { return 1 / x; }
inline int __float2int_rn(float x) { return rintf(x); }
inline float __builtin_amdgcn_exp2f(float x) { return exp2f(x); }
inline float __builtin_amdgcn_rcpf(float x) { return 1 / x; }
inline void sincos(double x, double *sine, double *cosine) { *sine = sin(x), *cosine = cos(x); }
inline void sincosf(float x, float *sine, float *cosine) { *sine = sinf(x), *cosine = cosf(x); }
template <class T>
inline bool isnan(T x) {
    return __builtin_isnan(x);
}
template <class T>
inline bool isinf(T x) {
    return __builtin_isinf(x);
}
template <class T>
inline bool isfinite(T x) {
    return __builtin_isfinite(x);
}
template <class T>
inline bool signbit(T x) {
    return __builtin_signbit(x);
}
