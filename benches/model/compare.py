"""Times tenon-generate beside llama.cpp on one model, and checks that they write the same text."""

import argparse
import os
import statistics
import sys
from pathlib import Path

from racing import ATTENTIONS, NEW_TOKENS, PHASES, Run, counting_prompt, generate
from tokenizers import Tokenizer
from write_gguf import gguf_for

DTYPES = ["q4_0", "q8_0"]


def race(options: argparse.Namespace, dtype: str, gguf: Path) -> dict[str, list[Run]]:
    """Runs Tenon and each of llama.cpp's attentions in turn, in a new process each time."""
    tokenizer = Tokenizer.from_file(str(options.model / "tokenizer.json"))
    prompt, ids = counting_prompt(tokenizer)
    threads = str(options.threads)
    ours = [options.tenon, "--model", str(options.model), "--prompt", prompt]
    ours += ["--tokens", str(NEW_TOKENS), "--dtype", dtype, "--backend", "cpu"]

    runs: dict[str, list[Run]] = {name: [] for name in ["tenon", *ATTENTIONS]}
    for _ in range(1 if options.quick else 5):
        our_run = generate(ours, {"TENON_THREADS": threads, "LD_PRELOAD": options.library})
        runs["tenon"].append(our_run)
        for attention in ATTENTIONS:
            theirs = [options.llama, str(gguf), threads, attention, str(NEW_TOKENS), *map(str, ids)]
            their_run = generate(theirs, {})
            runs[attention].append(their_run)
            text = tokenizer.decode([int(token) for token in their_run.output.split()])
            if text != our_run.output:
                sys.exit(f"In {dtype}, Tenon wrote\n{our_run.output!r}\nand llama.cpp\n{text!r}")
    return runs


def print_rows(dtype: str, runs: dict[str, list[Run]]) -> None:
    for phase, count in PHASES.items():
        rates = {name: statistics.median(run.rates[phase] for run in runs[name]) for name in runs}
        best = max(ATTENTIONS, key=rates.__getitem__)
        print(
            f"| {dtype} {phase} | {count:6} | {rates['tenon']:15.1f} | llama.cpp {best} "
            f"| {rates[best]:12.1f} | {rates['tenon'] / rates[best]:5.2f} |",
            flush=True,
        )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run.sh --model", description=__doc__)
    parser.add_argument("--threads", type=int, default=2, help="for both sides (default 2)")
    parser.add_argument("--only", choices=DTYPES, help="one dtype instead of both")
    parser.add_argument("--quick", action="store_true", help="one round instead of five")
    # From run.sh.
    parser.add_argument("--model", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--ggufs", type=Path, required=True, help=argparse.SUPPRESS)
    for name in ["--tenon", "--library", "--llama"]:
        parser.add_argument(name, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.threads < 1:
        parser.error("--threads takes a positive number")
    return options


def main() -> None:
    options = parse_options()
    dtypes = [options.only] if options.only else DTYPES
    ggufs = {dtype: gguf_for(options.model, dtype, options.ggufs) for dtype in dtypes}
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-options.threads :])
    print(f"- Model: {options.model.name}\n- Threads: {options.threads}\n")
    print("| Work        | Tokens | Tenon, tokens/s | Best peer       | Its tokens/s | Ratio |")
    print("| ----------- | -----: | --------------: | --------------- | -----------: | ----: |")
    for dtype, gguf in ggufs.items():
        print_rows(dtype, race(options, dtype, gguf))


if __name__ == "__main__":
    main()
