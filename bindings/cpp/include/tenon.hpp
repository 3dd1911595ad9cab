// Tenon for C++17: header-only, over the C ABI in tenon.h. docs/cpp.md is the guide, and tenon.h
// defines each op's result. All that it declares is public, apart from `tenon::detail`. The parts
// below may move, so include only this file.
#pragma once

#include "tenon/backend.hpp"
#include "tenon/create.hpp"
#include "tenon/dlpack.hpp"
#include "tenon/enums.hpp"
#include "tenon/error.hpp"
#include "tenon/file.hpp"
#include "tenon/generated/ops.hpp"
#include "tenon/graph.hpp"
#include "tenon/jit.hpp"
#include "tenon/network.hpp"
#include "tenon/operators.hpp"
#include "tenon/scheduler.hpp"
#include "tenon/temporaries.hpp"
#include "tenon/tensor.hpp"
#include "tenon/top_k.hpp"
#include "tenon/value.hpp"
