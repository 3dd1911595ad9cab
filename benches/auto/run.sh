#!/usr/bin/env bash
# Builds and runs the scheduler's benchmark. An argument picks the programs that contain it.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

[[ -e target/release/libtenon.so.1 ]] || die "there is no library; run \`make build\`"
mkdir -p build/bench
"${CXX:-c++}" -std=c++17 -O2 -Iinclude -Ibindings/cpp/include benches/auto/*.cpp \
    -Ltarget/release -ltenon -Wl,-rpath,"$PWD/target/release" -o build/bench/auto
build/bench/auto "$@"
