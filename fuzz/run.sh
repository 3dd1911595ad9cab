#!/usr/bin/env bash
# Fuzzes the parsers, one after another, from files that the Python packages write.
#
#   fuzz/run.sh [SECONDS [TARGET...]]     by default, 600 seconds for each target

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"

have cargo-fuzz || die "cargo-fuzz is needed: run \`cargo install cargo-fuzz\`"
scripts/setup.sh build python
seconds=${1:-600}
read -ra targets <<<"${*:2}"
[[ ${#targets[@]} -gt 0 ]] || targets=(gguf npz safetensors index npy)

written=$(mktemp -d)
trap 'rm -rf "$written"' EXIT
"$venv/bin/python" tests/python/write_files.py "$written"

for target in "${targets[@]}"; do
    case $target in
    gguf) seeds=("$written"/*.gguf "$written"/*.order) ;;
    npz) seeds=("$written"/*.npz "$written"/*.zip) ;;
    index) seeds=("$written"/snapshot/*.json) ;;
    *) seeds=("$written"/*."$target") ;;
    esac
    mkdir -p "fuzz/corpus/$target"
    cp "${seeds[@]}" "fuzz/corpus/$target"
    say "Fuzzing $target for $seconds s"
    # The parsers have no unsafe code, and without a sanitizer stable Rust will do.
    cargo fuzz run --sanitizer none --debug-assertions "$target" -- -max_total_time="$seconds" \
        -max_len=16384 -timeout=100 -malloc_limit_mb=64 -print_final_stats=1
done
