"""Times one llama.cpp with and without the plugin, and checks that both predict alike."""

import argparse
import os
import re
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from racing import ATTENTIONS, NEW_TOKENS, PHASES, Run, counting_prompt, generate
from seeded import SEEDED_VOCABULARY, seeded_gguf
from tokenizers import Tokenizer
from write_gguf import gguf_for

MODELS = {"q4_0": "SmolLM2 Q4_0", "q8_0": "SmolLM2 Q8_0", "q4_k_m": "seeded Q4_K_M"}
# For each way to run the plugin: its settings, and the device that then computes.
MODES = {
    "--device TENON_CPU": ({"LLAMA_ARG_DEVICE": "TENON_CPU"}, "TENON_CPU"),
    "no --device": ({}, "TENON_HOST"),
}
# As a share of the logits' spread. Rounding activations in two ways gives about 0.05.
MOST_DRIFT = 0.1


def reported(run: Run, name: str) -> list[float]:
    found = re.search(rf"^{name}: (.*)", run.log, re.M)
    if found is None:
        sys.exit(f"llama-generate did not report {name}:\n{run.log}")
    return [float(word) for word in found[1].split()]


def check_agreement(kind: str, device: str, ours: Run, theirs: Run) -> None:
    if not re.search(rf"{device} ran [1-9]\d* MUL_MAT", ours.log):
        sys.exit(f"{device} computed no product:\n{ours.log}")
    got, wanted = (np.array(reported(run, "logits")) for run in [ours, theirs])
    drift = (got - wanted).std() / wanted.std()
    if not drift < MOST_DRIFT:
        sys.exit(f"In {kind}, the logits after the prompt differ by {drift:.3f} of their spread")
    # Seeded weights have no sure continuation.
    if MODELS[kind].startswith("SmolLM2") and ours.output != theirs.output:
        sys.exit(f"In {kind}, the two wrote\n{ours.output.split()}\nand\n{theirs.output.split()}")


def race(options: argparse.Namespace, kind: str, gguf: Path) -> dict[str, list[Run]]:
    """The plugin has llama.cpp's default attention. Without it, each attention has a turn."""
    _, ids = counting_prompt(Tokenizer.from_file(str(options.model / "tokenizer.json")))
    if kind == "q4_k_m":
        ids = [token % SEEDED_VOCABULARY for token in ids]

    def run(attention: str, **environment: str) -> Run:
        program = [str(options.programs / "llama-generate"), str(gguf), str(options.threads)]
        return generate([*program, attention, str(NEW_TOKENS), *map(str, ids)], environment)

    loaded = {"GGML_BACKEND_PATH": options.plugin, "LD_PRELOAD": options.library, "TENON_LOG": "1"}
    runs: dict[str, list[Run]] = {name: [] for name in [*MODES, *ATTENTIONS]}
    for _ in range(options.rounds):
        for mode, (settings, _) in MODES.items():
            runs[mode].append(run("auto", **loaded, **settings))
        for attention in ATTENTIONS:
            runs[attention].append(run(attention))
            for mode, (_, device) in MODES.items():
                check_agreement(kind, device, runs[mode][-1], runs[attention][-1])
    return runs


def print_rows(kind: str, runs: dict[str, list[Run]]) -> None:
    def row(title: str, measure: Callable[[Run], float], is_cost: bool = False) -> None:
        medians = {name: statistics.median(map(measure, runs[name])) for name in runs}
        best = min(ATTENTIONS, key=lambda name: medians[name] * (1 if is_cost else -1))
        cells = [MODELS[kind], title, f"{medians[best]:.0f}", best]
        for mode in MODES:
            cells += [f"{medians[mode]:.0f}", f"{medians[mode] / medians[best]:.2f}"]
        print(f"| {' | '.join(cells)} |", flush=True)

    prompt, decode = PHASES
    row("prompt, tokens/s", lambda run: run.rates[prompt])
    row("generation, tokens/s", lambda run: run.rates[decode])
    row("peak memory, MiB", lambda run: reported(run, "peak KiB")[0] / 1024, is_cost=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/ggml/run.sh", description=__doc__)
    parser.add_argument("--threads", type=int, default=2, help="for both sides (default 2)")
    parser.add_argument("--only", choices=MODELS, help="one model instead of all")
    parser.add_argument("--rounds", type=int, default=5, help="to take medians of (default 5)")
    # From run.sh.
    for name in ["--model", "--ggufs", "--programs"]:
        parser.add_argument(name, type=Path, required=True, help=argparse.SUPPRESS)
    for name in ["--plugin", "--library"]:
        parser.add_argument(name, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds take positive numbers")
    return options


def main() -> None:
    options = parse_options()
    ggufs = {
        kind: seeded_gguf(options.ggufs, options.programs / "llama-requantize")
        if kind == "q4_k_m"
        else gguf_for(options.model, kind, options.ggufs)
        for kind in ([options.only] if options.only else MODELS)
    }
    for name in ["GGML_BACKEND_PATH", "LLAMA_ARG_DEVICE"]:
        os.environ.pop(name, None)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-options.threads :])
    cpu = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    print(f"- CPU: {cpu[1] if cpu else os.uname().machine}\n- Threads: {options.threads}\n")
    titles = "".join(f" With it, {mode} | Ratio |" for mode in MODES)
    print(f"| Model | Measure | Without the plugin | Its best attention |{titles}")
    print("| --- | --- | ---: | --- |" + " ---: | ---: |" * len(MODES))
    for kind, gguf in ggufs.items():
        print_rows(kind, race(options, kind, gguf))


if __name__ == "__main__":
    main()
