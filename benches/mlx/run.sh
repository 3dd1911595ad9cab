#!/usr/bin/env bash
# Times chains of ops through the MLX backend beside MLX called directly.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
# shellcheck source=scripts/mlx.sh
source scripts/mlx.sh

scripts/plugins.sh mlx >&2
cmake --build build --parallel "$jobs" --target tenon-bench-mlx >&2
TENON_MLX_PLUGIN=$mlx_plugin exec build/bench/tenon-bench-mlx
