// Runs a kernel on the calling thread, with a fiber for each GPU thread that has to wait.
#pragma once

#include "kernel/interface.hpp"

namespace stand_in {

struct Shape {
    Dim3 grid, block;
    unsigned dynamic_shared_bytes;
};

/// One call at a time, in the whole process. A kernel that faults ends the process with a report.
void run_grid(Module &module, const Shape &shape, unsigned wave_size, const void *argument);

unsigned static_shared_bytes(const Module &module);

} // namespace stand_in
