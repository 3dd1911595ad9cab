// Runs ops with their inputs, results and scratch against guard pages, if this CPU has the tier
// that TENON_CPU names. A stray access kills the program.
//
//   survive-guard-pages STEPS
#include "driver/operands.hpp"
#include "driver/sequence.hpp"
#include "heap.hpp"

#include <cstdio>
#include <cstdlib>
#include <cstring>

using namespace survive;

namespace {

// Results larger than any cache take stores of another kind.
void stream_past_the_cache() {
    const int64_t length = (17 << 20) + 3;
    const size_t bytes = size_t(length) * sizeof(float);
    tenon_tensor x = 0, result = 0;
    for (tenon_tensor *it : {&x, &result})
        REQUIRE(tenon_tensor_borrow(TENON_F32, &length, 1, room(bytes), bytes, nullptr, it) == 0);
    REQUIRE(tenon_binary(TENON_OP_ADD, x, x, result, nullptr) == TENON_OK);
    REQUIRE(tenon_copy(x, result, nullptr) == TENON_OK);
    REQUIRE(tenon_tensor_free(x) == TENON_OK && tenon_tensor_free(result) == TENON_OK);
    forget_arguments();
}

} // namespace

int main(int argc, char **argv) {
    REQUIRE(argc == 2 && setenv("TENON_CPU_POOL", "0", 1) == 0);
    const char *tier = std::getenv("TENON_CPU");
    REQUIRE(tier != nullptr);
    tenon_backend_info cpu{};
    cpu.struct_size = sizeof cpu;
    REQUIRE(tenon_backend_at(0, &cpu) == TENON_OK);
    if (std::strcmp(cpu.architecture, tier) != 0) {
        std::printf("%s: skipped, as it gives %s%s\n", tier, cpu.architecture, cpu.reason);
        return 0;
    }
    start();
    stream_past_the_cache();
    size_t blocks = 0;
    const uint64_t steps = std::strtoull(argv[1], nullptr, 10);
    for (uint64_t seed = 0; seed < steps; seed++) {
        heap::guards_the_start = seed % 3 == 0;
        heap::plan(heap::Failure::none);
        REQUIRE(tenon_set_threads(seed % 8 == 0 ? 3 : 1) == TENON_OK);
        run_alone(seed % 7 == 0    ? tensor_steps()
                  : seed % 11 == 0 ? chain_steps()
                                   : op_steps(),
                  seed);
        free_all();
        blocks += heap::requests().blocks;
    }
    finish();
    REQUIRE(blocks > steps);
    std::printf("%s: no stray access, with %zu guarded blocks\n", cpu.architecture, blocks);
    return 0;
}
