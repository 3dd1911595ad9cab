#!/usr/bin/env bash
# Generates src/backend/gpu/driver/hip/bindings.rs, for the HIP functions that the driver's source
# names. It needs libclang, and HIP's headers: the committed file is from Debian 12's libamdhip64-dev.
#
#   scripts/hip-bindings.sh [FOLDER]     the folder that has hip/hip_runtime_api.h

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

headers=${1:-/usr/include}
driver=src/backend/gpu/driver
bindgen=$cache/bindgen/bin/bindgen

[[ -f $headers/hip/hip_runtime_api.h ]] || die "$headers has no hip/hip_runtime_api.h"
[[ -x $bindgen ]] || cargo install --locked --root "$cache/bindgen" bindgen-cli --version 0.73.2
functions=$(grep -ohE '\bhip[A-Z]\w+' $driver/table.rs $driver/hip/mod.rs | sort -u | paste -sd '|')

"$bindgen" $driver/hip/wrapper.h --output $driver/hip/bindings.rs \
    --dynamic-loading Runtime --dynamic-link-require-all --allowlist-function "$functions" \
    --no-prepend-enum-name --no-doc-comments --no-layout-tests --ctypes-prefix std::ffi \
    --rust-target 1.85 --rust-edition 2024 --wrap-unsafe-ops \
    --raw-line "// Run scripts/hip-bindings.sh to change it." \
    --raw-line "#![allow(dead_code, nonstandard_style, clippy::all, clippy::restriction)]" \
    -- -D__HIP_PLATFORM_AMD__ -I "$headers"
rustfmt --edition 2024 $driver/hip/bindings.rs
