#!/usr/bin/env bash
# Builds the tests for a real GPU into build/gpu-tests/. That folder can be copied to a machine that
# has only the GPU's libraries and Python 3.10, and a C library no older than this one's.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

[[ $(uname -sm) == "Linux x86_64" ]] || die "the GPU tests are for x86-64 Linux"
scripts/setup.sh build python test
bindings/lisp/scripts/install.sh sbcl
# shellcheck source=tests/gpu/doubles.sh
source tests/gpu/doubles.sh
# shellcheck source=scripts/ggml.sh
source scripts/ggml.sh
prepare_ggml_tests

kit=$PWD/build/gpu-tests
say "Building $kit"
rm -rf "$kit"
mkdir -p "$kit/doubles" "$kit/model"
cp -R tests/gpu/kit/*.py bindings/python/tenon "$kit"
cp -a "$doubles"/{*.so,hip-alone,cuda-alone,forwarded} "$kit/doubles"

for name in cases gpu; do
    program=$(cargo test --release --no-run --test $name --message-format json-render-diagnostics |
        sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
    strip -o "$kit/$name" "$program"
done

cmake -S . -B build -DTENON_TESTS=ON -DTENON_TEST_PYTHON="$venv/bin/python" "${ggml_options[@]}" \
    >/dev/null
cmake --build build --parallel "$jobs" --target logits >/dev/null
strip -o "$kit/libtenon.so.1" target/release/libtenon.so
strip -o "$kit/logits" build/tests/generate/logits

cmake --build build --parallel "$jobs" --target ggml-graphs >/dev/null
mkdir "$kit/ggml"
for file in build/{tests/ggml/ggml-graphs,libggml-tenon.so} "$ggml_libraries"/libggml-{base,cpu}.so.1 \
    "$("${CXX:-c++}" -print-file-name=libgomp.so.1)"; do
    strip -o "$kit/ggml/${file##*/}" "$file"
done

# Seeded weights, with heads of a real model's size and fewer of them for keys than for queries.
PYTHONPATH=tests/generate "$venv/bin/python" -B -c '
import pathlib, sys, tiny_llama
sizes = {"hidden_size": 192, "intermediate_size": 256, "num_attention_heads": 3}
tiny_llama.TinyLlama(**sizes, num_key_value_heads=1).save(pathlib.Path(sys.argv[1]))' "$kit/model"

PROGRAM=$kit/lisp TENON_LIBRARY=$kit/libtenon.so.1 \
    bindings/lisp/scripts/lisp.sh sbcl tests/gpu/save.lisp >/dev/null
du -sh "$kit"
