#!/usr/bin/env bash
# Fails if the library calls a SIMD intrinsic as a function. That happens, at a tenth of the speed,
# when a closure or function on the way from `enable` to the intrinsic is not inline(always).
set -euo pipefail

symbols=$(nm --demangle "${1:?give the path of libtenon}")
if ! grep -q 'tenon_kernels::' <<<"$symbols"; then
    echo "$1 has no symbols to check" >&2
    exit 1
fi
# Detection runs before any feature is known, so its two intrinsics are calls by design.
if grep 'core::core_arch' <<<"$symbols" | grep -v -E '_xgetbv|__cpuid'; then
    echo "The intrinsics above were not inlined." >&2
    exit 1
fi
