#!/usr/bin/env bash
# Times the Lisp binding beside C and C++. docs/lisp.md has the method.
#
#   benches/lisp/run.sh [calls] [model]     the default is both

TENON_LIBRARY=$(realpath -m "${TENON_LIBRARY:-$(dirname "$0")/../../target/release/libtenon.so}")
export TENON_LIBRARY

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

[[ $(uname -s) == Linux ]] || die "the benchmarks run on Linux only"
[[ -f $TENON_LIBRARY ]] || die "there is no $TENON_LIBRARY; run \`make build\`, or set TENON_LIBRARY"

part_calls() {
    mkdir -p build/bench
    "${CC:-cc}" -O2 -Wall -Wextra -shared -fPIC -Iinclude -o build/bench/from_c.so \
        benches/lisp/from_c.c "$TENON_LIBRARY"
    bindings/lisp/scripts/lisp.sh sbcl benches/lisp/calls.lisp
}

part_model() {
    [[ -x build/bin/tenon-generate ]] || die "there is no build/bin/tenon-generate; run \`make build\`"
    MODEL=$(scripts/fetch-model.sh)
    MODEL=$MODEL bindings/lisp/scripts/lisp.sh sbcl benches/lisp/model.lisp
}

bindings/lisp/scripts/install.sh sbcl
run_parts "calls model" "$@"
