// How a call into the stand-in fails.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace stand_in {

/// HIP and CUDA share these numbers. Thrown inside the stand-in, and returned at its edge.
enum Status : int {
    success = 0,
    invalid_value = 1,
    out_of_memory = 2,
    not_initialized = 3,
    no_device = 100,
    invalid_device = 101,
    invalid_image = 200,
    invalid_context = 201,
    invalid_handle = 400,
    not_found = 500,
    not_ready = 600,
    illegal_address = 700,
    launch_out_of_resources = 701,
    unknown = 999,
};

inline const char *describe(int status) {
    switch (status) {
    case success:
        return "no error";
    case invalid_value:
        return "invalid argument";
    case out_of_memory:
        return "out of memory";
    case not_initialized:
        return "initialization error";
    case no_device:
        return "no ROCm-capable device is detected";
    case invalid_device:
        return "invalid device ordinal";
    case invalid_image:
        return "device kernel image is invalid";
    case invalid_context:
        return "invalid device context";
    case invalid_handle:
        return "invalid resource handle";
    case not_found:
        return "named symbol not found";
    case not_ready:
        return "device not ready";
    case illegal_address:
        return "an illegal memory access was encountered";
    case launch_out_of_resources:
        return "too many resources requested for launch";
    default:
        return "unknown error";
    }
}

/// For a fault that a real driver might let pass, or answer with a hang or a crash.
[[noreturn]] inline void die(const std::string &why) {
    std::fprintf(stderr, "GPU stand-in: %s\n", why.c_str());
    std::abort();
}

/// For a call that a real driver refuses, with no more than a number.
inline void require(bool holds, Status status, const char *otherwise) {
    if (!holds) {
        std::fprintf(stderr, "GPU stand-in: %s\n", otherwise);
        throw status;
    }
}

} // namespace stand_in
