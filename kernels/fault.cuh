// How a kernel tells the host why its job wrote nothing. The host's half is fault.rs.
#pragma once

enum FaultKind : u64 { UNSIGNED_INDEX = 1, SIGNED_INDEX, LARGE_VALUE };

/// Each job has its own, in host memory, which is slow to reach.
struct Fault {
    /// An index and the size of its axis, or an f64 and the dtype of its block.
    u64 bits, against;
    u64 kind;
};

DEVICE void raise_fault(volatile Fault *fault, FaultKind kind, u64 bits, u64 against) {
    fault->bits = bits;
    fault->against = against;
    fault->kind = kind;
}
