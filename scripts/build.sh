#!/usr/bin/env bash
# Builds the libraries and the programs.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

cmake -S . -B build --log-level=WARNING >/dev/null
cmake --build build --parallel "$jobs" --target tenon-programs tenon-archive
