// What a test can set, break and count. docs/gpu-tests.md lists the names.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

namespace stand_in {

using Number = std::atomic<int64_t>;

/// One kind of call, which is counted and can be made to fail.
struct Calls {
    Number made{0}, to_pass{0}, to_fail{0};

    /// Counts a call, and says whether it is to fail.
    bool fails();
};

struct Control {
    std::string architecture;
    Number devices{2}, memory{int64_t{8} << 30}, compute_units{2}, runtime_version{0};
    /// The most shared memory that a block may have. As HIP, it can only be lowered.
    Number shared_bytes{0};
    /// A bit for each device that has faulted.
    Number faulted{0};

    Calls allocations, host_allocations, uploads, downloads, device_copies, fills, launches,
        compiles, loads, graph_nodes, instantiations, graph_launches;
    Number live_allocations{0}, live_bytes{0}, live_host_bytes{0}, live_events{0}, live_graphs{0};
    Number uploaded_bytes{0}, downloaded_bytes{0}, waits{0};

    bool is_nvidia() const { return architecture.rfind("sm_", 0) == 0; }
    unsigned wave_size() const { return architecture.rfind("gfx9", 0) == 0 ? 64 : 32; }
};

Control &control();

/// The real drivers and compilers do arithmetic that traps, unless the caller has masked it.
void require_masked_traps(const char *call);

} // namespace stand_in
