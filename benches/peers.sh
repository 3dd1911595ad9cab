# Sourced, after scripts/common.sh: where the peers live, and how they get there.
# Each folder gets a file that names what it holds, last, so an interrupted step starts again.
# shellcheck shell=bash disable=SC2154

# shellcheck source=scripts/ggml.sh
source scripts/ggml.sh

peers=$cache/peers
# MKL is half as fast as OpenBLAS on AMD, and its symbols would clash with it. All four peers use
# OpenMP, and so share one pool.
conda_packages=("openblas=0.3.34=openmp*" "onednn=3.13.*=omp*" "libtorch=2.13.*=cpu_generic*")

holds() { [[ -f $1/holds && $(<"$1/holds") == "$2" ]]; }

# logged COMMAND...: silent unless the command fails.
logged() {
    mkdir -p "$peers"
    "$@" &>"$peers/setup.log" && return
    tail -n 30 "$peers/setup.log" >&2
    die "$1 failed; its whole output is in $peers/setup.log"
}

install_conda_peers() {
    if holds "$peers/conda" "${conda_packages[*]}"; then return; fi
    have micromamba || die "OpenBLAS, oneDNN and PyTorch come from conda-forge, through micromamba." \
        "Install it (https://mamba.readthedocs.io), put it on PATH, then try again"
    say "Installing from conda-forge into $peers/conda (700 MB): ${conda_packages[*]}"
    rm -rf "$peers/conda"
    logged micromamba create --yes --root-prefix "$cache/micromamba" --prefix "$peers/conda" \
        --override-channels --channel conda-forge "${conda_packages[@]}"
    echo "${conda_packages[*]}" >"$peers/conda/holds"
}

graph_peers=$peers/graphs

# conda-forge's JAX and PyTorch need different versions of protobuf, so JAX comes from PyPI.
install_graph_peers() {
    local packages=("python=3.12" pip "openblas=0.3.34=openmp*" "pytorch=2.13.*=cpu_generic*")
    local jax="jax==0.12.2"
    if holds "$graph_peers" "${packages[*]} $jax"; then return; fi
    have micromamba || die "PyTorch comes from conda-forge, through micromamba." \
        "Install it (https://mamba.readthedocs.io), put it on PATH, then try again"
    say "Installing into $graph_peers: ${packages[*]} $jax"
    rm -rf "$graph_peers"
    logged micromamba create --yes --root-prefix "$cache/micromamba" --prefix "$graph_peers" \
        --override-channels --channel conda-forge "${packages[@]}"
    logged "$graph_peers/bin/python" -m pip install "$jax"
    echo "${packages[*]} $jax" >"$graph_peers/holds"
}

# Changes when the cache moves to another kind of CPU, which needs another build.
native_target() { "${CXX:-c++}" -march=native -dM -E -x c++ /dev/null | sort | cksum; }

# conda-forge's llama.cpp is built without AVX.
build_llama() {
    local folder=$peers/llama.cpp contents
    contents="$llama_version $(native_target)"
    if holds "$folder" "$contents"; then return; fi
    fetch_llama_source "$llama_version"
    say "Compiling ggml and llama.cpp for this CPU into $folder (about 6 minutes of CPU time)"
    rm -rf "$folder"
    logged cmake -S "$llama_source" -B "$folder/build" -DCMAKE_BUILD_TYPE=Release \
        -DBUILD_SHARED_LIBS=ON -DGGML_NATIVE=ON -DLLAMA_BUILD_{COMMON,TESTS,TOOLS,EXAMPLES}=OFF \
        -DLLAMA_BUILD_{SERVER,APP}=OFF -DCMAKE_INSTALL_PREFIX="$folder" -DCMAKE_INSTALL_LIBDIR=lib \
        -DCMAKE_INSTALL_RPATH="\$ORIGIN"
    logged cmake --build "$folder/build" --parallel "$jobs"
    logged cmake --install "$folder/build"
    rm -rf "$folder/build"
    echo "$contents" >"$folder/holds"
}

# ggml's instructions are fixed when it is compiled, so capping it takes a library of its own.
avx2_ggml=$peers/ggml-avx2/libggml-cpu.so

build_avx2_ggml() {
    local folder=$peers/ggml-avx2
    if holds "$folder" "$llama_version"; then return; fi
    fetch_llama_source "$llama_version"
    say "Compiling ggml's CPU backend for AVX2 into $folder (about a minute of CPU time)"
    rm -rf "$folder"
    logged cmake -S "$llama_source" -B "$folder/build" -DCMAKE_BUILD_TYPE=Release \
        -DBUILD_SHARED_LIBS=ON -DGGML_NATIVE=OFF -DGGML_{AVX,AVX2,BMI2,F16C,FMA}=ON \
        -DLLAMA_BUILD_{COMMON,TESTS,TOOLS,EXAMPLES,SERVER,APP}=OFF -DCMAKE_SKIP_RPATH=ON
    logged cmake --build "$folder/build" --parallel "$jobs" --target ggml-cpu
    cp "$folder/build/bin/libggml-cpu.so" "$avx2_ggml"
    rm -rf "$folder/build"
    echo "$llama_version" >"$folder/holds"
}
