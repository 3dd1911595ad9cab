# Sourced by every script: moves to the repository's root, and names the shared places.
# shellcheck shell=bash disable=SC2034

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cache=${TENON_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tenon}
[[ $cache == /* ]] || cache=$PWD/$cache
venv=$cache/venv
arm_target=aarch64-unknown-linux-gnu
mac_target=aarch64-apple-darwin
arm_rust=$cache/rust-aarch64
llama_tools=$cache/llama-tools
gpu_compilers=$cache/gpu-compilers
jobs=$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)

# rustup puts cargo here, but only new login shells learn of it.
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
# A job server that make announces is closed to scripts, and cargo would warn about it.
unset MAKEFLAGS MFLAGS MAKELEVEL

say() { printf '\n== %s\n' "$*" >&2; }
have() { command -v "$1" >/dev/null; }

# Not every shell expands the ~ in `make demo MODEL=~/folder`.
expand_home() {
    case $1 in
    \~ | \~/*) printf %s "$HOME${1#\~}" ;;
    *) printf %s "$1" ;;
    esac
}

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

# skip WHAT WHY: a developer's machine may lack what a check needs, but CI may not.
skip() {
    [[ -z ${CI:-} ]] || die "CI must not skip $1: $2"
    say "Skipping $1: $2"
}

# Runs a shell command as root. If it can't, it says so and fails.
as_root() {
    if [[ $(id -u) == 0 ]]; then
        bash -c "$1"
    elif have sudo && { [[ -t 0 ]] || sudo -n true 2>/dev/null; }; then
        echo "That needs root, so this runs through sudo: $1" >&2
        sudo bash -c "$1"
    else
        echo "That needs root, and sudo can't be used here." >&2
        return 1
    fi
}

# Whether this machine's own Rust has the standard library of each target.
has_rust_for() {
    local target
    for target; do
        [[ -d $(rustc --print target-libdir --target "$target") ]] || return 1
    done
}

has_arm_rust() {
    has_rust_for $arm_target $mac_target ||
        [[ -f $arm_rust/complete && -d $arm_rust/lib/rustlib/$mac_target ]]
}

# The cross tools are set up from Debian's packages, for an x86-64 host.
can_cross() { [[ $(uname -sm) == "Linux x86_64" ]] && have apt-get; }

# side_by_side LOG "COMMAND" "COMMAND": runs both to their end, and fails if either does. The first
# one's output goes to LOG, and is shown last.
side_by_side() {
    local log=$1 first second status=0 job
    read -ra first <<<"$2"
    read -ra second <<<"$3"
    mkdir -p "$(dirname "$log")"
    say "Running \`$2\` meanwhile, into $log"
    "${first[@]}" &>"$log" &
    job=$!
    "${second[@]}" || status=$?
    wait $job || status=$?
    cat "$log"
    return $status
}

# run_parts "ALL" [CHOSEN...]: calls the function part_NAME for each chosen name, or for all.
run_parts() {
    local all=$1 part chosen
    shift
    read -ra chosen <<<"${*:-$all}"
    for part in "${chosen[@]}"; do
        [[ " $all " == *" $part "* ]] || die "there is no part \"$part\"; the parts are: $all"
    done
    for part in "${chosen[@]}"; do
        TIMEFORMAT="== The part $part took %0R s, and %0U + %0S s of CPU time"
        time "part_$part"
    done
}
