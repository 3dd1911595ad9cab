// The stand-in as libamdhip64.
#include <cstring>

#include "control.hpp"
#include "driver.hpp"
#include "nodes.hpp"
#include "status.hpp"

using namespace stand_in;

EXPORT int hipInit(unsigned) { return initialize(0); }
EXPORT int hipGetLastError() { return 0; }
EXPORT const char *hipGetErrorString(int status) { return describe(status); }

EXPORT int hipRuntimeGetVersion(int *version) {
    *version = control().runtime_version;
    return success;
}

EXPORT int hipGetDeviceCount(int *count) {
    *count = control().devices;
    return *count == 0 ? no_device : success;
}

EXPORT int hipGetDevice(int *device) {
    *device = current_device();
    return check_device(*device);
}

EXPORT int hipSetDevice(int device) {
    const int status = check_device(device);
    if (status == success) {
        current_device() = device;
    }
    return status;
}

EXPORT int hipGetDevicePropertiesR0600(char *properties, int device) {
    constexpr size_t size = 1472, architecture_at = 1160, text_size = 256;
    std::memset(properties, 0, size);
    std::snprintf(properties, text_size, "Stand-in GPU %d", device);
    // The data-centre chips list their features after the name.
    std::snprintf(properties + architecture_at, text_size, "%s%s", control().architecture.c_str(),
                  control().wave_size() == 64 ? ":sramecc+:xnack-" : "");
    return check_device(device);
}

EXPORT int hipDeviceGetAttribute(int *value, int attribute, int device) {
    enum { multiprocessor_count = 63, max_shared_memory_per_block = 74, warp_size = 87 };
    switch (attribute) {
    case multiprocessor_count:
        *value = control().compute_units;
        break;
    case max_shared_memory_per_block:
        *value = control().shared_bytes;
        break;
    case warp_size:
        *value = control().wave_size();
        break;
    default:
        die("no HIP attribute " + std::to_string(attribute));
    }
    return check_device(device);
}

EXPORT int hipDeviceTotalMem(size_t *bytes, int device) {
    *bytes = control().memory;
    return check_device(device);
}

EXPORT int hipMemGetInfo(size_t *free, size_t *total) { return memory_info(free, total); }
EXPORT int hipMalloc(void **out, size_t bytes) { return allocate_on_device(out, bytes); }
EXPORT int hipFree(void *start) { return free_memory(start); }
EXPORT int hipHostMalloc(void **out, size_t bytes, unsigned) { return allocate_pinned(out, bytes); }
EXPORT int hipHostFree(void *start) { return free_memory(start); }
EXPORT int hipHostGetDevicePointer(void **out, void *host, unsigned) {
    return pinned_address(out, host);
}
EXPORT int hipMemcpyHtoDAsync(void *to, void *from, size_t bytes, Stream *stream) {
    return copy(Copy::upload, to, from, bytes, stream);
}
EXPORT int hipMemcpyDtoHAsync(void *to, void *from, size_t bytes, Stream *stream) {
    return copy(Copy::download, to, from, bytes, stream);
}
EXPORT int hipMemcpyDtoDAsync(void *to, void *from, size_t bytes, Stream *stream) {
    return copy(Copy::within, to, from, bytes, stream);
}
EXPORT int hipMemsetD8Async(void *to, unsigned char value, size_t bytes, Stream *stream) {
    return fill(to, value, bytes, stream);
}

EXPORT int hipStreamCreateWithFlags(Stream **out, unsigned) { return create_stream(out); }
EXPORT int hipStreamSynchronize(Stream *stream) { return wait_for_stream(stream); }
EXPORT int hipDeviceSynchronize() { return wait_for_device(); }
EXPORT int hipStreamQuery(Stream *stream) { return query_stream(stream); }
EXPORT int hipStreamWaitEvent(Stream *stream, Event *event, unsigned) {
    return queue_wait(stream, event);
}
EXPORT int hipEventCreateWithFlags(Event **out, unsigned flags) { return create_event(out, flags); }
EXPORT int hipEventRecord(Event *event, Stream *stream) { return record_event(event, stream); }
EXPORT int hipEventSynchronize(Event *event) { return wait_for_event(event); }
EXPORT int hipEventQuery(Event *event) { return query_event(event); }
EXPORT int hipEventElapsedTime(float *milliseconds, Event *start, Event *end) {
    return elapsed_time(milliseconds, start, end);
}
EXPORT int hipEventDestroy(Event *event) { return destroy_event(event); }

EXPORT int hipModuleLoadData(Kernel **out, const void *code) { return load_module(out, code); }
EXPORT int hipModuleGetFunction(Kernel **out, Kernel *module, const char *name) {
    return find_kernel(out, module, name);
}
EXPORT int hipModuleLaunchKernel(Kernel *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned x, unsigned y, unsigned z, unsigned shared_bytes,
                                 Stream *stream, void **arguments, void **) {
    return launch(kernel, {{grid_x, grid_y, grid_z}, {x, y, z}, shared_bytes}, stream, arguments);
}

EXPORT int hipGraphCreate(Graph **out, unsigned flags) { return create_graph(out, flags); }
EXPORT int hipGraphAddKernelNode(Node **out, Graph *graph, Node *const *after, size_t count,
                                 const HipNode *it) {
    const Shape shape = {{it->blocks[0], it->blocks[1], it->blocks[2]},
                         {it->threads[0], it->threads[1], it->threads[2]},
                         it->shared_bytes};
    return add_kernel(out, graph, after, count, static_cast<Kernel *>(it->function), shape,
                      it->arguments, it->extra);
}
EXPORT int hipGraphInstantiateWithFlags(Instance **out, Graph *graph, unsigned long long flags) {
    return instantiate(out, graph, flags);
}
EXPORT int hipGraphLaunch(Instance *instance, Stream *stream) {
    return launch_graph(instance, stream);
}
EXPORT int hipGraphExecDestroy(Instance *instance) { return destroy_instance(instance); }
EXPORT int hipGraphDestroy(Graph *graph) { return destroy_graph(graph); }
