"""The commands that make up each part of the tests."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from jobs import Job

HERE = Path(__file__).resolve().parent
PRODUCTS = ["_matmul", "_linear", "_attention"]
# The ops whose kernels share memory within a block, one of each kind.
SHARING = ["op_copy", "op_cast", "op_sum", "op_argmax", "op_cumsum", "op_argsort", "op_top_k"]
SHARING += ["op_softmax", "op_layer_norm", "op_rms_norm", "op_matmul", "op_linear", "op_attention"]
FOR_NVIDIA = ["compile_forwarded", "forwarded", "memcheck", "racecheck"]


class Skipped(Exception):
    """A part that this machine can't run, and why."""


def before_the_rest(*folders: Path) -> dict[str, str]:
    paths = [*map(str, folders), os.environ.get("LD_LIBRARY_PATH", "")]
    return {"LD_LIBRARY_PATH": ":".join(filter(None, paths))}


class Parts:
    """Each method without an underscore is a part."""

    def __init__(self, backend: str | None, shards: int) -> None:
        command = [sys.executable, str(HERE / "backends.py")]
        logged = os.environ | {"TENON_LOG": "1", "TENON_LIBRARY": str(HERE / "libtenon.so.1")}
        listing = subprocess.run(command, env=logged, capture_output=True, text=True, check=True)
        gpus = [it for it in json.loads(listing.stdout) if it["name"].startswith(("hip", "cuda"))]
        usable = [it for it in gpus if not it["reason"] and backend in (None, it["name"])]
        if not usable:
            reasons = "".join(f"\n  {it['name']}: {it['reason'] or 'usable'}" for it in gpus)
            sys.exit(f"error: {backend or 'a GPU'} is needed, and there are:{reasons}")
        self.gpu: dict[str, str] = usable[0]
        self._backend = self.gpu["name"]
        self._family = self._backend.split(":")[0]
        self._shards, self._cores = shards, len(os.sched_getaffinity(0))
        found = re.search(rf"{self.gpu['architecture']}, .*rtc \(.*?\) (/.*)", listing.stderr)
        assert found, listing.stderr
        self._compiler_folder = Path(found[1]).parent

    def _cases(self, shards: int, checks: list[str], **settings: str) -> list[Job]:
        own = {"TENON_TEST_BACKEND": self._backend, "TENON_LOG": "1"} | settings
        command = [str(HERE / "cases"), *checks]
        return [Job(command, own | {"TENON_TEST_SHARD": f"{i}/{shards}"}) for i in range(shards)]

    def _api(self, *arguments: str, **settings: str) -> Job:
        own = {"TENON_TEST_BACKEND": self._backend} | settings
        return Job([str(HERE / "gpu"), *arguments], own)

    def _compile(self, *doubles: str, **settings: str) -> list[Job]:
        """Fills the disk cache on every core, through a driver that leaves the GPU alone."""
        folders = [HERE / "doubles" / name for name in [*doubles, f"{self._family}-alone"]]
        own = before_the_rest(*folders, self._compiler_folder) | {
            "TENON_TEST_BACKEND": self._family,
            "TENON_TEST_UNJUDGED": "1",
            "TENON_STAND_IN_ARCHITECTURE": self.gpu["architecture"],
            "TENON_STAND_IN_COMPUTE_UNITS": "128",
            "TENON_GPU": "matrix",
        }
        return self._cases(self._cores, [], **(own | settings))

    def _need_nvidia(self) -> None:
        if self._family != "cuda":
            raise Skipped("it is for NVIDIA's GPUs")

    def _sanitized(self, jobs: list[Job], tool: str, *options: str) -> list[Job]:
        self._need_nvidia()
        toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
        path = f"{os.environ.get('PATH', '')}:{toolkit}/bin"
        sanitizer = shutil.which("compute-sanitizer", path=path)
        if sanitizer is None:
            raise Skipped("compute-sanitizer, from the CUDA toolkit, is missing")
        prefix = [sanitizer, "--tool", tool, "--error-exitcode", "9", "--print-limit", "10"]
        kernels = self._api("--nocapture", "every_kernel_repeats", TENON_TEST_CHILD="1")
        ours = {"TENON_GPU": "matrix", "TENON_TEST_SHORT": "1"}
        ours["TENON_GPU_POOL"] = "0" if tool == "memcheck" else "1"
        return [
            Job([*prefix, *options, *it.command], it.settings | ours) for it in [kernels, *jobs]
        ]

    def compile(self) -> list[Job]:
        portable = self._compile(TENON_GPU="portable")[0].settings | {"TENON_TEST_SHARD": "0/1"}
        return self._compile() + [Job([str(HERE / "cases"), op], portable) for op in PRODUCTS]

    def compile_forwarded(self) -> list[Job]:
        self._need_nvidia()
        return self._compile("forwarded", TENON_TEST_BACKEND="hip")

    def cases(self) -> list[Job]:
        return self._cases(self._shards, [])

    def levels(self) -> list[Job]:
        """The kernels that a faster path hides from the part `cases`."""
        return self._cases(1, PRODUCTS, TENON_GPU="matrix") + self._cases(
            1, PRODUCTS, TENON_GPU="portable"
        )

    def api(self) -> list[Job]:
        chosen = ["--include-ignored", "any_gpu::", "--skip", "on_the_stand_in"]
        return [self._api("--test-threads", "4", *chosen)]

    def auto(self) -> list[Job]:
        """The scheduler, which uses the first GPU."""
        own = self._api("--test-threads", "4", "schedule::placement", "schedule::programs")
        return [*self._cases(self._shards, [], TENON_TEST_BACKEND="auto"), own]

    def lisp(self) -> list[Job]:
        return [Job([str(HERE / "lisp"), self._family])]

    def model(self) -> list[Job]:
        runs = [(str(HERE / "model"), it) for it in ["f32", "f16", "bf16", "q8_0", "q4_0"]]
        if real := os.environ.get("TENON_TEST_MODEL"):
            runs.append((real, "f32"))
        command = [sys.executable, str(HERE / "logits.py"), str(HERE / "logits")]
        settings = before_the_rest(HERE) | {"TENON_THREADS": "1"}
        return [Job([*command, *run, self._backend], settings) for run in runs]

    def ggml(self) -> list[Job]:
        """The plugin's random graphs. The stand-in compiles and runs kernels slowly."""
        folder = HERE / "ggml"
        family, _, number = self._backend.upper().partition(":")
        seeds = "20" if "TENON_STAND_IN_CACHE" in os.environ else "200"
        command = [str(folder / "ggml-graphs"), str(folder / "libggml-tenon.so")]
        return [
            Job([*command, f"TENON_{family}{number or 0}", seeds], before_the_rest(HERE, folder))
        ]

    def forwarded(self) -> list[Job]:
        self._need_nvidia()
        own = before_the_rest(HERE / "doubles/forwarded", self._compiler_folder)
        own["TENON_TEST_BACKEND"] = self._backend.replace("cuda", "hip")
        api = self._api("--test-threads", "1", "any_gpu::calls", "any_gpu::hosts::a_fork", **own)
        return [*self._cases(self._shards, [], **own), api]

    def memcheck(self) -> list[Job]:
        jobs = self._cases(max(1, self._cores // 2), ["op_", "known_", "weights_"])
        return self._sanitized(jobs, "memcheck", "--padding", "256", "--report-api-errors", "no")

    def racecheck(self) -> list[Job]:
        return self._sanitized(self._cases(max(1, self._cores // 2), SHARING), "racecheck")
