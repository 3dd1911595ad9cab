// The MLX functions that libtenon builds its ops from.
#pragma once

#include "table.h"

#include <mlx/array.h>
#include <mlx/stream.h>

#include <vector>

namespace tenon_mlx {

namespace mx = mlx::core;

mx::Dtype to_mlx(int64_t dtype);
int32_t to_tenon(mx::Dtype dtype);

/// MLX holds sizes and axes in 32 bits, and does not check that they fit.
int narrow(int64_t value);

int32_t find(const char *name) noexcept;

mx::array apply(const tenon_mlx_call &call, const std::vector<mx::array> &stack, mx::Stream stream);

} // namespace tenon_mlx
