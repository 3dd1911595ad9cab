// How a kernel tells the host of an index out of range. The host's half is fault.rs.
#pragma once

/// In host memory, which is slow to reach.
struct IndexFault {
    u64 index, is_signed, size, is_raised;
};

DEVICE void raise_index_fault(volatile IndexFault *fault, u64 index, bool is_signed, i64 size) {
    fault->index = index;
    fault->is_signed = is_signed;
    fault->size = u64(size);
    fault->is_raised = 1;
}
