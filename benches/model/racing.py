"""The work on which a model's speed is measured, and one timed run of it."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass

from tokenizers import Tokenizer

PROMPT_TOKENS = 512
NEW_TOKENS = 128
# The first new token comes out of the prompt's pass.
PHASES = {"prompt": PROMPT_TOKENS, "decode": NEW_TOKENS - 1}
ATTENTIONS = ["flash", "plain"]


@dataclass
class Run:
    output: str
    log: str
    rates: dict[str, float]  # tokens a second in each phase


def counting_prompt(tokenizer: Tokenizer) -> tuple[str, list[int]]:
    """Counting has one sure continuation, so rounding can't send the two sides different ways."""
    numbers = ", ".join(str(number) for number in range(1, PROMPT_TOKENS))
    ids = tokenizer.encode(numbers).ids[:PROMPT_TOKENS]
    return tokenizer.decode(ids), ids


def generate(command: list[str], environment: dict[str, str]) -> Run:
    finished = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if finished.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{finished.stderr}")
    rates = {}
    for phase, count in PHASES.items():
        found = re.search(rf"^{phase}: {count} tokens, ([\d.]+) tokens/s", finished.stderr, re.M)
        if found is None:
            sys.exit(f"{command[0]} did not report {count} {phase} tokens:\n{finished.stderr}")
        rates[phase] = float(found[1])
    return Run(finished.stdout, finished.stderr, rates)
