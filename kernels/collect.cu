// Moves what the jobs of a device graph have found wrong from the graph's own reports, which every
// launch of it shares, to those that the host has set aside for this launch.

#include "fault.cuh"

constexpr int THREADS = 256;

struct Args {
    Fault *own;
    /// The first of the host's.
    Fault *reports;
    u64 count;
    u16 slots[THREADS];
};

KERNEL(THREADS) {
    if (threadIdx.x >= a.count)
        return;
    Fault &own = a.own[threadIdx.x];
    if (own.kind != 0) {
        raise_fault(a.reports + a.slots[threadIdx.x], FaultKind(own.kind), own.bits, own.against);
        own.kind = 0;
    }
}
