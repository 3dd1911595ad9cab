// The stand-in as libcuda. It takes code from the real NVRTC only, and so runs no kernel.
#include <algorithm>

#include "control.hpp"
#include "driver.hpp"
#include "nodes.hpp"
#include "status.hpp"

using namespace stand_in;

namespace {

/// A context is its device's number plus one, which leaves 0 for none.
using Context = intptr_t;

int capability() { return std::stoi(control().architecture.substr(3)); }

} // namespace

EXPORT int cuInit(unsigned) { return initialize(-1); }

/// NVRTC looks for a cache of its own here, and crashes if the function is missing.
EXPORT int cuGetExportTable(const void **, const void *) { return not_found; }

EXPORT int cuGetErrorString(int status, const char **text) {
    *text = describe(status);
    return success;
}

EXPORT int cuDriverGetVersion(int *version) {
    *version = control().runtime_version;
    return success;
}

EXPORT int cuDeviceGetCount(int *count) {
    *count = control().devices;
    return success;
}

EXPORT int cuDeviceGet(int *out, int device) { return check_device(*out = device); }

EXPORT int cuDeviceGetName(char *name, int size, int device) {
    std::snprintf(name, size, "Stand-in GPU %d", device);
    return check_device(device);
}

EXPORT int cuDeviceTotalMem_v2(size_t *bytes, int device) {
    *bytes = control().memory;
    return check_device(device);
}

EXPORT int cuDeviceGetAttribute(int *value, int attribute, int device) {
    enum { warp_size = 10, multiprocessor_count = 16, major = 75, minor = 76, shared_optin = 97 };
    switch (attribute) {
    case warp_size:
        *value = control().wave_size();
        break;
    case multiprocessor_count:
        *value = control().compute_units;
        break;
    case major:
        *value = capability() / 10;
        break;
    case minor:
        *value = capability() % 10;
        break;
    case shared_optin:
        *value = control().shared_bytes;
        break;
    default:
        die("no CUDA attribute " + std::to_string(attribute));
    }
    return check_device(device);
}

EXPORT int cuDevicePrimaryCtxRetain(Context *out, int device) {
    *out = device + 1;
    return check_device(device);
}

EXPORT int cuCtxGetCurrent(Context *out) {
    *out = current_device() + 1;
    return success;
}

EXPORT int cuCtxSetCurrent(Context context) {
    current_device() = context - 1;
    return success;
}

EXPORT int cuMemAlloc_v2(void **out, size_t bytes) { return allocate_on_device(out, bytes); }
EXPORT int cuMemFree_v2(void *start) { return free_memory(start); }
EXPORT int cuMemHostAlloc(void **out, size_t bytes, unsigned) {
    return allocate_pinned(out, bytes);
}
EXPORT int cuMemFreeHost(void *start) { return free_memory(start); }
EXPORT int cuMemHostGetDevicePointer_v2(void **out, void *host, unsigned) {
    return pinned_address(out, host);
}
EXPORT int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, Stream *stream) {
    return copy(Copy::upload, to, from, bytes, stream);
}
EXPORT int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, Stream *stream) {
    return copy(Copy::download, to, from, bytes, stream);
}
EXPORT int cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t bytes, Stream *stream) {
    return copy(Copy::within, to, from, bytes, stream);
}
EXPORT int cuMemsetD8Async(void *to, unsigned char value, size_t bytes, Stream *stream) {
    return fill(to, value, bytes, stream);
}

EXPORT int cuStreamCreate(Stream **out, unsigned) { return create_stream(out); }
EXPORT int cuStreamSynchronize(Stream *stream) { return wait_for_stream(stream); }
EXPORT int cuCtxSynchronize() { return wait_for_device(); }
EXPORT int cuStreamQuery(Stream *stream) { return query_stream(stream); }
EXPORT int cuStreamWaitEvent(Stream *stream, Event *event, unsigned) {
    return queue_wait(stream, event);
}
EXPORT int cuEventCreate(Event **out, unsigned flags) { return create_event(out, flags); }
EXPORT int cuEventRecord(Event *event, Stream *stream) { return record_event(event, stream); }
EXPORT int cuEventSynchronize(Event *event) { return wait_for_event(event); }
EXPORT int cuEventQuery(Event *event) { return query_event(event); }
EXPORT int cuEventElapsedTime(float *milliseconds, Event *start, Event *end) {
    return elapsed_time(milliseconds, start, end);
}
EXPORT int cuEventDestroy_v2(Event *event) { return destroy_event(event); }

EXPORT int cuModuleLoadData(Kernel **out, const void *code) { return load_module(out, code); }
EXPORT int cuModuleGetFunction(Kernel **out, Kernel *module, const char *name) {
    return find_kernel(out, module, name);
}

EXPORT int cuFuncSetAttribute(Kernel *kernel, int attribute, int bytes) {
    constexpr int max_dynamic_shared_bytes = 8;
    if (attribute != max_dynamic_shared_bytes || bytes > control().shared_bytes) {
        return invalid_value;
    }
    kernel->allowed_shared_bytes = bytes;
    return success;
}

// No kernel runs here, so the map may hold anything.
EXPORT int cuTensorMapEncodeTiled() { return success; }

EXPORT int cuLaunchKernel(Kernel *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned x, unsigned y, unsigned z, unsigned shared_bytes, Stream *stream,
                          void **arguments, void **) {
    if (shared_bytes > kernel->allowed_shared_bytes) {
        return invalid_value;
    }
    return launch(kernel, {{grid_x, grid_y, grid_z}, {x, y, z}, shared_bytes}, stream, arguments);
}

EXPORT int cuGraphCreate(Graph **out, unsigned flags) { return create_graph(out, flags); }

EXPORT int cuGraphAddKernelNode_v2(Node **out, Graph *graph, Node *const *after, size_t count,
                                   const CudaNode *it) {
    Kernel *const kernel = static_cast<Kernel *>(it->function);
    if (it->shared_bytes > kernel->allowed_shared_bytes || it->kernel != nullptr) {
        return invalid_value;
    }
    const Shape shape = {{it->blocks[0], it->blocks[1], it->blocks[2]},
                         {it->threads[0], it->threads[1], it->threads[2]},
                         it->shared_bytes};
    return add_kernel(out, graph, after, count, kernel, shape, it->arguments, it->extra);
}

/// `CUgraphEdgeData`.
struct Edge {
    unsigned char from_port, to_port, type, reserved[5];
};

EXPORT int cuGraphAddDependencies_v2(Graph *graph, Node *const *from, Node *const *to,
                                     const Edge *edges, size_t count) {
    int status = success;
    for (size_t i = 0; i < count && status == success; i++) {
        // A programmatic edge, and only that, leaves by the port for it. It needs sm_90.
        const auto &[from_port, to_port, type, reserved] = edges[i];
        const bool is_valid = from_port == type && to_port == 0 && type <= (capability() >= 90) &&
                              std::count(reserved, reserved + 5, 0) == 5;
        status = is_valid ? add_edge(graph, from[i], to[i]) : invalid_value;
    }
    return status;
}

EXPORT int cuGraphInstantiateWithFlags(Instance **out, Graph *graph, unsigned long long flags) {
    return instantiate(out, graph, flags);
}
EXPORT int cuGraphLaunch(Instance *instance, Stream *stream) {
    return launch_graph(instance, stream);
}
EXPORT int cuGraphExecDestroy(Instance *instance) { return destroy_instance(instance); }
EXPORT int cuGraphDestroy(Graph *graph) { return destroy_graph(graph); }
