"""What the tests of tenon-generate share. ctest sets the variables that are read here."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

import numpy as np

Json = dict[str, Any]


def run(program: str, *args: Any, stdin: str = "") -> subprocess.CompletedProcess[bytes]:
    """Runs the program whose path is in the variable TENON_TEST_<program>."""
    command = [os.environ[f"TENON_TEST_{program}"]]
    command += [arg if isinstance(arg, bytes) else str(arg) for arg in args]
    return subprocess.run(
        command, input=stdin.encode(), capture_output=True, timeout=300, check=False
    )


def smollm2() -> Path:
    """The real model's folder. Without one the test is skipped, but never in CI."""
    folder = Path(os.environ.get("TENON_TEST_MODEL", ""))
    if (folder / "model.safetensors").is_file():
        return folder
    reason = "TENON_TEST_MODEL names no copy of SmolLM2-135M-Instruct; `make test` fetches one"
    if os.environ.get("CI"):
        raise AssertionError(reason)
    raise unittest.SkipTest(reason)


def write_json(path: Path, value: Any) -> Path:
    path.write_text(json.dumps(value), encoding="utf-8")
    return path


class Case(unittest.TestCase):
    def scratch(self) -> Path:
        folder = tempfile.TemporaryDirectory(prefix="tenon é ")
        self.addCleanup(folder.cleanup)
        return Path(folder.name)

    def output(self, result: subprocess.CompletedProcess[bytes]) -> str:
        self.assertEqual(result.returncode, 0, result.stderr.decode(errors="replace"))
        return result.stdout.decode()

    def assert_refused(
        self, result: subprocess.CompletedProcess[bytes], *words: str, status: int = 1
    ) -> None:
        message = result.stderr.decode(errors="replace")
        self.assertEqual((result.returncode, result.stdout), (status, b""), message)
        for word in words:
            self.assertIn(word, message)

    def logits(
        self, folder: Path, prompt: str, steps: int, dtype: str = "f32"
    ) -> tuple[list[int], np.ndarray]:
        """The prompt's ids, and a row of logits for each greedy step."""
        ids, *rows = self.output(run("LOGITS", folder, dtype, prompt, steps)).splitlines()
        return [int(token) for token in ids.split()], np.array([row.split() for row in rows], float)


def generate(folder: Path, prompt: str | bytes, *flags: Any) -> subprocess.CompletedProcess[bytes]:
    return run("GENERATE", "--model", folder, "--prompt", prompt, *flags)
