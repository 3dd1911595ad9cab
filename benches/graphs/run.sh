#!/usr/bin/env bash
# Times graphs on the CPU beside torch.compile, JAX and C++. docs/graphs-speed.md has the method.
#
#   benches/graphs/run.sh                      everything, on one thread and on two
#   benches/graphs/run.sh overheads            tiny ops, recording and planning, which need no peer
#   benches/graphs/run.sh THREADS [OPTION...]  the rows, with the options of rows.py

TENON_LIBRARY=$(realpath -m "${TENON_LIBRARY:-$(dirname "$0")/../../target/release/libtenon.so}")
export TENON_LIBRARY

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
# shellcheck source=benches/peers.sh
source benches/peers.sh

[[ $(uname -s) == Linux ]] || die "the benchmarks run on Linux only"
[[ -f $TENON_LIBRARY ]] || die "there is no $TENON_LIBRARY; run \`make build\`, or set TENON_LIBRARY"
out=$PWD/build/bench/graphs
mkdir -p "$out"

overheads() {
    "${CXX:-c++}" -std=c++17 -O2 -Iinclude benches/graphs/overheads.cpp "$TENON_LIBRARY" \
        -o "$out/overheads"
    ln -sf "$TENON_LIBRARY" "$out/libtenon.so.1"
    LD_LIBRARY_PATH=$out "$out/overheads"
}

rows() {
    local threads=$1 python=$graph_peers/bin/python cores
    shift
    install_graph_peers
    "${CXX:-c++}" -O3 -march=native -ffast-math -fopenmp -fPIC -c benches/graphs/by_hand.cpp \
        -o "$out/by_hand.o"
    # Linking with -ffast-math would turn subnormals off for the whole process.
    "${CXX:-c++}" -shared -fopenmp "$out/by_hand.o" -lm -o "$out/by_hand.so"
    cores=$("$python" -c "import os; print(*sorted(os.sched_getaffinity(0))[:$threads], sep=',')")
    say "Graphs on cores $cores"
    # malloc keeps freed memory and uses huge pages, as Tenon does, so no peer waits for page faults.
    # torch.compile silently gives up vectors unless its code finds Sleef, which conda-forge keeps apart.
    GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0x200000000:glibc.malloc.arena_max=1 \
        CXX=${CXX:-g++} TORCHINDUCTOR_CACHE_DIR=$graph_peers/compiled TORCHINDUCTOR_COMPILE_THREADS=1 \
        JAX_PLATFORMS=cpu JAX_ENABLE_X64=1 JAX_CPU_ENABLE_ASYNC_DISPATCH=0 KMP_BLOCKTIME=5 \
        PYTHONPATH=bindings/python taskset --cpu-list "$cores" \
        env LD_PRELOAD="$graph_peers/lib/libsleef.so" "$python" benches/graphs/rows.py --by-hand "$out/by_hand.so" "$@"
}

case ${1:-all} in
all)
    rows 1
    rows 2
    overheads
    ;;
overheads) overheads ;;
[1-9] | [1-9][0-9]) rows "$@" ;;
*) die "the first argument is \`overheads\` or a number of threads, and not $1" ;;
esac
