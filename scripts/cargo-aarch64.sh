#!/usr/bin/env bash
# Runs a cargo command for 64-bit Arm Linux, with tests under qemu. QEMU_CPU picks the processor.
#
#   scripts/setup.sh cross
#   QEMU_CPU=cortex-a76 scripts/cargo-aarch64.sh test --release --test cases

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

if ! has_rust_for $arm_target $mac_target; then
    [[ -f $arm_rust/complete ]] || die "there is no Rust for Arm; run scripts/setup.sh cross"
    PATH=$arm_rust/bin:$PATH
    # In one folder, two compilers would keep rebuilding each other's build scripts.
    export CARGO_TARGET_DIR=target/cross
fi
export CARGO_BUILD_TARGET=$arm_target
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"
exec cargo "$@"
