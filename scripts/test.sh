#!/usr/bin/env bash
# Runs the tests, after installing what they need. Arguments pick parts, or the groups "quick",
# "rest" and "all".

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=scripts/ggml.sh
source scripts/ggml.sh
# shellcheck source=scripts/mlx.sh
source scripts/mlx.sh

export TENON_TEST_PYTHON=$venv/bin/python

# The last two run themselves again on each tier that this CPU has.
part_rust() {
    scripts/setup.sh build python
    say "Rust tests"
    # In a folder of its own, so that it never waits for clippy.
    local debug=(env CARGO_PROFILE_DEV_DEBUG=0 CARGO_TARGET_DIR=target/quick cargo)
    "${debug[@]}" run -q -p tenon-generator -- --check
    "${debug[@]}" test --lib --workspace --exclude tenon-generator
    cargo test --release --test api --test cases
}

# configure_tests [CMAKE OPTION...]
configure_tests() {
    scripts/setup.sh build python test
    local model=${TENON_TEST_MODEL:-}
    if [[ -z $model ]] && ! model=$(scripts/fetch-model.sh); then
        skip "the tests on a real model" "it could not be downloaded, and TENON_TEST_MODEL is unset"
    fi
    cmake -S . -B build -DTENON_TESTS=ON -DTENON_TEST_PYTHON="$TENON_TEST_PYTHON" \
        -DTENON_TEST_MODEL="$model" -DTENON_TEST_LLAMA_TOOLS="$llama_tools/bin" "$@"
}

run_ctest() { ctest --test-dir build --parallel "$jobs" --output-on-failure --no-tests=error "$@"; }

# Programs in other languages, against the built library.
part_hosts() {
    prepare_ggml_tests
    configure_tests "${ggml_options[@]}"
    bindings/lisp/scripts/install.sh sbcl
    say "C, C++, Lisp, Python, ggml and tenon-generate tests"
    cmake --build build --parallel "$jobs" --target quick-tests
    run_ctest --label-exclude long --exclude-regex ^mlx/
}

# The rest of CTest's tests, which take long or need more installed.
part_long() {
    scripts/setup.sh deb memcheck
    prepare_llama_tests
    configure_tests "${ggml_options[@]}"
    bindings/lisp/scripts/install.sh sbcl ecl
    say "Tests of robustness, installing, ECL and llama.cpp"
    cmake --build build --parallel "$jobs"
    run_ctest --label-regex long --exclude-regex ^mlx/
}

# The GPU backend's host code, on the test doubles and with the vendors' real compilers.
part_doubles() {
    if [[ $(uname -sm) != "Linux x86_64" ]]; then
        skip "the tests on the GPU doubles" "they are written for x86-64 Linux"
        return
    fi
    scripts/setup.sh build python gpu
    # A test that can't run here fails, so each is left out by name, and the harness counts it so.
    local sign left_out=()
    [[ -f $gpu_compilers/complete ]] || left_out+=(--skip real_compilers)
    for sign in /dev/kfd /dev/nvidiactl /opt/rocm /usr/local/cuda /opt/cuda; do
        [[ -e $sign ]] || continue
        skip "the tests of a machine without a GPU's libraries" "this one has $sign"
        left_out+=(--skip unusable:: --skip loading::)
        break
    done
    say "The GPU backend on its doubles"
    cargo test --release --test gpu -- "${left_out[@]}"
}

# mlx_cases PLUGIN [VARIABLE=VALUE...]. MLX computes on one thread, so there is a shard for each core.
mlx_cases() {
    seq 0 $((jobs - 1)) | xargs -P "$jobs" -I {} env TENON_MLX_PLUGIN="$1" "${@:2}" \
        TENON_TEST_BACKEND=mlx TENON_TEST_SHARD="{}/$jobs" cargo test -q --release --test cases
}

part_mlx() {
    if ! find_mlx; then
        skip "the tests on MLX" "it could not be installed"
        return
    fi
    configure_with_mlx build
    configure_tests
    bindings/lisp/scripts/install.sh sbcl
    say "C++, Lisp and tenon-generate tests on MLX"
    cmake --build build --parallel "$jobs" --target mlx-tests
    run_ctest --tests-regex ^mlx/
    if [[ $(uname -sm) == "Linux x86_64" ]]; then
        say "docs/ops.md against the backends' capabilities"
        tests/docs/ops-table.sh --check
        say "What the op layer composes from jobs, on MLX and the GPU stand-in"
        local module
        for module in axes exact indices seeds; do
            [[ -f tests/api/$module.rs ]] || die "there are no tests in $module"
            TENON_MLX_PLUGIN=$mlx_plugin tests/gpu/with-stand-in.sh 32 \
                cargo test -q --release --test api -- $module::
        done
        say "Random programs as graphs, on MLX, the GPU stand-in and auto beside it"
        [[ -f tests/api/graphs/random.rs ]] || die "there are no tests in graphs::random"
        TENON_MLX_PLUGIN=$mlx_plugin tests/gpu/with-stand-in.sh 32 \
            cargo test -q --release --test api -- graphs::random::
    else
        skip "the checks of all backends together" "the GPU stand-in is written for x86-64 Linux"
    fi
    say "The table of cases on MLX"
    mlx_cases "$mlx_plugin"
    say "The table of cases on a test double of Metal"
    mlx_cases "$PWD/build/tests/mlx/libmlx-metal-double.so" TENON_TEST_SHORT=1
}

# The HIP backend on the fiber stand-in. The part "doubles" has the backend's other tests.
part_gpu() {
    if [[ $(uname -sm) != "Linux x86_64" ]]; then
        skip "the tests on the GPU stand-in" "it is written for x86-64 Linux"
        return
    fi
    tests/gpu/pack.sh
    local wave kit=build/gpu-tests
    for wave in 64 32; do
        say "The HIP backend on the stand-in, with waves of $wave"
        tests/gpu/with-stand-in.sh $wave build/gpu-doubles/catches
        tests/gpu/with-stand-in.sh $wave $kit/run.py --backend hip --shards "$jobs" \
            --logs build/gpu-logs/$wave cases lisp model
    done
    say "The ggml plugin on the stand-in"
    tests/gpu/with-stand-in.sh 32 $kit/run.py --backend hip --logs build/gpu-logs/32 ggml
    say "The table of cases on auto, beside the stand-in"
    TENON_TEST_BACKEND=auto TENON_TEST_SHORT=1 tests/gpu/with-stand-in.sh 32 $kit/cases
}

# emulate CPU TIER CARGO [FILTER...]: the cases must pass on that CPU, where the library must pick that tier.
emulate() {
    say "The table of cases on an emulated ${1%,*}, expecting the tier $2"
    env -u TENON_CPU QEMU_CPU="$1" TENON_TEST_TIER="$2" "$3" test --release --test cases -- "${@:4}"
}

part_emulated() {
    if ! can_cross; then
        skip "the tests under qemu" "they are set up only on x86-64 Linux with apt"
        return
    fi
    scripts/setup.sh build python cross
    if has_arm_rust; then
        emulate cortex-a53 neon scripts/cargo-aarch64.sh
        # These tiers differ only in their quantized products.
        emulate cortex-a76 neon-dotprod scripts/cargo-aarch64.sh linear weights quantized
        emulate max neon-i8mm scripts/cargo-aarch64.sh linear weights quantized
    else
        skip "the tests on emulated Arm CPUs" "there is no Rust for Arm"
    fi
    local -x CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER=qemu-x86_64
    # Without check=off, every new thread warns about system features that qemu leaves out.
    emulate Nehalem,check=off scalar cargo
    emulate Haswell,check=off avx2 cargo
    # These run Nehalem's code, so it is the choice of tier that they test. On the second, CPUID
    # still lists AVX2, but no OS can save its registers.
    emulate SandyBridge,check=off scalar cargo known_
    emulate Haswell,-xsave,check=off scalar cargo known_
}

quick=(rust hosts)
rest=(doubles emulated long gpu mlx)
case $* in
quick)
    # Two installers can't run at once.
    scripts/setup.sh build python test
    bindings/lisp/scripts/install.sh sbcl
    side_by_side build/test.log "scripts/test.sh rust" "scripts/test.sh hosts"
    ;;
rest)
    scripts/setup.sh build python test deb memcheck gpu llama
    bindings/lisp/scripts/install.sh sbcl ecl
    if can_cross; then scripts/setup.sh cross; fi
    # Each half has stretches that use one core, and only the second uses CMake's build folder.
    side_by_side build/test.log "scripts/test.sh ${rest[*]:0:2}" "scripts/test.sh ${rest[*]:2}"
    ;;
all)
    scripts/test.sh quick
    scripts/test.sh rest
    ;;
*) run_parts "${quick[*]} ${rest[*]}" "$@" ;;
esac
