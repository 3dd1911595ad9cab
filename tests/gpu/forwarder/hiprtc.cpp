// A libhiprtc that forwards to NVRTC. It compiles the HIP side of each `#if`, for the first device.
#include <functional>

#include "vendor.hpp"

using namespace forwarder;

namespace {

/// What HIP has and CUDA lacks. The kernels call these with the whole wave.
constexpr char builtins[] = R"(
#define _Float16 HipHalf
struct HipHalf {
    unsigned short bits;
    HipHalf() = default;
    __device__ HipHalf(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
    __device__ operator float() const {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
};
#define __shfl(...) __shfl_sync(~0u, __VA_ARGS__)
#define __shfl_xor(...) __shfl_xor_sync(~0u, __VA_ARGS__)
#define __shfl_up(...) __shfl_up_sync(~0u, __VA_ARGS__)
#define __shfl_down(...) __shfl_down_sync(~0u, __VA_ARGS__)
#define __ballot(vote) static_cast<unsigned long long>(__ballot_sync(~0u, vote))
#define __any(vote) __any_sync(~0u, vote)
#define __all(vote) __all_sync(~0u, vote)
#define __builtin_amdgcn_wave_barrier() __syncwarp()
#define __builtin_amdgcn_fence(order, scope) __threadfence_block()
#define __builtin_amdgcn_exp2f(x) exp2f(x)
#define __builtin_amdgcn_rcpf(x) __frcp_rn(x)
#define __builtin_nontemporal_load(place) (*(place))
)";

std::string target() {
    int major = 0, minor = 0;
    CALL(cuda, cuDeviceGetAttribute, &major, capability_major, 0);
    CALL(cuda, cuDeviceGetAttribute, &minor, capability_minor, 0);
    return "--gpu-architecture=sm_" + std::to_string(10 * major + minor);
}

} // namespace

/// Tenon's disk cache goes by the version, so it covers all that the code depends on.
EXPORT int hiprtcVersion(int *major, int *minor) {
    const int status = CALL(nvrtc, nvrtcVersion, major, minor);
    *minor = std::hash<std::string>()(builtins + target() + std::to_string(*minor)) % 1000000;
    return status;
}

EXPORT int hiprtcCreateProgram(void **out, const char *source, const char *name, int count,
                               const char **headers, const char **names) {
    const std::string whole = builtins + std::string(source);
    return CALL(nvrtc, nvrtcCreateProgram, out, whole.c_str(), name, count, headers, names);
}

EXPORT int hiprtcCompileProgram(void *program, int, const char **) {
    const std::string architecture = target();
    const char *options[] = {architecture.c_str(), "--std=c++17", "--fmad=false",
                             "-default-device"};
    return CALL(nvrtc, nvrtcCompileProgram, program, int(std::size(options)), +options);
}

EXPORT int hiprtcGetProgramLogSize(void *program, size_t *size) {
    return CALL(nvrtc, nvrtcGetProgramLogSize, program, size);
}
EXPORT int hiprtcGetProgramLog(void *program, char *log) {
    return CALL(nvrtc, nvrtcGetProgramLog, program, log);
}
EXPORT int hiprtcGetCodeSize(void *program, size_t *size) {
    return CALL(nvrtc, nvrtcGetCUBINSize, program, size);
}
EXPORT int hiprtcGetCode(void *program, char *code) {
    return CALL(nvrtc, nvrtcGetCUBIN, program, code);
}
EXPORT int hiprtcDestroyProgram(void **program) {
    return CALL(nvrtc, nvrtcDestroyProgram, program);
}
