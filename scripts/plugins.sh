#!/usr/bin/env bash
# Builds the MLX plugin under build/, against the MLX in $MLX_ROOT or else against its wheel.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=scripts/mlx.sh
source scripts/mlx.sh

scripts/setup.sh build
find_mlx || die "MLX could not be installed"
configure_with_mlx build
cmake --build build --parallel "$jobs" --target tenon-mlx
[[ $(uname -s) == Darwin ]] || say "$(printf 'To use it: export TENON_MLX_PLUGIN=%q' "$mlx_plugin")"
