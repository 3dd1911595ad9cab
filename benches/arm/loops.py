"""Has llvm-mca estimate the inner loops of an Arm build's quantized products, on a Neoverse V1.

usage: loops.py LIBRARY. It prints a row for each tier and size of loop, over all the block formats.
This finds spills and long chains of dependent instructions. It measures no hardware.
"""

import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator

# A V1 can start four of either in a cycle.
PRODUCTS = ("sdot", "smmla")
PIPES = 4
MCA = ["llvm-mca-19", "-mtriple=aarch64", "-mcpu=neoverse-v1", "-iterations=50"]


def output_of(command: list[str], given: str = "") -> str:
    return subprocess.run(command, input=given, capture_output=True, text=True, check=True).stdout


def loops_of(library: str) -> Iterator[list[str]]:
    """For each function that has such products, the shortest loop that holds them all."""
    listing = output_of(["aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", library])
    for function in listing.split("\n\n"):
        lines = re.findall(r"^ *([0-9a-f]+):\t([^/\n]*)", function, re.M)
        code = {int(address, 16): text.replace("\t", " ") for address, text in lines}
        places = [address for address, text in code.items() if text.split()[0] in PRODUCTS]
        jumps = [(re.search(r"([0-9a-f]+) <", text), address) for address, text in code.items()]
        spans = [(int(target[1], 16), end) for target, end in jumps if target and places]
        loops = [(start, end) for start, end in spans if start <= places[0] and end > places[-1]]
        if loops:
            start, end = min(loops, key=lambda loop: loop[1] - loop[0])
            # Straight through, as llvm-mca follows no jump.
            yield [text for at, text in code.items() if start <= at <= end and "<" not in text]


def main(library: str) -> None:
    rows = defaultdict(list)
    for loop in loops_of(library):
        name = "smmla" if any(line.startswith("smmla") for line in loop) else "sdot"
        count = sum(line.startswith(name) for line in loop)
        report = re.search(r"Total Cycles: +(\d+)", output_of(MCA, "\n".join(loop)))
        assert report is not None
        spills = sum(bool(re.match(r"st\w+ q.*\[sp", line)) for line in loop)
        rows[name, count].append((count / PIPES / (int(report[1]) / 50), spills))
    if not rows:
        sys.exit(f"{library} has no loop of sdot or smmla")
    print("| Instruction | In a loop | Kernels | Share of its peak rate | Most vectors spilled |")
    print("|---|---:|---:|---|---:|")
    for (name, count), kernels in sorted(rows.items()):
        shares, most = [share for share, _ in kernels], max(spills for _, spills in kernels)
        span = f"{min(shares):.0%} to {max(shares):.0%}"
        print(f"| `{name}` | {count} | {len(kernels)} | {span} | {most} |")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
