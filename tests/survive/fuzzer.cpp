// libFuzzer's entry to the driver. It stops after $TENON_TEST_CPU_SECONDS.
#include "driver/call.hpp"
#include "driver/sequence.hpp"

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <ctime>

extern "C" void __lsan_do_leak_check();

extern "C" int LLVMFuzzerInitialize(int *, char ***) {
    survive::start();
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *limit = std::getenv("TENON_TEST_CPU_SECONDS");
    static uint64_t sequences;
    survive::run_sequence(data, size);
    sequences++;
    // libFuzzer's own limit is on the wall clock, which says little on a busy machine.
    if (limit != nullptr && std::clock() / CLOCKS_PER_SEC >= std::strtol(limit, nullptr, 10)) {
        __lsan_do_leak_check();
        survive::finish();
        uint64_t calls = 0;
        for (const survive::Tally &tally : survive::tallies)
            calls += tally.succeeded + tally.refused;
        std::fprintf(stderr,
                     "no fault in %s s of CPU time: %" PRIu64 " sequences, %" PRIu64 " calls\n",
                     limit, sequences, calls);
        std::_Exit(0);
    }
    return 0;
}
