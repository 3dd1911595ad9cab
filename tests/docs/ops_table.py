"""Writes the table in docs/ops.md from what the backends say that they can do. With --check, fails
if that would change it. ops-table.sh gives it the test doubles that stand for the GPUs."""

import difflib
import json
import os
import re
import subprocess
import sys
from dataclasses import asdict

from pages import ROOT

sys.path.insert(0, str(ROOT / "bindings/python"))
import tenon

PAGE = ROOT / "docs/ops.md"
# Each column's backend, and the variable that names its MLX plugin.
COLUMNS = {
    "`cpu`": ("cpu", "TENON_MLX_PLUGIN"),
    "`cuda`, `hip`": ("hip", "TENON_MLX_PLUGIN"),
    "`mlx` on a CPU": ("mlx", "TENON_MLX_PLUGIN"),
    "`mlx` on Metal": ("mlx", "TENON_TEST_METAL_DOUBLE"),
    "`auto`": ("auto", "TENON_MLX_PLUGIN"),
}
OPS, DTYPES = tenon.op_names(), tenon.dtype_names()


def column(backend, plugin):
    """From a process of its own, since one process has one MLX plugin."""
    command = [sys.executable, "-B", __file__, "--list", backend]
    settings = os.environ | {"TENON_MLX_PLUGIN": os.environ[plugin]}
    return json.loads(subprocess.check_output(command, env=settings))


def in_words(dtypes):
    """The dtypes as the smallest group that holds them, less those of it that they lack."""
    dense = [name for name in DTYPES if "_" not in name]
    groups = {
        "floats": [name for name in dense if "f" in name],
        "numbers": [name for name in dense if name != "bool"],
        "dense": dense,
        "all": DTYPES,
    }
    word, group = next(item for item in groups.items() if dtypes <= set(item[1]))
    lacking = [name for name in group if name not in dtypes]
    if len(lacking) >= len(dtypes):
        return ", ".join(name for name in group if name in dtypes) or "none"
    return f"{word} but {', '.join(lacking)}" if lacking else word


def cell(listed, op):
    mine = [it for it in listed if it["op"] == op]
    fast = {dtype for it in mine if it["feature"] for dtype in it["dtypes"]}
    words = in_words({dtype for it in mine for dtype in it["dtypes"]})
    words += "; composed" if any(it["composed"] for it in mine) else ""
    return f"{words}; matrix instructions for {in_words(fast)}" if fast else words


def limit(listed):
    limits = {it["max_elements"] for it in listed}
    if len(limits) > 1:
        return "by dtype"
    return "no limit" if limits == {2**63 - 1} else f"{limits.pop():,}"


def table():
    columns, rows = [column(*source) for source in COLUMNS.values()], {}
    for op in OPS:
        rows.setdefault(tuple(cell(listed, op) for listed in columns), []).append(f"`{op}`")
    lines = [["Ops", *COLUMNS], ["---"] * (1 + len(COLUMNS))]
    lines += [[" ".join(ops), *cells] for cells, ops in rows.items()]
    lines += [["Most elements in a tensor", *map(limit, columns)]]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def main(option="", backend=""):
    if option == "--list":
        print(json.dumps([asdict(it) for it in tenon.Backend(backend).capabilities()]))
        return
    old = PAGE.read_text()
    head, tail = re.split(r"(?s)(?<=<!-- table -->\n).*(?=<!-- end -->)", old)
    new = f"{head}\n{table()}\n{tail}"
    if option != "--check":
        PAGE.write_text(new)
    elif new != old:
        changes = "".join(difflib.unified_diff(old.splitlines(True), new.splitlines(True), n=0))
        sys.exit(f"{changes}docs/ops.md is out of date; run `make ops-table`")


if __name__ == "__main__":
    main(*sys.argv[1:])
