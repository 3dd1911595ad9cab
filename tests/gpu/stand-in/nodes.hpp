// What each vendor's driver is told of a kernel in a graph.
#pragma once

namespace stand_in {

/// `hipKernelNodeParams`.
struct HipNode {
    unsigned threads[3];
    void **extra;
    void *function;
    unsigned blocks[3];
    void **arguments;
    unsigned shared_bytes;
};

/// `CUDA_KERNEL_NODE_PARAMS_v2`.
struct CudaNode {
    void *function;
    unsigned blocks[3], threads[3], shared_bytes;
    void **arguments, **extra;
    void *kernel, *context;
};

} // namespace stand_in
