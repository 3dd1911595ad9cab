"""Times Tenon's graphs beside torch.compile and JAX, on all allowed cores. It prints Markdown.

On the CPU, use run.sh, which installs the peers. On a GPU, torch.compile uses CUDA graphs:

    PYTHONPATH=bindings/python python3 benches/graphs/rows.py --backend cuda --quick
"""

import argparse
import collections
import contextlib
import importlib
import itertools
import os
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from contenders import Contender, by_hand, with_jax, with_tenon, with_torch
from workloads import Work, all_work, black_scholes

ROUNDS = 5
TURN_SECONDS = 0.015
# Each library's idle threads spin for a while, on the cores that the next needs.
SETTLE_SECONDS = 0.02
DTYPES = {"f32": torch.float32, "f64": torch.float64}
# On the largest |ours - theirs| / (|theirs| + rms(theirs)).
TOLERANCES = {"f32": 2e-5, "f64": 1e-12}


def contenders(work: Work, options: argparse.Namespace) -> list[Contender]:
    """Tenon comes first, if it is there."""
    torch.manual_seed(0)
    dtype = DTYPES[work.dtype]
    inputs = [torch.empty(shape, dtype=dtype).uniform_(*ends) for shape, *ends in work.inputs]
    entrants = [] if options.compile_only else [with_tenon(work, inputs, options.backend)]
    entrants.append(with_torch(work, inputs, options.backend))
    if options.backend == "cpu":
        entrants.append(with_jax(work, inputs))
    else:
        entrants.append(with_torch(work, inputs, options.backend, is_captured=True))
    if options.by_hand and work.function is black_scholes:
        entrants.append(by_hand(work, inputs, options.by_hand))
    return entrants


def compare(work: Work, ours: Contender, peer: Contender) -> None:
    # After an update in place, ours go on to the inputs that it has left alone.
    for got, want in zip(ours.results[: len(peer.results)], peer.results, strict=True):
        scale = want.abs().add_(want.norm() / want.numel() ** 0.5)
        distance = float((got - want).abs_().div_(scale).max())
        if not distance <= TOLERANCES[work.dtype]:
            sys.exit(f"{work.name} {work.dtype}: we differ from {peer.name} by {distance:.1e}")


def turn(contender: Contender, repeats: int, settles: bool) -> float:
    run = contender.run
    if settles:
        time.sleep(SETTLE_SECONDS)
    if repeats > 1:
        run()
    contender.wait()
    start = time.perf_counter()
    for _ in range(repeats):
        run()
    contender.wait()
    return (time.perf_counter() - start) / repeats


@contextlib.contextmanager
def pinned_threads() -> Iterator[None]:
    """Left to itself, Linux may wake a pool's workers on the core of their caller."""
    cores, caller = sorted(os.sched_getaffinity(0)), os.getpid()
    pools = collections.defaultdict(list)
    for task in Path("/proc/self/task").iterdir():
        pools[(task / "comm").read_text().rstrip("0123456789\n")].append(int(task.name))
    for pool in pools.values():
        # OpenMP's workers have their caller's name. It takes part in their work, as in Tenon's.
        order = cores[1:] if caller in pool else cores[1:] + cores[:1]
        for thread, core in zip(sorted(pool), itertools.cycle(order)):
            os.sched_setaffinity(thread, [cores[0] if thread == caller else core])
    yield
    os.sched_setaffinity(caller, cores)


def medians(entrants: list[Contender], settles: bool) -> list[float]:
    def repeats(contender: Contender) -> int:
        count = 1
        # The first few calls also record CUDA graphs and fill allocators' caches.
        for _ in range(4):
            seconds = turn(contender, count, False)
            count = min(10 * count, max(1, round(TURN_SECONDS / seconds)))
        return count

    counts = [repeats(it) for it in entrants]
    rounds = [
        [turn(it, count, settles) for it, count in zip(entrants, counts, strict=True)]
        for _ in range(ROUNDS)
    ]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def shown(seconds: float) -> str:
    value, unit = (seconds * 1e3, "ms") if seconds >= 0.9995e-3 else (seconds * 1e6, "µs")
    return f"{value:.3g} {unit}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--only", action="append", help="the rows that contain this")
    parser.add_argument("--quick", action="store_true", help="a row or two of each kind")
    parser.add_argument("--by-hand", help="the library that by_hand.cpp compiles to")
    parser.add_argument("--compile-only", action="store_true", help="fills the peers' caches")
    options = parser.parse_args()
    is_cpu, threads = options.backend == "cpu", len(os.sched_getaffinity(0))
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    if is_cpu and not importlib.import_module("torch._inductor.cpu_vec_isa").pick_vec_isa():
        sys.exit("torch.compile can't build vector code here, so it would be no fair peer")

    peers = ["torch.compile", "JAX" if is_cpu else "The same, captured"]
    print(f"| Work | Dtype | Tenon | {' | '.join(peers)} | Ratio |")
    print("|---|---|" + "---:|" * (len(peers) + 2))
    ratios, notes = [], []
    for work in all_work():
        is_named = any(it in f"{work.name} {work.dtype}" for it in options.only or [""])
        if not is_named or options.quick and not work.is_quick:
            continue
        entrants = contenders(work, options)
        if options.compile_only:
            continue
        for peer in entrants[1:]:
            compare(work, entrants[0], peer)
        has_pools = is_cpu and threads > 1
        with pinned_threads() if has_pools else contextlib.nullcontext():
            times = medians(entrants, settles=has_pools)
        ratio = min(times[1 : len(peers) + 1]) / times[0]
        cells = " | ".join(map(shown, times[: len(peers) + 1]))
        print(f"| {work.name} | {work.dtype} | {cells} | {ratio:.2f} |", flush=True)
        if work.function is not black_scholes:
            ratios.append(ratio)
        for seconds in times[len(peers) + 1 :]:
            notes.append(
                f"Black-Scholes by hand in C++, {work.dtype}: {shown(seconds)}, "
                f"a ratio of {seconds / times[0]:.2f}."
            )
    if ratios:
        mean = statistics.geometric_mean(ratios)
        notes.append(f"Without Black-Scholes: geometric mean {mean:.2f}, lowest {min(ratios):.2f}.")
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
