// A libamdhip64 that forwards to the CUDA driver, so that the HIP host code meets a real device.
// It claims to be a gfx1030, which has waves of 32 and no matrix instructions.
#include <cstring>

#include "../stand-in/nodes.hpp"
#include "vendor.hpp"

using namespace forwarder;

namespace {

constexpr int max_devices = 64, shared_bytes = 64 << 10;

thread_local int current_device = 0;

/// Runs `body` in the current device's context, and puts back the one that the thread had.
template <class Body>
int in_context(const Body &body) {
    thread_local void *contexts[max_devices];
    void *&context = contexts[current_device], *former = nullptr;
    int status = context ? 0 : CALL(cuda, cuDevicePrimaryCtxRetain, &context, current_device);
    if (status == 0) {
        CALL(cuda, cuCtxGetCurrent, &former);
        CALL(cuda, cuCtxSetCurrent, context);
        status = body();
        CALL(cuda, cuCtxSetCurrent, former);
    }
    return status;
}

} // namespace

#define FORWARD(...) in_context([&] { return CALL(cuda, __VA_ARGS__); })

EXPORT int hipInit(unsigned flags) { return CALL(cuda, cuInit, flags); }
EXPORT int hipGetDeviceCount(int *count) { return CALL(cuda, cuDeviceGetCount, count); }
EXPORT int hipDeviceTotalMem(size_t *bytes, int device) {
    return CALL(cuda, cuDeviceTotalMem_v2, bytes, device);
}

EXPORT int hipRuntimeGetVersion(int *version) {
    *version = 70000000;
    return 0;
}

EXPORT int hipGetLastError() { return 0; }
EXPORT const char *hipGetErrorString(int status) {
    const char *text = nullptr;
    CALL(cuda, cuGetErrorString, status, &text);
    return text;
}

EXPORT int hipGetDevice(int *device) {
    *device = current_device;
    return 0;
}

EXPORT int hipSetDevice(int device) {
    return device < max_devices ? CALL(cuda, cuDeviceGet, &current_device, device)
                                : stand_in::invalid_device;
}

EXPORT int hipGetDevicePropertiesR0600(char *properties, int device) {
    constexpr int size = 1472, architecture_at = 1160, name_size = 256;
    constexpr char architecture[] = "gfx1030";
    std::memset(properties, 0, size);
    std::memcpy(properties + architecture_at, architecture, sizeof architecture);
    return CALL(cuda, cuDeviceGetName, properties, name_size, device);
}

EXPORT int hipDeviceGetAttribute(int *value, int attribute, int device) {
    enum { hip_multiprocessor_count = 63, hip_shared_bytes = 74, hip_warp_size = 87 };
    switch (attribute) {
    case hip_multiprocessor_count:
        return CALL(cuda, cuDeviceGetAttribute, value, multiprocessor_count, device);
    case hip_warp_size:
        return CALL(cuda, cuDeviceGetAttribute, value, warp_size, device);
    case hip_shared_bytes:
        *value = shared_bytes;
        return 0;
    default:
        stand_in::die("no HIP attribute " + std::to_string(attribute));
    }
}

// The flags that the backend passes have the same numbers in both.
EXPORT int hipMalloc(void **out, size_t bytes) { return FORWARD(cuMemAlloc_v2, out, bytes); }
EXPORT int hipFree(void *start) { return FORWARD(cuMemFree_v2, start); }
EXPORT int hipHostMalloc(void **out, size_t bytes, unsigned flags) {
    return FORWARD(cuMemHostAlloc, out, bytes, flags);
}
EXPORT int hipHostFree(void *start) { return FORWARD(cuMemFreeHost, start); }
EXPORT int hipHostGetDevicePointer(void **out, void *host, unsigned flags) {
    return FORWARD(cuMemHostGetDevicePointer_v2, out, host, flags);
}
EXPORT int hipMemcpyHtoDAsync(void *to, void *from, size_t bytes, void *stream) {
    return FORWARD(cuMemcpyHtoDAsync_v2, to, from, bytes, stream);
}
EXPORT int hipMemcpyDtoHAsync(void *to, void *from, size_t bytes, void *stream) {
    return FORWARD(cuMemcpyDtoHAsync_v2, to, from, bytes, stream);
}
EXPORT int hipMemcpyDtoDAsync(void *to, void *from, size_t bytes, void *stream) {
    return FORWARD(cuMemcpyDtoDAsync_v2, to, from, bytes, stream);
}
EXPORT int hipMemsetD8Async(void *to, unsigned char value, size_t bytes, void *stream) {
    return FORWARD(cuMemsetD8Async, to, value, bytes, stream);
}

EXPORT int hipStreamCreateWithFlags(void **out, unsigned flags) {
    return FORWARD(cuStreamCreate, out, flags);
}
EXPORT int hipStreamSynchronize(void *stream) { return FORWARD(cuStreamSynchronize, stream); }
EXPORT int hipDeviceSynchronize() {
    using namespace forwarder;
    return in_context([] { return call(function_in(cuda(), "cuCtxSynchronize")); });
}
EXPORT int hipStreamQuery(void *stream) { return FORWARD(cuStreamQuery, stream); }
EXPORT int hipStreamWaitEvent(void *stream, void *event, unsigned flags) {
    return FORWARD(cuStreamWaitEvent, stream, event, flags);
}
EXPORT int hipEventCreateWithFlags(void **out, unsigned flags) {
    return FORWARD(cuEventCreate, out, flags);
}
EXPORT int hipEventRecord(void *event, void *stream) {
    return FORWARD(cuEventRecord, event, stream);
}
EXPORT int hipEventSynchronize(void *event) { return FORWARD(cuEventSynchronize, event); }
EXPORT int hipEventQuery(void *event) { return FORWARD(cuEventQuery, event); }
EXPORT int hipEventElapsedTime(float *milliseconds, void *start, void *end) {
    return FORWARD(cuEventElapsedTime, milliseconds, start, end);
}
EXPORT int hipEventDestroy(void *event) { return FORWARD(cuEventDestroy_v2, event); }

/// HIP gives a kernel what CUDA must be asked for.
static void allow_shared(void *function, unsigned shared) {
    constexpr int max_dynamic_shared_bytes = 8, unasked = 48 << 10;
    if (shared > unasked) {
        FORWARD(cuFuncSetAttribute, function, max_dynamic_shared_bytes, int(shared));
    }
}

EXPORT int hipModuleLoadData(void **out, const void *code) {
    return FORWARD(cuModuleLoadData, out, code);
}
EXPORT int hipModuleGetFunction(void **out, void *module, const char *name) {
    return FORWARD(cuModuleGetFunction, out, module, name);
}
EXPORT int hipModuleLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned x, unsigned y, unsigned z, unsigned shared, void *stream,
                                 void **arguments, void **extra) {
    allow_shared(function, shared);
    return FORWARD(cuLaunchKernel, function, grid_x, grid_y, grid_z, x, y, z, shared, stream,
                   arguments, extra);
}

EXPORT int hipGraphCreate(void **out, unsigned flags) { return FORWARD(cuGraphCreate, out, flags); }
EXPORT int hipGraphAddKernelNode(void **out, void *graph, void *const *after, size_t count,
                                 const stand_in::HipNode *it) {
    allow_shared(it->function, it->shared_bytes);
    const stand_in::CudaNode node = {it->function,
                                     {it->blocks[0], it->blocks[1], it->blocks[2]},
                                     {it->threads[0], it->threads[1], it->threads[2]},
                                     it->shared_bytes,
                                     it->arguments,
                                     it->extra,
                                     nullptr,
                                     nullptr};
    return FORWARD(cuGraphAddKernelNode_v2, out, graph, after, count, &node);
}
EXPORT int hipGraphInstantiateWithFlags(void **out, void *graph, unsigned long long flags) {
    return FORWARD(cuGraphInstantiateWithFlags, out, graph, flags);
}
EXPORT int hipGraphLaunch(void *instance, void *stream) {
    return FORWARD(cuGraphLaunch, instance, stream);
}
EXPORT int hipGraphExecDestroy(void *instance) { return FORWARD(cuGraphExecDestroy, instance); }
EXPORT int hipGraphDestroy(void *graph) { return FORWARD(cuGraphDestroy, graph); }
