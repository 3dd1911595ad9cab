// ggml's headers, and the little that the plugin asks of the program that loaded it.
//
// The plugin links to no symbol of ggml's. So it also loads into a host that has ggml inside it.
#pragma once

#include <ggml-backend-impl.h>
#include <ggml-impl.h>

#include <tenon.hpp>

#include <cstdio>
#include <cstring>
#include <dlfcn.h>
#include <exception>
#include <new>

static_assert(GGML_BACKEND_API_VERSION == 2 || GGML_BACKEND_API_VERSION == 3,
              "the plugin is written for versions 2 and 3 of ggml's backend API");

namespace tenon::ggml {

/// Null if the host does not export it.
template <class Function>
Function *host_function(const char *name,
                        std::initializer_list<const char *> libraries = {
                            "libggml-base.so.0", "libggml-base.so.1", "libggml-base.so"}) {
    void *function = dlsym(RTLD_DEFAULT, name);
    // A library that was loaded privately answers only to its own handle.
    for (const char *file : libraries)
        if (void *library = function == nullptr ? dlopen(file, RTLD_LAZY | RTLD_NOLOAD) : nullptr) {
            function = dlsym(library, name);
            dlclose(library);
        }
    return reinterpret_cast<Function *>(function);
}

inline void log_error(const char *doing, const char *cause) noexcept {
    constexpr const char *format = "ggml-tenon: %s: %s\n";
    if (auto *log = host_function<decltype(ggml_log_internal)>("ggml_log_internal"))
        log(GGML_LOG_LEVEL_ERROR, format, doing, cause);
    else
        std::fprintf(stderr, format, doing, cause);
}

/// Runs `body`. No exception may reach ggml, so one is logged and becomes a status.
template <class Body>
ggml_status guarded(const char *doing, const Body &body) noexcept {
    try {
        body();
        return GGML_STATUS_SUCCESS;
    } catch (const Error &error) {
        log_error(doing, error.what());
        return error.status() == Status::memory ? GGML_STATUS_ALLOC_FAILED : GGML_STATUS_FAILED;
    } catch (const std::bad_alloc &) {
        log_error(doing, "out of memory");
        return GGML_STATUS_ALLOC_FAILED;
    } catch (const std::exception &error) {
        log_error(doing, error.what());
        return GGML_STATUS_FAILED;
    }
}

inline float float_parameter(const ggml_tensor &node, int index) {
    float value = 0;
    std::memcpy(&value, &node.op_params[index], sizeof value);
    return value;
}

inline bool is_empty(const ggml_tensor &tensor) {
    return tensor.ne[0] == 0 || tensor.ne[1] == 0 || tensor.ne[2] == 0 || tensor.ne[3] == 0;
}

/// Null until the tensor is allocated.
inline ggml_backend_buffer_t buffer_of(const ggml_tensor &tensor) {
    return tensor.view_src != nullptr ? tensor.view_src->buffer : tensor.buffer;
}

/// Whether the type's tensors are plain bytes at their addresses.
inline bool is_host(ggml_backend_buffer_type_t type) {
    return type->iface.is_host != nullptr && type->iface.is_host(type);
}

} // namespace tenon::ggml
