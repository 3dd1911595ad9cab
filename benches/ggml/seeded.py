"""A seeded Llama whose rows are whole K-quant blocks. SmolLM2's rows of 576 are not."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from write_gguf import Floats, write_weights

SEEDED_VOCABULARY = 16384
WIDTH, HIDDEN, LAYERS, HEADS, KEY_HEADS = 1024, 2816, 12, 16, 4


def seeded_weights() -> dict[str, Floats]:
    random = np.random.default_rng(1)
    keys = WIDTH // HEADS * KEY_HEADS
    shapes = {
        "model.embed_tokens": (SEEDED_VOCABULARY, WIDTH),
        "lm_head": (SEEDED_VOCABULARY, WIDTH),
    }
    norms = ["model.norm"]
    for layer in (f"model.layers.{index}" for index in range(LAYERS)):
        norms += [f"{layer}.input_layernorm", f"{layer}.post_attention_layernorm"]
        for name, rows in [("q", WIDTH), ("k", keys), ("v", keys), ("o", WIDTH)]:
            shapes[f"{layer}.self_attn.{name}_proj"] = (rows, WIDTH)
        shapes |= {f"{layer}.mlp.{name}_proj": (HIDDEN, WIDTH) for name in ["gate", "up"]}
        shapes[f"{layer}.mlp.down_proj"] = (WIDTH, HIDDEN)
    weights = {f"{name}.weight": np.ones(WIDTH, np.float32) for name in norms}
    for name, shape in shapes.items():
        values = random.standard_normal(shape, np.float32)
        weights[f"{name}.weight"] = values * np.float32(shape[1] ** -0.5)
    return weights


def seeded_gguf(folder: Path, requantize: Path) -> Path:
    path = folder / "seeded-q4_k_m.gguf"
    if path.exists():
        return path
    print(f"Writing {path}", file=sys.stderr)
    config = {
        "num_hidden_layers": LAYERS,
        "max_position_embeddings": 2048,
        "hidden_size": WIDTH,
        "intermediate_size": HIDDEN,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KEY_HEADS,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000.0,
        "vocab_size": SEEDED_VOCABULARY,
    }
    folder.mkdir(parents=True, exist_ok=True)
    source, unfinished = folder / "seeded-q8_0.gguf", path.with_suffix(".part")
    write_weights(config, seeded_weights(), "q8_0", source)
    subprocess.run([requantize, source, unfinished], check=True)
    source.unlink()
    return unfinished.rename(path)
