"""Greedy decoding of a seeded model of SmolLM2-135M's shape: tenon-generate beside transformers."""

import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from timing import Row
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM

PROMPT = "The joint is"
TOKENS = 256
THEIR_TOKENS = 48
SHAPE = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "tie_word_embeddings": True,
}


def save_model(folder: str) -> tuple[Any, Any]:
    """Each byte is a token, and every other token spells its number."""
    spellings = sorted(pre_tokenizers.ByteLevel.alphabet())
    spellings += [f"<{number}>" for number in range(len(spellings), SHAPE["vocab_size"])]
    tokenizer = Tokenizer(models.BPE({text: number for number, text in enumerate(spellings)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(f"{folder}/tokenizer.json")
    torch.manual_seed(0)
    with torch.device("cuda"):
        # At the default scale the model would only repeat its last token.
        model = LlamaForCausalLM(LlamaConfig(**SHAPE, eos_token_id=None, initializer_range=0.06))
    model.save_pretrained(folder)
    return model.eval(), tokenizer


def theirs(model: Any, ids: list[int]) -> tuple[list[int], float]:
    """The tokens, and the seconds for each after the first."""
    tokens: list[int] = []
    cache, times = None, []
    with torch.inference_mode():
        for _ in range(THEIR_TOKENS):
            inputs = torch.tensor([tokens[-1:] or ids], device="cuda")
            output = model(input_ids=inputs, past_key_values=cache, use_cache=True)
            cache = output.past_key_values
            tokens.append(int(output.logits[0, -1].argmax()))
            times.append(time.perf_counter())
    steps = sorted(later - earlier for earlier, later in zip(times, times[1:], strict=False))
    return tokens, steps[len(steps) // 2]


def ours(program: Path, folder: str, backend: str, dtype: str) -> tuple[str, float]:
    options = {"model": folder, "prompt": PROMPT, "tokens": TOKENS, "backend": backend}
    command = [str(program), f"--dtype={dtype}", *(f"--{k}={v}" for k, v in options.items())]
    # The first run compiles the kernels.
    runs = [subprocess.run(command, capture_output=True, check=False) for _ in range(2)]
    log = runs[-1].stderr.decode(errors="replace")
    rate = re.search(r"decode: \d+ tokens, ([\d.]+)", log)
    if rate is None:
        raise RuntimeError(log.strip())
    return runs[-1].stdout.decode(errors="replace"), 1 / float(rate[1])


def measure(program: Path, backend: str) -> Row:
    """The texts are compared in f32. Each side's time is its better of f32 and bf16."""
    with tempfile.TemporaryDirectory() as folder:
        model, tokenizer = save_model(folder)
        text, our_single = ours(program, folder, backend, "f32")
        our_half = ours(program, folder, backend, "bf16")[1]
    ids = tokenizer.encode(PROMPT).ids
    tokens, single = theirs(model, ids)
    if not text.startswith(tokenizer.decode(tokens)):
        raise RuntimeError(f"the texts differ: {text[:80]!r} and {tokenizer.decode(tokens)[:80]!r}")
    best = min(our_single, our_half)
    return Row(best, min(single, theirs(model.bfloat16(), ids)[1]), f"{1 / best:.0f} tokens/s")
