// Shows that the stand-in runs a sound kernel rightly, and catches each fault that it claims to.
// Run it under with-stand-in.sh.
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <string>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

namespace {

constexpr unsigned blocks = 4, threads = 192;

/// Each block sums 0 to 191, and every thread writes the sum. FAULT picks a way to spoil it.
constexpr char kernel[] = R"(
#define ENTRY sum
#define ARGUMENT_BYTES 8
struct Args { float *out; };
struct alignas(16) Four { float lane[4]; };
extern "C" __global__ void __launch_bounds__(FAULT == 7 ? 128 : 192) ENTRY(const Args a) {
    __shared__ float of_wave[6];
    extern __shared__ float total[];
    float sum = threadIdx.x;
    for (int by = warpSize / 2; by > 0; by /= 2) sum += __shfl_xor(sum, by);
    of_wave[threadIdx.x / warpSize + (FAULT == 1 ? 4 : 0)] = sum;
    if (FAULT != 2) __syncthreads();
    if (threadIdx.x == 0) {
        if (FAULT != 3) total[0] = 0;
        for (int wave = 0; wave < blockDim.x / warpSize; wave++) total[0] += of_wave[wave];
        if (FAULT == 4) total[1] = 0;
    }
    __syncthreads();
    if (FAULT == 5) ((Four *)(a.out + 1))->lane[0] = total[0];
    a.out[blockIdx.x * blockDim.x + threadIdx.x] = total[0];
    if (FAULT == 6) a.out[gridDim.x * blockDim.x] = 0;
})";

const char *const faults[] = {"no fault",
                              "an index past a shared array",
                              "a missing barrier",
                              "shared memory read before it is written",
                              "a write past dynamic shared memory",
                              "a misaligned vector",
                              "a write past an allocation",
                              "a block past its launch bound",
                              "a read before the queue is done"};

template <class... Arguments>
void call(const char *name, Arguments... arguments) {
    static void *const library = dlopen("libamdhip64.so.7", RTLD_NOW);
    if (reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))(arguments...) != 0) {
        _exit(1);
    }
}

std::vector<char> compile(int fault) {
    const std::string source = "#define FAULT " + std::to_string(fault) + kernel;
    const char *const architecture = std::getenv("TENON_STAND_IN_ARCHITECTURE");
    const std::string target = std::string("--offload-arch=") + (architecture ? architecture : "");
    const char *options[] = {target.c_str()};
    void *program = nullptr;
    size_t size = 0;
    call("hiprtcCreateProgram", &program, source.c_str(), "sum", 0, nullptr, nullptr);
    call("hiprtcCompileProgram", program, 1, options);
    call("hiprtcGetCodeSize", program, &size);
    std::vector<char> code(size);
    call("hiprtcGetCode", program, code.data());
    return code;
}

bool sums_rightly(const std::vector<char> &code, bool waits) {
    const size_t count = size_t{blocks} * threads, bytes = count * sizeof(float);
    void *module = nullptr, *function = nullptr, *stream = nullptr, *out = nullptr;
    float *sums = nullptr;
    void *arguments[] = {&out};
    call("hipInit", 0);
    call("hipStreamCreateWithFlags", &stream, 0);
    call("hipMalloc", &out, bytes);
    call("hipHostMalloc", &sums, bytes, 0);
    call("hipModuleLoadData", &module, code.data());
    call("hipModuleGetFunction", &function, module, "sum");
    call("hipModuleLaunchKernel", function, blocks, 1, 1, threads, 1, 1, 4, stream, arguments,
         nullptr);
    call("hipMemcpyDtoHAsync", sums, out, bytes, stream);
    if (waits) {
        call("hipStreamSynchronize", stream);
    }
    return std::vector(sums, sums + count) == std::vector(count, threads * (threads - 1) / 2.0F);
}

} // namespace

int main() {
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    int fault = 0, failures = 0;
    for (const char *const name : faults) {
        const std::vector<char> code = compile(fault);
        if (fork() == 0) {
            if (fault != 0) {
                close(STDERR_FILENO);
            }
            _exit(sums_rightly(code, fault != 8) ? 0 : 1);
        }
        int status = 0;
        wait(&status);
        if ((status == 0) != (fault++ == 0)) {
            std::fprintf(stderr, "the stand-in misjudged a kernel with %s\n", name);
            failures++;
        }
    }
    return failures == 0 ? 0 : 1;
}
