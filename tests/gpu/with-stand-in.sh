#!/usr/bin/env bash
# Runs a command with the fiber stand-in as its HIP runtime and compiler.
#
#   tests/gpu/with-stand-in.sh 32|64|ARCHITECTURE COMMAND...     32 is gfx1100, and 64 is gfx90a

# shellcheck source=tests/gpu/doubles.sh
source "$(dirname "$0")/doubles.sh"

case ${1:-} in
32) architecture=gfx1100 ;;
64) architecture=gfx90a ;;
gfx*) architecture=$1 ;;
*) die "usage: $0 32|64|ARCHITECTURE COMMAND..." ;;
esac
shift

export TENON_STAND_IN_ARCHITECTURE=$architecture TENON_STAND_IN_CACHE=$cache/stand-in
export LD_LIBRARY_PATH=$doubles/fibers${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export TENON_TEST_BACKEND=${TENON_TEST_BACKEND:-hip}
exec "$@"
