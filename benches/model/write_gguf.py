"""Turns a Hugging Face Llama folder with bf16 weights into a GGUF file for llama.cpp."""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def read_weights(folder: Path) -> dict[str, Floats]:
    weights = {}
    # The package's NumPy reader has no bf16.
    contents = (folder / "model.safetensors").read_bytes()
    for name, tensor in safetensors.deserialize(contents):  # type: ignore[no-untyped-call]
        if tensor["dtype"] != "BF16":
            raise ValueError(f"{name} is {tensor['dtype']}, and only BF16 is read")
        bits = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16
        weights[name] = bits.view(np.float32).reshape(tensor["shape"])
    return weights


def interleave_halves(matrix: Floats, heads: int) -> Floats:
    """Hugging Face rotates row i of a head with row i + dim/2; llama.cpp rotates neighbours."""
    rows = np.arange(len(matrix)).reshape(heads, 2, -1)
    return matrix[rows.transpose(0, 2, 1).ravel()]


def describe(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    # llama-generate takes and gives ids.
    writer.add_tokenizer_model("none")


def write_weights(
    config: dict[str, Any], weights: dict[str, Floats], dtype: str, path: Path
) -> None:
    """As in tenon-generate, the embedding gets Q8_0 and every other matrix `dtype`."""
    block_type = gguf.GGMLQuantizationType[dtype.upper()]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}

    unfinished = path.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    describe(writer, config)
    for name, values in weights.items():
        gguf_name = names.get_name(name, try_suffixes=[".weight"])
        if gguf_name is None:
            raise ValueError(f"llama.cpp has no place for {name}")
        if heads := rotated.get(name.split(".")[-2]):
            values = interleave_halves(values, heads)
        if values.ndim == 2:
            blocks = gguf.GGMLQuantizationType.Q8_0 if "embed_tokens" in name else block_type
            writer.add_tensor(gguf_name, gguf.quantize(values, blocks), raw_dtype=blocks)
        else:
            writer.add_tensor(gguf_name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.rename(path)


def gguf_for(model: Path, dtype: str, folder: Path) -> Path:
    path = folder / f"{model.name}-{dtype}.gguf"
    if not path.exists():
        print(f"Writing {path}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        config = json.loads((model / "config.json").read_text())
        write_weights(config, read_weights(model), dtype, path)
    return path
