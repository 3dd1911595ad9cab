#!/usr/bin/env bash
# Builds the library for Arm, and has llvm-mca estimate the inner loops of its quantized products.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

scripts/setup.sh build cross mca
scripts/cargo-aarch64.sh build --release --lib --target-dir target
python3 benches/arm/loops.py "target/$arm_target/release/libtenon.so"
