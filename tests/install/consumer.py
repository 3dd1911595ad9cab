"""What the tests of the installed tree share. ctest sets the variables that are read here."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["TENON_TEST_BUILD"])
LIBDIR = os.environ["TENON_TEST_LIBDIR"]
VERSION = os.environ["TENON_TEST_VERSION"]

HELLO = ROOT / "examples/hello.c"
PRODUCT = "f32 [2, 2] on cpu\n[[14, 32],\n [32, 77]]\n"
CPP_PROGRAM = """
#include <tenon.hpp>
#include <iostream>

int main() {
    const tenon::Tensor x = tenon::tensor({{1.f, 2.f, 3.f}, {4.f, 5.f, 6.f}});
    std::cout << matmul(x, x.transpose()) << '\\n';
}
"""

# Each could lead a program to some other libtenon.
HINTS = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "TENON_LIBRARY", "TENON_MLX_PLUGIN", "DESTDIR")


def run(*command: Any, cwd: Path | None = None, **settings: Any) -> str:
    """The standard output of a command that must succeed. Keywords set variables."""
    environment = {name: value for name, value in os.environ.items() if name not in HINTS}
    environment |= {name: str(value) for name, value in settings.items()}
    result = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=environment,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    assert result.returncode == 0, f"{command} failed:\n{result.stdout}{result.stderr}"
    return result.stdout


def sample(text: str) -> str:
    """The one code block of docs/install.md that has this text."""
    page = (ROOT / "docs/install.md").read_text()
    (block,) = (it for it in re.findall(r"```\w+\n(.*?)```", page, re.S) if text in it)
    return str(block)


def build_project(folder: Path, lists: str, *options: str, **settings: Any) -> Path:
    """Builds a CMake project that may use main.cpp and hello.c, and returns its build folder."""
    (folder / "CMakeLists.txt").write_text(lists)
    (folder / "main.cpp").write_text(CPP_PROGRAM)
    (folder / "hello.c").write_text(HELLO.read_text())
    run("cmake", "-S", folder, "-B", folder / "build", *options, **settings)
    run("cmake", "--build", folder / "build", **settings)
    return folder / "build"


class Case(unittest.TestCase):
    @classmethod
    def scratch(cls) -> Path:
        return Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="tenon-"))).resolve()


class Installed(Case):
    """Installs once, and then moves the tree to a path with a space."""

    prefix: Path
    lib: Path

    @classmethod
    def setUpClass(cls) -> None:
        folder = cls.scratch()
        run("cmake", "--install", BUILD, "--prefix", folder / "first", "--strip")
        cls.prefix = (folder / "first").rename(folder / "moved tree")
        cls.lib = cls.prefix / LIBDIR

    def compile(self, source: Path, *flags: Any) -> Path:
        program = self.scratch() / "program"
        run("cc", source, "-I", self.prefix / "include", *flags, "-o", program)
        return program
