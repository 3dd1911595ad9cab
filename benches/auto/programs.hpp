// The programs that the scheduler's benchmark runs.
#pragma once

#include <tenon.hpp>

#include <functional>
#include <string>
#include <vector>

/// Runs a program once, and gives a number that depends on all of its work.
using Step = std::function<double()>;

struct Program {
    std::string name;
    /// Makes the program's tensors on a backend.
    std::function<Step(tenon::Backend)> prepare;
    /// A cap on the GPU's memory, in bytes, or 0.
    uint64_t device_limit = 0;
};

std::vector<Program> programs();
