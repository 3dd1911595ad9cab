#!/usr/bin/env bash
# The long forms of the checks in docs/robustness.md. Arguments pick parts; the default is all.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
# shellcheck source=scripts/mlx.sh
source scripts/mlx.sh

[[ $(uname) == Linux ]] || die "these checks are written for Linux"
host=$(rustc --print host-tuple)
programs=build/tests/survive
export CARGO_PROFILE_DEV_DEBUG=0

# need_nightly [COMPONENT...]
need_nightly() {
    have rustup || die "sanitizers and Miri need a nightly Rust, and so rustup"
    cargo +nightly --version &>/dev/null || rustup toolchain install nightly --profile minimal
    (($# == 0)) || rustup +nightly component add "$@"
}

# build_in FOLDER "TARGETS" [CMAKE_OPTION...]
build_in() {
    local targets
    read -ra targets <<<"$2"
    cmake -S . -B "$1" -DTENON_TESTS=ON "${@:3}" >/dev/null
    cmake --build "$1" --parallel "$jobs" --target "${targets[@]}"
}

# instrument SANITIZER OPT_LEVEL "RUSTFLAGS" [CARGO_OPTION...]: builds the library into $instrumented.
# It also checks arithmetic for overflow. The program that loads it brings the sanitizer's runtime.
instrument() {
    instrumented=$PWD/target/$1/$host/debug
    CARGO_PROFILE_DEV_OPT_LEVEL=$2 RUSTFLAGS="-Zsanitizer=$1 -Zexternal-clangrt $3" \
        cargo +nightly rustc --lib --crate-type cdylib --target "$host" --target-dir "target/$1" "${@:4}"
    ln -sf libtenon.so "$instrumented/libtenon.so.1"
}

# with_address "TARGETS": builds them under AddressSanitizer, against a library that counts its edges.
with_address() {
    local flags=-Cpasses=sancov-module option
    for option in level=3 inline-8bit-counters pc-table; do
        flags+=" -Cllvm-args=-sanitizer-coverage-$option"
    done
    need_nightly
    scripts/setup.sh fuzz
    instrument address 1 "$flags"
    build_in build/address "$1" -DTENON_PREBUILT_DIR="$instrumented" \
        -DCMAKE_{C,CXX}_FLAGS=-fsanitize=address \
        -DTENON_TEST_LIBFUZZER="$(clang -print-file-name="libclang_rt.fuzzer-$(uname -m).a")"
}

checked() { TENON_CPU_POOL=0 ASAN_OPTIONS=allocator_may_return_null=1 "$@"; }

part_fuzz() {
    local seconds=${TENON_TEST_CPU_SECONDS:-1800} corpus=$PWD/fuzz/corpus/calls seed
    with_address survive-fuzzer
    mkdir -p "$corpus" fuzz/artifacts
    for seed in {1..200}; do
        [[ -f $corpus/$seed ]] || head -c 512 /dev/urandom >"$corpus/$seed"
    done
    say "Fuzzing sequences of calls for $seconds s of CPU time"
    # The driver has its own limit on hangs, and looks for leaks once, at its end.
    TENON_TEST_CPU_SECONDS=$seconds checked build/address/tests/survive/survive-fuzzer "$corpus" \
        -timeout=0 -report_slow_units=1000 -detect_leaks=0 -malloc_limit_mb=512 -rss_limit_mb=4096 \
        -max_len=1024 -len_control=0 -entropic_scale_per_exec_time=1 -print_funcs=0 \
        -artifact_prefix="$PWD/fuzz/artifacts/"
}

part_address() {
    with_address "c-rules c-float-state c-loading cpp-tests survive-threads"
    say "The C and C++ tests under AddressSanitizer"
    checked ctest --test-dir build/address --output-on-failure \
        --tests-regex '^(c/(rules|float-state/traps|loading)|cpp/binding)$'
    # AddressSanitizer's own locks don't survive a fork.
    checked build/address/tests/survive/survive-threads "$instrumented/libtenon.so" 10 no-fork
}

part_thread() {
    need_nightly rust-src
    instrument thread 0 "" -Zbuild-std
    say "Eight threads under ThreadSanitizer"
    # The runtime must be Rust's own: the C compiler's may be too old for its code.
    local runtime program=build/thread/survive-threads
    runtime=$(rustc +nightly --print target-libdir)/librustc-nightly_rt.tsan.a
    mkdir -p build/thread
    cc -O1 -g -fsanitize=thread -Iinclude -c tests/survive/threads.c -o $program.o
    c++ $program.o -rdynamic -Wl,--whole-archive "$runtime" -Wl,--no-whole-archive -o $program
    TSAN_OPTIONS=halt_on_error=1 $program "$instrumented/libtenon.so" 60 no-fork no-races
}

part_miri() {
    need_nightly miri rust-src
    local -x CARGO_TARGET_DIR=target/miri
    say "The handle table and the pool under Miri, in 4 schedules"
    # The pool's workers never end.
    MIRIFLAGS="-Zmiri-ignore-leaks -Zmiri-many-seeds=0..4" \
        cargo +nightly miri test --lib -- ffi::handle pool::
    local too_large=(revoking_waits another_thread a_callback_may_revoke)
    say "Views and loans under Miri"
    MIRIFLAGS="-Zmiri-ignore-leaks -Zmiri-disable-isolation" \
        cargo +nightly miri test --test api -- views:: borrow:: "${too_large[@]/#/--skip=}"
}

part_threads() {
    build_in build survive-threads
    say "Eight threads for a minute"
    $programs/survive-threads target/release/libtenon.so 60
}

part_backends() {
    build_in build survive-calls
    say "Sequences of calls on the GPU stand-in"
    tests/gpu/with-stand-in.sh 32 $programs/survive-calls 0 300
    find_mlx || die "MLX could not be installed"
    scripts/plugins.sh mlx
    say "Sequences of calls on MLX"
    TENON_MLX_PLUGIN=$mlx_plugin TENON_TEST_BACKEND=mlx $programs/survive-calls 0 7000
}

scripts/setup.sh build python test
run_parts "threads backends address thread miri fuzz" "$@"
