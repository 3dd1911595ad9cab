"""Compares the example model's logits on a backend with the CPU's.

logits.py PROGRAM MODEL DTYPE BACKEND
"""

import statistics
import subprocess
import sys

PROMPT = "The quick brown fox jumps over the lazy dog. " * 3
STEPS = 6
# The most that a logit may differ, in deviations of the logits. For narrow dtypes, it is five times
# the typical error that tests/generate/test_model.py allows between one backend and exact values.
BOUNDS = {"f32": 2e-4, "f16": 1e-2, "bf16": 5e-2, "q8_0": 0.2, "q4_0": 0.2}


def logits(program: str, model: str, dtype: str, backend: str) -> list[list[float]]:
    command = [program, model, dtype, PROMPT, str(STEPS), backend]
    _, *rows = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    assert len(rows) == STEPS
    return [[float(word) for word in row.split()] for row in rows]


def main() -> None:
    program, model, dtype, backend = sys.argv[1:]
    expected, got = (logits(program, model, dtype, name) for name in ["cpu", backend])
    for step, (right, ours) in enumerate(zip(expected, got, strict=True)):
        deviation = statistics.pstdev(right)
        errors = [abs(a - b) / deviation for a, b in zip(right, ours, strict=True)]
        print(f"{dtype}, step {step}: the largest error is {max(errors):.2e} deviations")
        assert all(error <= BOUNDS[dtype] for error in errors)
        # After a near tie, each backend goes on with its own text.
        if right.index(max(right)) != ours.index(max(ours)):
            assert step > 0, "no decoding step was compared"
            break


if __name__ == "__main__":
    main()
