// Compiles a kernel's source for the host, and keeps the result in the cache folder.
#pragma once

#include <string>

namespace stand_in {

struct Compiled {
    /// The path of a shared library, or nothing if the compile failed.
    std::string library;
    std::string log;
};

Compiled compile(std::string source, const std::string &architecture);

/// Changes with whatever changes the code, other than the source.
size_t compiler_fingerprint();

} // namespace stand_in
