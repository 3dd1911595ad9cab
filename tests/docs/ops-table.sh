#!/usr/bin/env bash
# Rewrites the table in docs/ops.md, or with --check fails if it is out of date. It first builds the
# library, and the MLX plugin with its test double.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
# shellcheck source=scripts/mlx.sh
source scripts/mlx.sh

export TENON_MLX_PLUGIN=$PWD/build/libtenon-mlx.so
export TENON_TEST_METAL_DOUBLE=$PWD/build/tests/mlx/libmlx-metal-double.so
[[ $(uname -sm) == "Linux x86_64" ]] || die "the GPU stand-in is written for x86-64 Linux"
scripts/setup.sh build test
find_mlx
configure_with_mlx build -DTENON_TESTS=ON
cmake --build build --parallel "$jobs" --target tenon-cargo tenon-mlx mlx-metal-double >/dev/null
tests/gpu/with-stand-in.sh 64 env -u TENON_GPU python3 -B tests/docs/ops_table.py "$@"
