#!/usr/bin/env bash
# Sets up the peers, builds the harness and runs it. See README.md in this folder, or --help.

library=$(realpath -m "${TENON_LIBRARY:-$(dirname "$0")/../target/release/libtenon.so}")

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"
# shellcheck source=benches/peers.sh
source benches/peers.sh

[[ $(uname -s) == Linux ]] || die "the benchmarks run on Linux only"
[[ -f $library ]] || die "there is no $library; run \`make build\`, or set TENON_LIBRARY"

install_conda_peers
build_llama

build() {
    make --silent --jobs "$jobs" --file benches/Makefile PEERS="$peers" LIBRARY="$library" "$1" >&2
}

# The first two would override OpenBLAS's own choice of kernels; the rest would move or resize
# the peers' pool behind the harness's back.
unset OPENBLAS_{CORETYPE,L2_SIZE,NUM_THREADS} OMP_{NUM_THREADS,PROC_BIND,PLACES,WAIT_POLICY} KMP_AFFINITY

if [[ ${1:-} == --model || ${1:-} == --perplexity ]]; then
    [[ -x build/bin/tenon-generate ]] || die "there is no build/bin/tenon-generate; run \`make build\`"
    scripts/setup.sh python
    model=$(scripts/fetch-model.sh)
    if [[ $1 == --perplexity ]]; then
        for program in tenon-score llama-score llama-requantize; do build "build/bench/$program"; done
        exec "$venv/bin/python" benches/model/perplexity.py --model "$model" --ggufs "$peers/gguf" \
            --programs build/bench --library "$library" "${@:2}"
    fi
    build build/bench/llama-generate
    exec "$venv/bin/python" benches/model/compare.py --model "$model" --ggufs "$peers/gguf" \
        --tenon build/bin/tenon-generate --library "$library" \
        --llama build/bench/llama-generate "${@:2}"
fi

if [[ ${1:-} == --scaling ]]; then
    build build/bench/scaling
    LD_PRELOAD=$library exec build/bench/scaling
fi

if [[ ${1:-} == --avx2 ]]; then
    export TENON_CPU=avx2 OPENBLAS_CORETYPE=Haswell ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2
    build_avx2_ggml
    capped=$avx2_ggml
    shift
fi

build build/bench/tenon-bench
# The peers' pool spins this many milliseconds: across their calls, but not long after their turn.
export KMP_BLOCKTIME=2
# Everyone's memory gets huge pages and stays mapped once freed. Without that, a peer that must
# allocate its result would be timed on page faults.
export GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0x400000000
# A preloaded library answers for its soname, whatever its file is called.
LD_PRELOAD=$library${capped:+:$capped} exec build/bench/tenon-bench "$@"
