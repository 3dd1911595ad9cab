"""Finds the code samples in a page of the manual. docs/building.md says how they are marked."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LANGUAGES = ["c", "cpp", "lisp", "python", "sh", "cmake"]
FENCE = re.compile(r"^ *(```+|~~~+)(.*)\n((?:.*\n)*?) *\1 *$", re.M)
MARK = re.compile(r"<!-- (file|tested by|not run): (\S.*) -->\n\Z")


class Fault(Exception):
    """Something wrong with a page. The text starts with the place."""


@dataclass
class Sample:
    page: Path
    # Of the code's first line.
    line: int
    language: str
    code: str
    # From the comment before the fence.
    marks: dict[str, str]
    # The text block right after it.
    output: str | None = None

    def __str__(self):
        return f"{self.page}:{self.line}"


def manual():
    return [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def prose_of(page):
    """The page with each fenced block turned into as many empty lines."""
    return FENCE.sub(lambda fence: "\n" * fence[0].count("\n"), page.read_text())


def samples_of(page):
    prose = prose_of(page)
    if stray := re.search(r"(?<=\n\n)( {4,}|\t)\S|^[ >]*(```|~~~)|<pre", prose, re.M):
        line = prose.count("\n", 0, stray.start()) + 1
        raise Fault(f"{page}:{line}: a block needs a closed fence that names its language")

    text, samples, end, last = page.read_text(), [], 0, None
    for fence in FENCE.finditer(text):
        language, code = fence[2].strip(), textwrap.dedent(fence[3])
        before, end = text[end : fence.start()], fence.end()
        if language == "text":
            if last and not before.strip():
                last.output = code
            last = None
            continue
        mark = MARK.search(before)
        line = text.count("\n", 0, fence.start()) + 2
        last = Sample(page, line, language, code, {mark[1]: mark[2]} if mark else {})
        if language not in LANGUAGES:
            raise Fault(f"{last}: can't run {language!r}; use text, or one of {LANGUAGES}")
        if "not run" in last.marks and language != "sh":
            raise Fault(f"{last}: only a shell sample may go without being run")
        if language == "cmake" and not last.marks:
            raise Fault(f"{last}: a CMake sample needs a file's name, or a test that runs it")
        samples.append(last)
    return samples
