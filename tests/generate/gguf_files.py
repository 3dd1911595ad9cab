"""Llamas and tokenizers as GGUF files, and llama.cpp's own tools to work on them."""

import json
import os
import subprocess
import unittest
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
from gguf import TokenType
from support import Json

NAMES = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 32)


def llama_program(name: str) -> Path:
    """Finds llama-NAME. Without it the test is skipped, but never in CI."""
    tool = Path(os.environ.get("TENON_TEST_LLAMA_TOOLS", "")) / f"llama-{name}"
    if not tool.is_file():
        reason = f"TENON_TEST_LLAMA_TOOLS has no llama-{name}; `make test-all` fetches it"
        raise AssertionError(reason) if os.environ.get("CI") else unittest.SkipTest(reason)
    return tool


def llama_tool(name: str, *args: Any, stdin: str = "") -> str:
    command = [llama_program(name), *map(str, args)]
    result = subprocess.run(command, input=stdin.encode(), capture_output=True, timeout=600)
    if result.returncode != 0:
        raise AssertionError(result.stderr.decode(errors="replace")[-2000:])
    return result.stdout.decode()


def quantized(path: Path, kind: str) -> Path:
    target = path.with_stem(kind)
    llama_tool("quantize", path, target, kind)
    return target


def read_bf16(path: Path) -> dict[str, np.ndarray]:
    """The safetensors package's NumPy reader has no bf16."""
    return {
        name: (np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16)
        .view(np.float32)
        .reshape(tensor["shape"])
        for name, tensor in safetensors.deserialize(path.read_bytes())
    }


def byte_level_keys(tokenizer: Json, pre: str) -> Json:
    """The metadata for a tokenizer.json."""
    ids = tokenizer["model"]["vocab"] | {
        it["content"]: it["id"] for it in tokenizer["added_tokens"]
    }
    added = {it["content"] for it in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    merges = [it if isinstance(it, str) else " ".join(it) for it in tokenizer["model"]["merges"]]
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": pre,
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [
            int(TokenType.CONTROL if token in added else TokenType.NORMAL) for token in tokens
        ],
        "tokenizer.ggml.merges": merges,
    }


def config_keys(config: Json) -> Json:
    names = {
        "context_length": "max_position_embeddings",
        "embedding_length": "hidden_size",
        "feed_forward_length": "intermediate_size",
        "block_count": "num_hidden_layers",
        "attention.head_count": "num_attention_heads",
        "attention.head_count_kv": "num_key_value_heads",
        "attention.key_length": "head_dim",
        "attention.value_length": "head_dim",
        "attention.layer_norm_rms_epsilon": "rms_norm_eps",
        "rope.freq_base": "rope_theta",
    }
    config = {"max_position_embeddings": 2048, "rms_norm_eps": 1e-6} | config
    config["rope_theta"] = float(config.get("rope_theta", 10000))
    return {f"llama.{key}": config[name] for key, name in names.items() if name in config}


def gguf_name(name: str) -> str:
    return NAMES.get_name(name, try_suffixes=[".weight", ".bias"]) or name


def row_order(config: Json, name: str, rows: int) -> np.ndarray:
    """Hugging Face turns row i of a head with row i + dim/2, and GGUF puts them side by side."""
    heads = config["num_attention_heads"]
    if "k_proj" in name:
        heads = config.get("num_key_value_heads", heads)
    elif "q_proj" not in name:
        return np.arange(rows)
    return np.arange(rows).reshape(heads, 2, -1).swapaxes(1, 2).ravel()


def write_gguf(path: Path, config: Json, weights: dict[str, np.ndarray], keys: Json) -> Path:
    """`keys` go on top of those that `config` gives, and None removes one."""
    keys = config_keys(config) | keys
    writer = gguf.GGUFWriter(path, keys.pop("general.architecture", "llama"))
    add = {
        bool: writer.add_bool,
        int: writer.add_uint32,
        float: writer.add_float32,
        str: writer.add_string,
        list: writer.add_array,
    }
    for key, value in keys.items():
        if value is not None:
            add[type(value)](key, value)
    for name, values in weights.items():
        writer.add_tensor(gguf_name(name), values[row_order(config, name, len(values))])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_smollm2(folder: Path, path: Path) -> Path:
    config = json.loads((folder / "config.json").read_bytes())
    keys = byte_level_keys(json.loads((folder / "tokenizer.json").read_bytes()), "smollm")
    keys |= {f"tokenizer.ggml.{key}": config[key] for key in ["bos_token_id", "eos_token_id"]}
    return write_gguf(path, config, read_bf16(folder / "model.safetensors"), keys)
