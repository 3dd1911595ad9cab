#!/usr/bin/env bash
# Rewrites the table in docs/ops.md, or with --check fails if it is out of date. It needs the library
# and the MLX plugin with its test double, which `make test-all PARTS=mlx` builds.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

export TENON_MLX_PLUGIN=$PWD/build/libtenon-mlx.so
export TENON_TEST_METAL_DOUBLE=$PWD/build/tests/mlx/libmlx-metal-double.so
[[ -f $TENON_TEST_METAL_DOUBLE ]] || die "run \`make test-all PARTS=mlx\` first, on x86-64 Linux"
tests/gpu/with-stand-in.sh 64 env -u TENON_GPU python3 -B tests/docs/ops_table.py "$@"
