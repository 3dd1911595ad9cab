// The stand-in as libhiprtc.
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "compiler.hpp"
#include "control.hpp"
#include "driver.hpp"
#include "status.hpp"

using namespace stand_in;

namespace {

constexpr int compilation_failed = 6;

struct Program {
    std::string source, code, log;
};

} // namespace

/// Tenon's disk cache goes by the version, so it must change when the stand-in does.
EXPORT int hiprtcVersion(int *major, int *minor) {
    *major = 9;
    *minor = compiler_fingerprint() % 1000000;
    return success;
}

EXPORT int hiprtcCreateProgram(Program **out, const char *source, const char *, int, const char **,
                               const char **) {
    // As conda-forge's builds of 6.0 and 6.1 do.
    if (const char *const how = std::getenv("TENON_STAND_IN_FATAL_COMPILE")) {
        std::fputs("a fatal compile\n", stderr);
        std::strcmp(how, "abort") == 0 ? std::abort() : std::exit(1);
    }
    *out = new Program{source, "", ""};
    return success;
}

EXPORT int hiprtcCompileProgram(Program *program, int count, const char **options) {
    require_masked_traps("hiprtc");
    const std::string &architecture = control().architecture;
    const std::string wanted = "--offload-arch=" + architecture;
    bool is_for_this_device = false;
    for (int i = 0; i < count; i++) {
        is_for_this_device |= std::strncmp(options[i], wanted.c_str(), wanted.size()) == 0;
    }
    if (!is_for_this_device) {
        die("a compile without " + wanted);
    }
    const Compiled compiled = control().compiles.fails() ? Compiled{"", "an injected failure"}
                                                         : compile(program->source, architecture);
    program->code = code_prefix + compiled.library;
    program->log = compiled.log;
    return compiled.library.empty() ? compilation_failed : success;
}

EXPORT int hiprtcGetProgramLogSize(Program *program, size_t *size) {
    *size = program->log.size();
    return success;
}

EXPORT int hiprtcGetProgramLog(Program *program, char *log) {
    program->log.copy(log, program->log.size());
    return success;
}

EXPORT int hiprtcGetCodeSize(Program *program, size_t *size) {
    *size = program->code.size() + 1;
    return success;
}

EXPORT int hiprtcGetCode(Program *program, char *code) {
    std::memcpy(code, program->code.c_str(), program->code.size() + 1);
    return success;
}

EXPORT int hiprtcDestroyProgram(Program **program) {
    delete *program;
    *program = nullptr;
    return success;
}

// As libamd_comgr, which lists the architectures that hiprtc knows.

EXPORT int amd_comgr_get_isa_count(size_t *count) {
    *count = 1;
    return success;
}

EXPORT int amd_comgr_get_isa_name(size_t, const char **name) {
    *name = "amdgcn-amd-amdhsa--gfx1200";
    return success;
}
