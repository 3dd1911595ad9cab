"""A small random Llama: its Hugging Face folder, and its logits computed plainly in f64."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file
from support import Json, write_json
from tokenizer_files import ALPHABET, tokenizer_file


class TinyLlama:
    """Each byte is a token, whose id is its value."""

    def __init__(self, **changes: Any) -> None:
        self.config: Json = {
            "architectures": ["LlamaForCausalLM"],
            "model_type": "llama",
            "vocab_size": 256,
            "hidden_size": 64,
            "intermediate_size": 96,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            **changes,
        }
        self.tokenizer = tokenizer_file(ALPHABET, [])
        self.heads = self.config["num_attention_heads"]
        self.kv_heads = self.config.get("num_key_value_heads", self.heads)
        self.head_dim = self.config.get("head_dim", self.config["hidden_size"] // self.heads)
        self.weights = self._random_weights()

    def _random_weights(self) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(4)
        config = self.config
        width, mlp = config["hidden_size"], config["intermediate_size"]
        weights = {"model.norm.weight": rng.uniform(0.5, 1.5, width)}

        def add(name: str, rows: int, columns: int, bias: bool = False) -> None:
            weights[f"{name}.weight"] = rng.normal(0, columns**-0.5, (rows, columns))
            if bias:
                weights[f"{name}.bias"] = rng.normal(0, 0.3, rows)

        add("model.embed_tokens", config["vocab_size"], width)
        if not config.get("tie_word_embeddings"):
            add("lm_head", config["vocab_size"], width)
        for index in range(config["num_hidden_layers"]):
            layer = f"model.layers.{index}"
            for norm in ["input_layernorm", "post_attention_layernorm"]:
                weights[f"{layer}.{norm}.weight"] = rng.uniform(0.5, 1.5, width)
            bias = config.get("attention_bias", False)
            for name, heads in [("q", self.heads), ("k", self.kv_heads), ("v", self.kv_heads)]:
                add(f"{layer}.self_attn.{name}_proj", heads * self.head_dim, width, bias)
            add(f"{layer}.self_attn.o_proj", width, self.heads * self.head_dim, bias)
            for name, shape in [
                ("gate", (mlp, width)),
                ("up", (mlp, width)),
                ("down", (width, mlp)),
            ]:
                add(f"{layer}.mlp.{name}_proj", *shape, config.get("mlp_bias", False))
        return {name: value.astype(np.float32) for name, value in weights.items()}

    def save(self, folder: Path, shards: int = 1) -> Path:
        write_json(folder / "config.json", self.config)
        write_json(folder / "tokenizer.json", self.tokenizer)
        if shards == 1:
            save_file(self.weights, folder / "model.safetensors")
            return folder
        places = {}
        for shard in range(shards):
            file = f"model-{shard + 1:05}-of-{shards:05}.safetensors"
            names = list(self.weights)[shard::shards]
            save_file({name: self.weights[name] for name in names}, folder / file)
            places |= dict.fromkeys(names, file)
        write_json(folder / "model.safetensors.index.json", {"weight_map": places})
        return folder

    def frequencies(self) -> np.ndarray:
        rope = self.config.get("rope_scaling") or self.config.get("rope_parameters") or {}
        theta = rope.get("rope_theta", self.config.get("rope_theta", 10000))
        plain = theta ** -(np.arange(0, self.head_dim, 2) / self.head_dim)
        kind = rope.get("rope_type", rope.get("type"))
        if kind == "linear":
            return plain / rope["factor"]
        if kind == "llama3":
            turns = rope["original_max_position_embeddings"] * plain / (2 * np.pi)
            band = [rope["low_freq_factor"], rope["high_freq_factor"]]
            return plain * np.interp(turns, band, [1 / rope["factor"], 1])
        return plain

    def _linear(self, x: np.ndarray, name: str) -> np.ndarray:
        return x @ self.weights[f"{name}.weight"].T + self.weights.get(f"{name}.bias", 0)

    def _norm(self, x: np.ndarray, name: str) -> np.ndarray:
        square = np.mean(x * x, -1, keepdims=True) + self.config.get("rms_norm_eps", 1e-6)
        return x / np.sqrt(square) * self.weights[f"{name}.weight"]

    def _attention(self, x: np.ndarray, name: str) -> np.ndarray:
        length = len(x)
        turn = np.exp(1j * np.outer(np.arange(length), self.frequencies()))

        def project(part: str) -> np.ndarray:
            heads = self._linear(x, f"{name}.{part}_proj").reshape(length, -1, self.head_dim)
            return heads.repeat(self.heads // heads.shape[1], axis=1).swapaxes(0, 1)

        def rotate(heads: np.ndarray) -> np.ndarray:
            real, imaginary = np.split(heads, 2, axis=-1)
            return (real + 1j * imaginary) * turn

        scores = (rotate(project("q")) @ rotate(project("k")).conj().swapaxes(1, 2)).real
        odds = np.tril(np.exp(scores / np.sqrt(self.head_dim)))
        mixed = odds / odds.sum(-1, keepdims=True) @ project("v")
        return self._linear(mixed.swapaxes(0, 1).reshape(length, -1), f"{name}.o_proj")

    def logits(self, ids: list[int]) -> np.ndarray:
        """One row for each position."""
        x = self.weights["model.embed_tokens.weight"][ids].astype(np.float64)
        for index in range(self.config["num_hidden_layers"]):
            layer = f"model.layers.{index}"
            x = x + self._attention(self._norm(x, f"{layer}.input_layernorm"), f"{layer}.self_attn")
            h = self._norm(x, f"{layer}.post_attention_layernorm")
            gate, up = (self._linear(h, f"{layer}.mlp.{name}_proj") for name in ["gate", "up"])
            x = x + self._linear(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
        head = "lm_head" if "lm_head.weight" in self.weights else "model.embed_tokens"
        return self._linear(self._norm(x, "model.norm"), head)

    def greedy(self, prompt: bytes, count: int) -> bytes:
        ids = list(prompt)
        for _ in range(count):
            ids.append(int(self.logits(ids)[-1].argmax()))
        return bytes(ids[len(prompt) :])
