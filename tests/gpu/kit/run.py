#!/usr/bin/env python3
"""Tests Tenon on this machine's GPU, from the folder that tests/gpu/pack.sh makes."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import jobs
from parts import FOR_NVIDIA, Parts, Skipped

# The parts of one stage run at once, and have that share of the time. Processes take turns on a
# GPU, which is slow if they wait for it often, so the two full tables each have it to themselves.
STAGES = [
    (["compile"], 5),
    (["cases", "compile_forwarded"], 5),
    (["api", "lisp", "model", "levels", "ggml"], 3),
    (["auto"], 2),
    (["forwarded"], 4),
    (["memcheck", "racecheck"], 5),
]
NAMES = [name for names, _ in STAGES for name in names]
NO_TESTS = "running 0 tests"
LINES_SHOWN = 25


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", help=f"some of: {' '.join(NAMES)} (default: all)")
    add("--backend", help="such as cuda:1 (default: the first usable GPU)")
    add("--seconds", type=float, default=4 * 3600, help="the time for all the parts together")
    add("--shards", type=int, default=1, help="the processes that share a table of cases")
    add("--logs", type=Path, help="the folder for one log of each part (default: a new one)")
    chosen = parser.parse_args()
    if unknown := set(chosen.parts) - set(NAMES):
        parser.error(f"there is no part {min(unknown)}; the parts are: {' '.join(NAMES)}")
    if chosen.shards < 1:
        parser.error("--shards must be at least 1")
    return chosen


def is_routine(line: str) -> bool:
    return not line or line.startswith(("ran ", "tenon: ")) or line.endswith(" ... ok")


def report(name: str, outcomes: list[jobs.Outcome], logs: Path) -> bool:
    """Prints a part's line, gathers its logs into one, and says whether it passed."""
    # Rust's harness succeeds when its filter picks nothing.
    failed = [it for it in outcomes if it.status not in (0, None) or NO_TESTS in it.lines()]
    stopped = [it for it in outcomes if it.status is None]
    lines = [line for it in outcomes for line in [f"== status {it.status}", *it.lines()]]
    (logs / f"{name}.log").write_text("\n".join([*lines, ""]))
    # A fast path that is wrong steps aside, after which every case passes without it.
    aside = sorted({line for line in lines if "steps aside" in line})
    has_failed = failed or any("check is" in it or "failed to compile" in it for it in aside)
    # What compiling leaves undone only makes a later part slower.
    is_cut_short = stopped and not name.startswith("compile")

    counts = {
        "checks": sum(line.startswith("ran ") for line in lines),
        "compiles": sum(line.startswith("tenon: gpu: compiling") for line in lines),
        "processes stopped": len(stopped),
    }
    notes = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    verdict = "FAILED" if has_failed else "OUT OF TIME" if is_cut_short else "ok"
    print(f"{name:18} {verdict:12} {max(it.seconds for it in outcomes):4.0f} s  {notes}")
    said = [line for it in failed + stopped for line in it.lines() if not is_routine(line)]
    for line in (aside + said)[:LINES_SHOWN]:
        print(f"    {line[:200]}")
    sys.stdout.flush()
    return not has_failed and not is_cut_short


def main() -> bool:
    chosen = options()
    end = time.monotonic() + chosen.seconds
    logs = chosen.logs or Path(tempfile.mkdtemp(prefix="tenon-gpu-tests-"))
    logs.mkdir(parents=True, exist_ok=True)
    # A test that this folder runs must not write into the checkout that built it.
    os.environ.setdefault("TENON_TEST_SCRATCH", tempfile.gettempdir())
    parts = Parts(chosen.backend, chosen.shards)
    print("{name}: {device}, {architecture}.".format(**parts.gpu), f"The logs go to {logs}")

    is_nvidia = parts.gpu["name"].startswith("cuda")
    wanted = chosen.parts or [name for name in NAMES if is_nvidia or name not in FOR_NVIDIA]
    stages = [([it for it in names if it in wanted], share) for names, share in STAGES]
    stages = [stage for stage in stages if stage[0]]
    has_passed = True
    for number, (names, share) in enumerate(stages):
        work = {}
        for name in names:
            try:
                work[name] = getattr(parts, name)()
            except Skipped as why:
                print(f"{name:18} NOT RUN      {why}")
                has_passed = False
        # Time that a stage doesn't use goes to those after it.
        limit = (end - time.monotonic()) * share / sum(stage[1] for stage in stages[number:])
        with tempfile.TemporaryDirectory() as scratch:
            for name, outcomes in jobs.run(work, Path(scratch), limit).items():
                has_passed &= report(name, outcomes, logs)
    return has_passed


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
