#!/usr/bin/env bash
# Measures every table of times in docs/performance.md, and writes them and the charts there.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"

tables=build/bench/tables
mkdir -p "$tables"

benches/run.sh | tee "$tables/one-thread.md"
benches/run.sh --headline --threads 2 | tee "$tables/two-threads.md"
if [[ $(uname -m) == x86_64 ]]; then
    # No f64: on Zen 4, OpenBLAS 0.3.34 crashes in dgemm when it is forced to its AVX2 kernels.
    benches/run.sh --avx2 --headline --only 'matmul f32' --only 'matmul i32' --only linear |
        tee "$tables/avx2.md"
else
    echo "This CPU has no AVX2." >"$tables/avx2.md"
fi
benches/run.sh --scaling | tee "$tables/scaling.md"
benches/run.sh --model | tee "$tables/model.md"
python3 benches/publish.py "$tables"
say "Wrote docs/performance.md and its charts"
