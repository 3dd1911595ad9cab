"""Times Tenon beside PyTorch on a GPU, and prints a Markdown table. See README.md here."""

import argparse
import sys
from functools import cache
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bindings/python"))
import host_time
import single_ops
import timing
import torch
from device import Tenon

ROOT = Path(__file__).resolve().parents[2]
TINY = "tiny add, host time"
DECODING, PROMPT = "decoding a model of SmolLM2's shape", "a prompt of 2048 for a 1B model in bf16"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generate", type=Path, default=ROOT / "build/bin/tenon-generate")
    parser.add_argument("--backend", default="gpu")
    parser.add_argument("--only", action="append", help="the rows that contain this text")
    parser.add_argument("--case", action="append", help="any row, such as 'matmul f16 99x512x70'")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    wanted = options.only or ([] if options.case else [""])
    rows = [*single_ops.ROWS, TINY, DECODING, PROMPT]
    names = [name for name in rows if any(it in name for it in wanted)]
    torch.manual_seed(0)

    @cache
    def tenon_at(level: str) -> Tenon:
        return Tenon(options.backend, level)

    def measure(name: str) -> timing.Row:
        if name in (DECODING, PROMPT):
            # Only these rows need transformers.
            import models

            row = models.decoding if name == DECODING else models.prompt
            return row(options.generate, options.backend)
        tenon = tenon_at("matrix" if name.endswith(" own") else "blas")
        try:
            if name == TINY:
                return host_time.measure(tenon)
            return timing.measure(tenon, single_ops.work_of(tenon, name))
        finally:
            tenon.free_all()

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Work | Tenon, µs | PyTorch, µs | Ratio | Tenon's rate |\n|---|---|---|---|---|")
    failed = False
    for name in names + (options.case or []):
        try:
            row = measure(name)
            times = f"{row.ours * 1e6:.1f} | {row.theirs * 1e6:.1f} | {row.theirs / row.ours:.2f}"
            print(f"| {name} | {times} | {row.note} |", flush=True)
        except RuntimeError as error:
            print(f"| {name} | | | failed | {error} |", flush=True)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
