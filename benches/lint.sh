#!/usr/bin/env bash
# Runs clang-tidy on the harness. That takes the peers' headers, but compiles no peer.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"
# shellcheck source=benches/peers.sh
source benches/peers.sh

install_conda_peers
fetch_llama_source "$llama_version"

say "clang-tidy on the benchmarks"
find benches -name '*.cpp' -not -path '*/mlx/*' -print0 | xargs -0 -P "$jobs" -I {} \
    clang-tidy --quiet --header-filter='benches/' {} -- -std=c++17 -fopenmp -Ibenches -Iinclude \
    -isystem tools -isystem bindings/cpp/include \
    -isystem "$peers/conda/include" -isystem "$llama_source/include" \
    -isystem "$llama_source/ggml/include"
