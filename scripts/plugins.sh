#!/usr/bin/env bash
# Builds the plugins under build/. Arguments pick some; the default is all.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=scripts/ggml.sh
source scripts/ggml.sh
# shellcheck source=scripts/mlx.sh
source scripts/mlx.sh

# Against the llama.cpp or ggml in $GGML_SOURCE, or else against a source package.
part_ggml() {
    find_ggml
    cmake -S . -B build -DTENON_GGML_SOURCE="$ggml_source" --log-level=WARNING >/dev/null
    cmake --build build --parallel "$jobs" --target ggml-tenon
    say "$(printf 'To use it: export GGML_BACKEND_PATH=%q' "$ggml_plugin")"
}

# Against the MLX in $MLX_ROOT, or else against its wheel.
part_mlx() {
    find_mlx || die "MLX could not be installed"
    configure_with_mlx build
    cmake --build build --parallel "$jobs" --target tenon-mlx
    [[ $(uname -s) == Darwin ]] ||
        say "$(printf 'To use it: export TENON_MLX_PLUGIN=%q' "$mlx_plugin")"
}

scripts/setup.sh build
run_parts "mlx ggml" "$@"
