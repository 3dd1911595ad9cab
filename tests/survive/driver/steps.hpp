// A step is a call, with those that make its operands. Together they reach every function.
#pragma once

#include <vector>

namespace survive {

using Steps = std::vector<void (*)()>;

// Ops that compute.
const Steps &op_steps();
// Making, viewing, reading and sharing tensors.
const Steps &tensor_steps();
// Recording any of these steps, and running the graphs.
const Steps &graph_steps();
// Only graphs whose runs write no tensor twice, and none but those of `may_change`.
const Steps &chain_steps();
// Files and their metadata, in the working folder.
const Steps &file_steps();
void remove_files();
// Backends, settings and the scheduler.
const Steps &library_steps();
// Undoes what those have set.
void restore_settings();

} // namespace survive
