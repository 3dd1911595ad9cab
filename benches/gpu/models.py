"""Seeded language models: tenon-generate beside transformers in eager mode."""

import re
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch
from timing import Row, medians
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM

PROMPT = "The joint is"
TOKENS = 256
THEIR_TOKENS = 48
LONG_PROMPT = (PROMPT * 200)[:2048]
SMOLLM2 = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
}
BILLION = {
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
}


def save_model(
    folder: str, shape: dict[str, int], dtype: torch.dtype, scale: float
) -> tuple[Any, Any]:
    """Each byte is a token, and every other token spells its number."""
    spellings = sorted(pre_tokenizers.ByteLevel.alphabet())
    spellings += [f"<{number}>" for number in range(len(spellings), shape["vocab_size"])]
    tokenizer = Tokenizer(models.BPE({text: number for number, text in enumerate(spellings)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(f"{folder}/tokenizer.json")
    torch.manual_seed(0)
    rest = {"tie_word_embeddings": True, "max_position_embeddings": 4096, "eos_token_id": None}
    with torch.device("cuda"):
        model = LlamaForCausalLM(LlamaConfig(**shape, **rest, initializer_range=scale)).to(dtype)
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


def ours(program: Path, phase: str, **options: object) -> tuple[str, float]:
    """The text, and the seconds for each token of that phase."""
    command = [str(program), *(f"--{name}={value}" for name, value in options.items())]
    # The first run compiles the kernels.
    runs = [subprocess.run(command, capture_output=True, check=False) for _ in range(2)]
    log = runs[-1].stderr.decode(errors="replace")
    rate = re.search(rf"{phase}: \d+ tokens, ([\d.]+)", log)
    if rate is None:
        raise RuntimeError(log.strip())
    return runs[-1].stdout.decode(errors="replace"), 1 / float(rate[1])


def decoding(program: Path, backend: str) -> Row:
    """The texts are compared in f32. Each side's time is its better of f32 and bf16."""
    with tempfile.TemporaryDirectory() as folder:
        # At the default scale the model would only repeat its last token.
        model, tokenizer = save_model(folder, SMOLLM2, torch.float32, 0.06)
        options = {"model": folder, "prompt": PROMPT, "tokens": TOKENS, "backend": backend}
        text, our_single = ours(program, "decode", **options, dtype="f32")
        our_half = ours(program, "decode", **options, dtype="bf16")[1]
    ids = tokenizer.encode(PROMPT).ids
    tokens, single = theirs(model, ids)
    if not text.startswith(tokenizer.decode(tokens)):
        raise RuntimeError(f"the texts differ: {text[:80]!r} and {tokenizer.decode(tokens)[:80]!r}")
    best = min(our_single, our_half)
    return Row(best, min(single, theirs(model.bfloat16(), ids)[1]), f"{1 / best:.0f} tokens/s")


def prompt(program: Path, backend: str) -> Row:
    """In bf16, so our next token need only be among their three likeliest."""
    with tempfile.TemporaryDirectory() as folder:
        model, tokenizer = save_model(folder, BILLION, torch.bfloat16, 0.02)
        options = {"model": folder, "prompt": LONG_PROMPT, "tokens": 1, "backend": backend}
        text, each = ours(program, "prompt", **options, dtype="bf16")
    ids = torch.tensor([tokenizer.encode(LONG_PROMPT).ids], device="cuda")
    with torch.inference_mode():
        read = partial(model, input_ids=ids, logits_to_keep=1)
        likeliest = [tokenizer.decode([it]) for it in read().logits[0, -1].topk(3).indices.tolist()]
        [seconds] = medians([(read, torch.cuda.synchronize)])
    if text not in likeliest:
        raise RuntimeError(f"the next token is {text!r}, and not one of {likeliest}")
    return Row(each * ids.numel(), seconds, f"{1 / each:.0f} tokens/s")
