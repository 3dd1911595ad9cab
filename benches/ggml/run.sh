#!/usr/bin/env bash
# Times a natively built llama.cpp with and without the plugin. See docs/llama-cpp.md, or --help.

library=$(realpath -m "${TENON_LIBRARY:-$(dirname "$0")/../../target/release/libtenon.so}")

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
# shellcheck source=benches/peers.sh
source benches/peers.sh

[[ $(uname -s) == Linux ]] || die "the benchmarks run on Linux only"
scripts/setup.sh python
model=$(scripts/fetch-model.sh)
install_conda_peers
build_llama
fetch_llama_source "$llama_version"
GGML_SOURCE=$llama_source scripts/plugins.sh ggml >&2
make --silent --jobs "$jobs" --file benches/Makefile PEERS="$peers" LIBRARY="$library" \
    LLAMA_SOURCE="$llama_source" build/bench/{llama-generate,llama-requantize,ggml-graphs} >&2

say "Random graphs, against this build of ggml"
LD_PRELOAD=$library build/bench/ggml-graphs "$ggml_plugin" TENON_CPU 200 >&2

unset OMP_{NUM_THREADS,PROC_BIND,PLACES,WAIT_POLICY}
PYTHONPATH=benches/model exec "$venv/bin/python" -B benches/ggml/with_plugin.py --model "$model" \
    --ggufs "$peers/gguf" --programs build/bench --plugin "$ggml_plugin" --library "$library" "$@"
