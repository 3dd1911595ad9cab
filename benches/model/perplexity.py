"""Compares the perplexity of Tenon and llama.cpp on the same quantized weights and text."""

import argparse
import math
import os
import statistics
import subprocess
import sys
from pathlib import Path

from tokenizers import Tokenizer
from write_gguf import gguf_for

# How much higher Tenon's perplexity may be. Both sides round activations, each in its own way.
MARGIN = 0.01


def run(options: argparse.Namespace, program: str, *arguments: object) -> list[float]:
    preload = {"LD_PRELOAD": options.library} if program.startswith("tenon") else {}
    command = [str(options.programs / program), *map(str, arguments)]
    finished = subprocess.run(command, env=os.environ | preload, capture_output=True, text=True)
    if finished.returncode != 0:
        sys.exit(f"{program} failed:\n{finished.stderr}")
    return [float(line) for line in finished.stdout.split()]


def ggufs(options: argparse.Namespace) -> dict[str, Path]:
    paths = {dtype: gguf_for(options.model, dtype, options.ggufs) for dtype in ["q8_0", "q4_0"]}
    mixture: Path = options.ggufs / f"{options.model.name}-q4_k_m.gguf"
    if not mixture.exists():
        unfinished = mixture.with_suffix(".part")
        run(options, "llama-requantize", paths["q8_0"], unfinished)
        unfinished.rename(mixture)
    return paths | {"q4_k_m": mixture}


def perplexity(surprises: list[float]) -> float:
    return math.exp(statistics.fmean(surprises))


def drift(surprises: list[float], exact: list[float]) -> float:
    """The root mean square of the difference. Unlike in perplexity, errors can't cancel."""
    return math.dist(surprises, exact) / math.sqrt(len(exact))


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run.sh --perplexity", description=__doc__)
    # From run.sh.
    for name in ["--model", "--ggufs", "--programs"]:
        parser.add_argument(name, type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--library", required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    text = Path(__file__).with_name("text.txt").read_text()
    ids = Tokenizer.from_file(str(options.model / "tokenizer.json")).encode(text).ids

    unquantized = run(options, "tenon-score", options.model, options.model, "stored", *ids)
    print(f"- Model: {options.model.name}\n- Tokens predicted: {len(unquantized)}")
    print(f"- Perplexity of the original weights: {perplexity(unquantized):.2f}\n")
    print("| Weights | In f32 | Tenon | llama.cpp | Tenon's drift | llama.cpp's drift |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    worse = []
    for name, path in ggufs(options).items():
        exact = run(options, "tenon-score", options.model, path, "f32", *ids)
        ours = run(options, "tenon-score", options.model, path, "stored", *ids)
        theirs = run(options, "llama-score", path, *ids)
        cells = [f"{perplexity(side):.2f}" for side in [exact, ours, theirs]]
        cells += [f"{drift(side, exact):.3f}" for side in [ours, theirs]]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        if not perplexity(ours) <= (1 + MARGIN) * perplexity(theirs):
            worse.append(name)
    if worse:
        sys.exit(f"Tenon's perplexity is over {MARGIN:.0%} higher in {', '.join(worse)}")


if __name__ == "__main__":
    main()
