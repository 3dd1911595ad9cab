"""Puts the tables that run.sh printed into docs/performance.md, and draws two charts beside it.

usage: publish.py FOLDER, where FOLDER/NAME.md replaces what the page has between the comments
`<!-- NAME -->` and `<!-- end -->`.
"""

import math
import re
import sys
from dataclasses import dataclass
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
ROW_HEIGHT = 14
LABEL_WIDTH = 290
DOUBLING_WIDTH = 90
TOP = 44
# Powers of two. A ratio beyond them is drawn at the edge, with its true figure.
LOWEST, HIGHEST = -1, 3
# The rows of the README's chart.
HEADLINES = {
    "linear q4_0 128x4096x4096",
    "linear q8_0 128x4096x4096",
    "linear q4_k 128x4096x4096",
    "linear q4_0 memory 1x4096x4096",
    "attention f32 causal 8x1024x1024x64",
    "attention f16 8x1x4096x64",
    "softmax f32 1024x4096",
    "rms_norm f32 1024x4096",
    "matmul f32 2048x2048x2048",
    "matmul f32 32x32x32",
}


@dataclass
class Row:
    label: str
    ratio: float
    limit: str


def rows_of(table: str) -> list[Row]:
    lines = [line.strip("|").split("|") for line in table.splitlines() if line.startswith("|")]
    titles = [title.strip() for title in lines[0]]
    rows = []
    for line in lines[2:]:
        cells = dict(zip(titles, (cell.strip() for cell in line), strict=True))
        label, ratio = f"{cells['Work']} {cells['Shape']}", cells["Ratio"].removeprefix("~")
        if not re.fullmatch(r"[\d.]+", ratio):
            sys.exit(f"publish.py: the ratio of {label} is {ratio}, so nothing was written")
        rows.append(Row(label, float(ratio), cells["Of limit"]))
    return rows


def place(ratio: float) -> float:
    doublings = math.log2(min(max(ratio, 2.0**LOWEST), 2.0**HIGHEST))
    return LABEL_WIDTH + (doublings - LOWEST) * DOUBLING_WIDTH


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def chart(rows: list[Row]) -> str:
    width, height = place(2.0**HIGHEST) + 140, TOP + ROW_HEIGHT * len(rows) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}"'
        ' font-family="sans-serif" font-size="11">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(place(1), 16, "The best peer's time over Tenon's, on one thread"),
    ]
    for ratio in (2.0**power for power in range(LOWEST, HIGHEST + 1)):
        x, colour = place(ratio), "#444" if ratio == 1 else "#ddd"
        parts.append(f'<path d="M{x:.0f} {TOP - 4}V{height}" stroke="{colour}"/>')
        parts.append(text(x, TOP - 9, f"{ratio:g}", "middle"))
    for number, row in enumerate(sorted(rows, key=lambda row: -row.ratio)):
        y, (left, right) = TOP + number * ROW_HEIGHT, sorted([place(1), place(row.ratio)])
        colour = "#2b6cb0" if row.ratio >= 1 else "#dd6b20"
        note = f"{row.ratio:.2f}" + (f" ({row.limit})" if row.limit else "")
        parts += [
            text(LABEL_WIDTH - 6, y + 9, row.label, "end")
            + f'<path d="M{left:.1f} {y}H{right:.1f}v10H{left:.1f}z" fill="{colour}"/>'
            + text(right + 4, y + 9, note)
        ]
    return "\n".join([*parts, "</svg>\n"])


def main(folder: Path) -> None:
    def section(match: re.Match[str]) -> str:
        body = re.sub(" +", " ", (folder / f"{match[1]}.md").read_text()).strip()
        return f"<!-- {match[1]} -->\n\n{body}\n\n<!-- end -->"

    page = DOCS / "performance.md"
    rows = rows_of((folder / "one-thread.md").read_text())
    page.write_text(
        re.sub(r"<!-- ([\w-]+) -->.*?<!-- end -->", section, page.read_text(), flags=re.S)
    )
    (DOCS / "performance.svg").write_text(chart(rows))
    (DOCS / "headline.svg").write_text(chart([row for row in rows if row.label in HEADLINES]))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
