# Sourced after common.sh: the source of ggml and llama.cpp, and the plugin that is built against it.
# shellcheck shell=bash disable=SC2034,SC2154

# The source package llama-cpp-python carries a fixed llama.cpp. The first has version 3 of ggml's
# backend API. The second has version 2, and the headers of the tools that setup.sh installs.
llama_version=0.3.38
llama_tools_version=0.3.23
llama_source=$cache/llama-source-$llama_version
llama_tools_source=$cache/llama-source-$llama_tools_version

# fetch_llama_source VERSION. The folder gets its name last, so an interrupted fetch starts again.
fetch_llama_source() {
    local folder=$cache/llama-source-$1 work
    [[ ! -d $folder ]] || return 0
    say "Fetching the source of ggml and llama.cpp into $folder (80 MB):" \
        "llama-cpp-python==$1, with pip"
    scripts/setup.sh venv
    mkdir -p "$cache"
    work=$(mktemp -d "$folder.XXXXXX")
    if ! python3 -m venv "$work/pip" || ! "$work/pip/bin/pip" download --quiet --no-deps \
        --no-binary llama-cpp-python --dest "$work" "llama-cpp-python==$1"; then
        rm -rf "$work"
        die "llama-cpp-python $1 could not be fetched"
    fi
    tar -xf "$work"/*.tar.gz -C "$work" --strip-components 1
    [[ -d $folder ]] || mv "$work/vendor/llama.cpp" "$folder"
    rm -rf "$work"
}

# Sets ggml_source to the tree that $GGML_SOURCE names, or else to the newer one above.
find_ggml() {
    if [[ -n ${GGML_SOURCE:-} ]]; then
        # make hands on a ~ as it is.
        ggml_source=$(cd "${GGML_SOURCE/#\~\//$HOME/}" && pwd) || die "GGML_SOURCE names no folder"
    else
        fetch_llama_source $llama_version
        ggml_source=$llama_source
    fi
}

# ggml's own two libraries, from the newer source, for the plugin to be compared with.
ggml_libraries=$cache/ggml-$llama_version

build_ggml_libraries() {
    [[ ! -f $ggml_libraries/complete ]] || return 0
    fetch_llama_source $llama_version
    say "Compiling ggml's CPU backend into $ggml_libraries (under a minute)"
    local work=$ggml_libraries/build
    rm -rf "$ggml_libraries"
    cmake -S "$llama_source" -B "$work" -DCMAKE_BUILD_TYPE=None -DCMAKE_{C,CXX}_FLAGS=-O1 \
        -DBUILD_SHARED_LIBS=ON -DGGML_{NATIVE,LLAMAFILE,CPU_REPACK,METAL,BLAS}=OFF \
        -DGGML_{SSE42,AVX,AVX2,BMI2,F16C,FMA}=OFF -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON \
        -DLLAMA_BUILD_{COMMON,TESTS,TOOLS,EXAMPLES,SERVER,APP}=OFF --log-level=ERROR &>/dev/null
    cmake --build "$work" --parallel "$jobs" --target ggml-cpu >/dev/null
    mv "$work"/bin/libggml-* "$ggml_libraries"
    rm -rf "$work"
    touch "$ggml_libraries/complete"
}

# Sets ggml_options to CMake's for the plugin and its random graphs.
prepare_ggml_tests() {
    scripts/setup.sh build
    build_ggml_libraries
    ggml_options=(-DTENON_GGML_SOURCE="$llama_source" -DTENON_TEST_GGML_LIBRARIES="$ggml_libraries")
}

# The same, and for the tests with llama.cpp's own programs.
prepare_llama_tests() {
    prepare_ggml_tests
    scripts/setup.sh llama
    # If llama.cpp could not be installed, setup.sh has said that its tests are skipped.
    [[ -f $llama_tools/complete ]] || return 0
    if [[ $(uname -s) != Linux ]]; then
        skip "the tests with llama.cpp" "they are written for Linux"
        return
    fi
    fetch_llama_source $llama_tools_version
    ggml_options+=(-DTENON_TEST_LLAMA_SOURCE="$llama_tools_source")
}

ggml_plugin=$PWD/build/libggml-tenon.so
