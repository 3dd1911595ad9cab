#!/usr/bin/env bash
# Runs a command with a vendor's real compiler, and a stand-in driver that runs no kernel.
#
#   tests/gpu/with-compiler.sh gfx90a|sm_90|... COMMAND...
#   tests/gpu/with-compiler.sh forwarded COMMAND...          the forwarder, over an sm_90

# shellcheck source=tests/gpu/doubles.sh
source "$(dirname "$0")/doubles.sh"

architecture=${1:-}
nvrtc=$gpu_compilers/targets/x86_64-linux/lib
case $architecture in
gfx*)
    backend=hip folders=$doubles/hip-alone
    export ROCM_PATH=$gpu_compilers
    ;;
sm_*) backend=cuda folders=$doubles/cuda-alone:$nvrtc ;;
forwarded) backend=hip folders=$doubles/forwarded:$doubles/cuda-alone:$nvrtc architecture=sm_90 ;;
*) die "usage: $0 ARCHITECTURE|forwarded COMMAND..." ;;
esac
shift
[[ -d $gpu_compilers/lib ]] || die "the compilers are missing. Run: scripts/setup.sh gpu"

export TENON_STAND_IN_ARCHITECTURE=$architecture TENON_TEST_BACKEND=$backend TENON_TEST_UNJUDGED=1
export LD_LIBRARY_PATH=$folders${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
# A vendor's BLAS would need a real driver.
export TENON_GPU=${TENON_GPU:-matrix}
exec "$@"
