// Calls into NVIDIA's libraries, whose headers we don't have.
#pragma once

#include <dlfcn.h>
#include <initializer_list>

#include "../stand-in/status.hpp"

namespace forwarder {

inline void *first_of(std::initializer_list<const char *> names) {
    for (const char *const name : names) {
        if (void *const library = dlopen(name, RTLD_NOW)) {
            return library;
        }
    }
    stand_in::die(std::string("the forwarder needs ") + *names.begin() + " on the loader's path");
}

inline void *function_in(void *library, const char *name) {
    void *const function = dlsym(library, name);
    if (function == nullptr) {
        stand_in::die(std::string("NVIDIA's library has no ") + name);
    }
    return function;
}

template <class... Arguments>
int call(void *function, Arguments... arguments) {
    return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

/// Calls a function of `library()` by name. The arguments must have the types that it takes.
#define CALL(library, name, ...)                                                                   \
    [&] {                                                                                          \
        static void *const found = forwarder::function_in(forwarder::library(), #name);            \
        return forwarder::call(found, __VA_ARGS__);                                                \
    }()

inline void *cuda() {
    static void *const library = first_of({"libcuda.so.1"});
    return library;
}

inline void *nvrtc() {
    static void *const library = first_of({"libnvrtc.so.13", "libnvrtc.so.12"});
    return library;
}

enum Attribute {
    warp_size = 10,
    multiprocessor_count = 16,
    capability_major = 75,
    capability_minor = 76,
};

} // namespace forwarder
