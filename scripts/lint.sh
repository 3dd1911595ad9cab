#!/usr/bin/env bash
# Runs the formatters in check mode and the linters. Arguments pick parts; the default is all.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=scripts/ggml.sh
source scripts/ggml.sh
# shellcheck source=scripts/mlx.sh
source scripts/mlx.sh

# Nothing that is built here is ever debugged.
export CARGO_PROFILE_DEV_DEBUG=0

# The files that match, committed or new, each followed by a NUL.
sources() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

part_rust() {
    say "rustfmt and clippy"
    cargo fmt --all --check
    cargo clippy --workspace --all-targets -- -D warnings
    cargo fmt --manifest-path fuzz/Cargo.toml --check
    cargo clippy --manifest-path fuzz/Cargo.toml --no-default-features -- -D warnings
    if ! can_cross; then
        skip "clippy for Arm" "it is set up only on x86-64 Linux with apt"
        return
    fi
    scripts/setup.sh cross
    has_arm_rust || return 0
    say "clippy for Arm"
    scripts/cargo-aarch64.sh clippy --workspace --exclude tenon-generator \
        --all-targets -- -D warnings
    say "clippy for macOS"
    scripts/cargo-aarch64.sh clippy --workspace --exclude tenon-generator \
        --target $mac_target --all-targets -- -D warnings
}

part_c() {
    say "clang-format and clang-tidy"
    sources '*.c' '*.h' '*.cpp' '*.hpp' ':!*/tenon.h' ':!*/generated/*' | xargs -0 clang-format --dry-run -Werror
    # Only for compile_commands.json: nothing is built here, so the libraries need not exist.
    fetch_llama_source "$llama_version"
    cmake -S . -B build/lint -DTENON_TESTS=ON -DTENON_GGML_SOURCE="$llama_source" >/dev/null
    sources '*.c' '*.cpp' ':!benches' ':!*/mlx/*' |
        xargs -0 -n 1 -P "$jobs" clang-tidy --quiet -p build/lint
}

part_mlx() {
    if ! find_mlx; then
        skip "the checks of the MLX plugin" "MLX could not be installed"
        return
    fi
    say "clang-tidy on the MLX plugin, its tests and its benchmark"
    configure_with_mlx build/lint -DTENON_TESTS=ON
    sources '*/mlx/*.c' '*/mlx/*.cpp' | xargs -0 -n 1 -P "$jobs" clang-tidy --quiet -p build/lint
    say "The MLX plugin, compiled and linked for macOS"
    scripts/check-mac-plugin.sh
}

part_benches() { benches/lint.sh; }

part_python() {
    say "ruff and mypy"
    "$venv/bin/ruff" format --check
    "$venv/bin/ruff" check
    sources '*.py' ':!tests' | xargs -0 -r "$venv/bin/mypy"
    "$venv/bin/mypy" tests/gpu/kit
}

part_shell() {
    say "shellcheck"
    sources '*.sh' .ci/run | xargs -0 shellcheck --external-sources
}

scripts/setup.sh build python test lint
if have clang-tidy-22; then
    mkdir -p build/lint-tools
    ln -sf "$(command -v clang-tidy-22)" build/lint-tools/clang-tidy
    PATH=$PWD/build/lint-tools:$PATH
fi
run_parts "rust python shell c mlx benches" "$@"
