"""Runs commands side by side, each with a log and all with one time limit."""

import os
import signal
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Job:
    command: list[str]
    settings: dict[str, str] = field(default_factory=dict)


@dataclass
class Outcome:
    log: Path
    # None if it was stopped at the limit.
    status: int | None = None
    seconds: float = 0

    def lines(self) -> list[str]:
        return self.log.read_text(errors="replace").splitlines()


def run(parts: dict[str, list[Job]], logs: Path, limit: float) -> dict[str, list[Outcome]]:
    start = time.monotonic()
    outcomes: dict[str, list[Outcome]] = {name: [] for name in parts}
    running: list[tuple[subprocess.Popen[bytes], Outcome]] = []
    try:
        for name, jobs in parts.items():
            for number, job in enumerate(jobs):
                outcome = Outcome(logs / f"{name}-{number}.log")
                outcomes[name].append(outcome)
                with outcome.log.open("wb") as log:
                    process = subprocess.Popen(
                        job.command,
                        env=os.environ | job.settings,
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                        start_new_session=True,
                    )
                running.append((process, outcome))
        while running and time.monotonic() - start < limit:
            time.sleep(0.05)
            for process, outcome in running:
                outcome.status, outcome.seconds = process.poll(), time.monotonic() - start
            running = [entry for entry in running if entry[1].status is None]
    finally:
        for process, _ in running:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    return outcomes
