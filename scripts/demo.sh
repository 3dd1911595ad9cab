#!/usr/bin/env bash
# Runs the built examples, then a language model: the one in $MODEL, or a downloaded one.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

show() {
    say "$(printf '%q ' "$@")"
    "$@"
}

if [[ $(uname -sm) == "Darwin arm64" ]] && ! scripts/plugins.sh mlx; then
    say "MLX is left out, because its plugin could not be built."
fi

show build/bin/tenon-info
show build/bin/hello

if bindings/lisp/scripts/install.sh sbcl; then
    show bindings/lisp/scripts/lisp.sh sbcl bindings/lisp/scripts/demo.lisp
else
    say "The Lisp part is left out, because SBCL or its libraries could not be installed."
fi

model=$(expand_home "${MODEL:-}")
if [[ -z $model ]] && ! model=$(scripts/fetch-model.sh); then
    say "No text was generated, because the model could not be downloaded."
    echo "To use a folder with config.json, tokenizer.json and model.safetensors, run:" >&2
    echo "    make demo MODEL=/path/to/SmolLM2-135M-Instruct" >&2
    exit 0
fi
prompt="A compiler turns source code into"
say "build/bin/tenon-generate --model $(printf %q "$model") --prompt '$prompt' --tokens 64 --dtype q8_0"
build/bin/tenon-generate --model "$model" --prompt "$prompt" --tokens 64 --dtype q8_0
