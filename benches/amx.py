"""Times products on the CPU beside PyTorch's in bf16, for a CPU with AMX. It prints Markdown.

PYTHONPATH=bindings/python python3 benches/amx.py --threads 1 16
"""

import argparse
import statistics
import time
from collections.abc import Callable

import tenon
import torch

ROUNDS = 5
TURN_SECONDS = 0.01
# Each library's idle threads spin for a while, on the cores that the other needs.
SETTLE_SECONDS = 0.01


def turn(run: Callable[[], object], threads: int) -> float:
    if threads > 1:
        time.sleep(SETTLE_SECONDS)
        run()
    times: list[float] = []
    while sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def row(work: str, rows: int, size: int, threads: int) -> str:
    x, w = (tenon.uniform((count, size), -1, 1, "bf16", seed=count) for count in (rows, size))
    y = tenon.zeros((rows, size), "bf16")
    # Both read the same memory, and so have the same huge pages.
    their_x, their_w = torch.from_dlpack(x), torch.from_dlpack(w)
    right, their_y = their_w if work == "matmul" else their_w.t(), torch.empty_like(their_x)
    op = tenon.matmul if work == "matmul" else tenon.linear
    weights = w if work in ("matmul", "linear") else tenon.cast(w, work)
    runs: list[Callable[[], object]] = [
        lambda: op(x, weights, into=y),
        lambda: torch.mm(their_x, right, out=their_y),
    ]
    if work != "matmul":
        onednn = torch.ops.mkldnn
        packed = onednn._reorder_linear_weight(their_w, rows)
        runs.append(lambda: onednn._linear_pointwise(their_x, packed, None, "none", [], ""))
    for run in runs:
        run()
    got, want = torch.from_dlpack(y).float(), their_y.float()
    if not (got - want).norm() <= (1e-3 if weights is w else 0.4) * want.norm():
        raise RuntimeError(f"the results of {work} differ")

    rounds = [[turn(run, threads) for run in runs] for _ in range(ROUNDS)]
    rate = 2 * rows * size * size / statistics.median(times[0] for times in rounds) / 1e9
    ratios = [statistics.median(it[peer] / it[0] for it in rounds) for peer in range(1, len(runs))]
    cells = [f"{ratio:.2f}" for ratio in ratios] + [""] * (3 - len(runs))
    return f"| {work} | {rows} | {threads} | {rate:.0f} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1])
    parser.add_argument("--rows", type=int, nargs="+", default=[32, 128, 512, 2048])
    parser.add_argument("--size", type=int, default=4096, help="each side of the weights")
    parser.add_argument(
        "--work", nargs="+", default=["linear", "matmul"], help="or a block format, for linear"
    )
    options = parser.parse_args()
    info = tenon.Backend("cpu").info
    print(f"{info.device}, tier {info.architecture}, PyTorch {torch.__version__}\n")
    print("| Work | Rows | Threads | GFLOP/s | Against PyTorch | Against oneDNN, packed ahead |")
    print("|---|---:|---:|---:|---:|---:|")
    for threads in options.threads:
        torch.set_num_threads(threads)
        tenon.call("set_threads", threads)
        for work in options.work:
            for rows in options.rows:
                print(row(work, rows, options.size, threads), flush=True)


if __name__ == "__main__":
    main()
