# Sourced by the scripts beside it: builds the test doubles into $doubles, if they are out of date.
# shellcheck shell=bash

caller_folder=$PWD
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/common.sh"

doubles=$PWD/build/gpu-doubles
mkdir -p "$doubles"
(
    flock 9
    [[ -f $doubles/Makefile ]] || cmake -S tests/gpu -B "$doubles" -G "Unix Makefiles"
    cmake --build "$doubles" --parallel "$jobs"
) 9>"$doubles/lock" >/dev/null
cd "$caller_folder" || exit
