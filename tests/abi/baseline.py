"""Compares the C interface, C++'s enums and the Lisp exports with baseline.txt, a fact a line.

baseline.py check     fails if a fact has changed or gone
baseline.py add       does the same, and then records the new facts
"""

import re
import sys
from pathlib import Path

from c_interface import Facts, c_facts, output

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BASELINE = HERE / "baseline.txt"
HEADING = "# What Tenon 1 has promised. `make abi` adds to it, and nothing may be taken out.\n"
VERSION = "constant TENON_ABI_VERSION"


def parse(lines: list[str]) -> Facts:
    pairs = (line.split(" = ", 1) for line in lines if not line.startswith("#"))
    return {key: value for key, value in pairs}


def recorded() -> Facts:
    return parse(BASELINE.read_text().splitlines())


def cpp_facts() -> Facts:
    """1.0/program.cpp uses the functions and classes."""
    code = "".join(path.read_text() for path in ROOT.glob("bindings/cpp/include/tenon/**/*.hpp"))
    return {
        f"c++ {enum}::{name}": value
        for enum, body in re.findall(r"^enum class (\w+).*?\{(.*?)^\}", code, re.S | re.M)
        for name, value in re.findall(r"(\w+) = (TENON_\w+)", body)
    }


def lisp_facts() -> Facts:
    listing = output(ROOT / "bindings/lisp/scripts/lisp.sh", "sbcl", HERE / "exports.lisp")
    return parse(re.findall(r"^fact (.*)", listing, re.M))


def parameters(lambda_list: str) -> list[str]:
    """A macro's inner list is one parameter."""
    found, depth = [""], 0
    for letter in lambda_list[1:-1]:
        depth += (letter == "(") - (letter == ")")
        if letter == " " and depth == 0:
            found.append("")
        else:
            found[-1] += letter
    return [it for it in found if it]


def takes_every_call(old: str, new: str) -> bool:
    """Whether a lambda list has gained only keys, or last parameters that can be left out."""
    before, after = parameters(old), parameters(new)
    if "&key" in before:
        keys_from = before.index("&key") + 1
        if not set(before[keys_from:]) <= set(after[keys_from:]):
            return False
        before, after = before[:keys_from], after[:keys_from]
    added = after[len(before) :]
    if len(after) < len(before) or (added and ("&rest" in before or "&body" in before)):
        return False
    if added and not added[0].startswith("&") and "&optional" not in before:
        return False
    return all(
        takes_every_call(one, other) if one[0] == other[0] == "(" else one == other
        for one, other in zip(before, after, strict=False)
    )


def keeps(key: str, old: str, new: str, is_generic: bool) -> bool:
    if old.startswith("at least ") and new.startswith("at least "):
        return int(new.split()[-1]) >= int(old.split()[-1])
    if key.startswith("parameters "):
        # Two of one type could trade places unseen. A new name for one breaks nothing.
        before, after = re.findall(r"\w+", old), re.findall(r"\w+", new)
        return all(after.index(it) == i for i, it in enumerate(before) if it in after)
    if key.startswith("lisp-") and old.startswith("("):
        # Others' methods must have the same parameters and take each key.
        return old == new if is_generic else takes_every_call(old, new)
    return old == new


def breaks(baseline: Facts, now: Facts) -> list[str]:
    found = [
        f"{key} is {value} bytes, and must be 0: add a field named reserved"
        for key, value in now.items()
        if key.startswith("padding ") and value != "0"
    ]
    for key, old in baseline.items():
        if key not in now:
            found.append(f"{key} is gone")
        elif not keeps(key, old, now[key], f"lisp-generic {key.split()[1]}" in baseline):
            found.append(f"{key} was `{old}`, and is now `{now[key]}`")
    return found


def main() -> None:
    if sys.argv[1:] not in (["check"], ["add"]):
        sys.exit(__doc__)
    header = c_facts((ROOT / "include/tenon.h").read_text())
    baseline, now = recorded(), header | cpp_facts() | lisp_facts()
    if found := breaks(baseline, now):
        sys.exit("\n".join(["These would break programs that work today:", *found]))
    new = sorted(key for key in now if baseline.get(key) != now[key])
    if sys.argv[1] == "check":
        print(f"{len(baseline)} facts hold. `make abi` would record {len(new)} more.")
        return
    BASELINE.write_text(HEADING + "".join(f"{key} = {now[key]}\n" for key in sorted(now)))
    print(f"Recorded {len(new)} facts.")
    if VERSION not in new and header.keys() & new:
        print("If this is the first addition since a release, raise TENON_ABI_VERSION too.")


if __name__ == "__main__":
    main()
