"""The example's model against a NumPy one, over the forms that a Llama folder takes."""

from pathlib import Path

import numpy as np
from gguf import GGMLQuantizationType, dequantize, quantize
from safetensors.numpy import save_file
from support import Case, write_json
from tiny_llama import TinyLlama

PROMPT = "The quick brown fox jumps over the lazy dog"
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}


class Model(Case):
    def errors(
        self, model: TinyLlama, folder: Path, prompt: str, steps: int, dtype: str = "f32"
    ) -> np.ndarray:
        ids, logits = self.logits(folder, prompt, steps, dtype)
        self.assertEqual(ids, list(prompt.encode()))
        return logits - model.logits(ids + list(logits.argmax(-1)[:-1]))[-steps:]

    def assert_matches(
        self, model: TinyLlama, folder: Path | None = None, prompt: str = PROMPT, steps: int = 4
    ) -> None:
        errors = self.errors(model, folder or model.save(self.scratch()), prompt, steps)
        self.assertLess(np.abs(errors).max(), 1e-4)

    def test_configurations(self) -> None:
        for changes in [
            {},
            {"tie_word_embeddings": True, "rms_norm_eps": 0.01},
            {"num_key_value_heads": 2},
            {"num_key_value_heads": 1, "head_dim": 24},
            {"attention_bias": True},
            {"mlp_bias": True},
            {"hidden_size": 40, "intermediate_size": 50, "vocab_size": 259},
            {"rope_theta": 500, "rope_scaling": None},
            {"rope_scaling": {"type": "linear", "factor": 4}},
            {"rope_scaling": {"type": "dynamic", "factor": 4}},
            {"rope_scaling": LLAMA3_ROPE},
            {"rope_parameters": {**LLAMA3_ROPE, "rope_theta": 500}},
            {"rope_parameters": {"rope_type": "default", "rope_theta": 500}},
        ]:
            with self.subTest(changes):
                self.assert_matches(TinyLlama(**changes))

    def test_sharded_weights(self) -> None:
        model = TinyLlama(attention_bias=True)
        self.assert_matches(model, model.save(self.scratch(), shards=3))

    def test_a_file_of_mixed_precision(self) -> None:
        model = TinyLlama()
        for name in list(model.weights)[::2]:
            model.weights[name] = model.weights[name].astype(np.float16)
        self.assert_matches(model)

    def test_tied_weights_saved_under_the_head_name(self) -> None:
        model = TinyLlama(tie_word_embeddings=True)
        folder = model.save(self.scratch())
        weights = dict(model.weights)
        weights["lm_head.weight"] = weights.pop("model.embed_tokens.weight")
        save_file(weights, folder / "model.safetensors")
        self.assert_matches(model, folder)

    def test_a_stored_head_wins_over_a_config_that_ties_it(self) -> None:
        model = TinyLlama()
        model.config["tie_word_embeddings"] = True
        self.assert_matches(model)

    def test_rope_settings_in_two_places(self) -> None:
        model = TinyLlama(rope_theta=500, rope_scaling={"type": "linear", "factor": 4})
        folder = model.save(self.scratch())
        moved = {"rope_theta": None, "rope_parameters": {"rope_theta": 500, "factor": 4.0}}
        write_json(folder / "config.json", model.config | moved)
        self.assert_matches(model, folder)

    def test_keys_and_values_outside_the_range_of_f16(self) -> None:
        # Each pair of scales cancels exactly. Rows 0 and 8 are one pair of one head.
        for up, down, rows in [("k", "q", slice(None)), ("k", "q", [0, 8]), ("v", "o", [5])]:
            for scale in [2.0**20, 2.0**-24]:
                model = TinyLlama()
                attention = "model.layers.1.self_attn"
                model.weights[f"{attention}.{up}_proj.weight"][rows] *= scale
                other = model.weights[f"{attention}.{down}_proj.weight"]
                (other.T if down == "o" else other)[rows] /= scale
                with self.subTest(up=up, rows=rows, scale=scale):
                    error = self.errors(model, model.save(self.scratch()), PROMPT, 8, "bf16")
                    self.assertLess(error.std(), 1e-2)

    def test_a_prompt_of_one_token(self) -> None:
        self.assert_matches(TinyLlama(), prompt="a")

    def test_a_prompt_of_several_chunks(self) -> None:
        self.assert_matches(TinyLlama(num_key_value_heads=2), prompt=PROMPT * 30)

    def test_the_cache_grows_while_decoding(self) -> None:
        self.assert_matches(TinyLlama(num_key_value_heads=2), steps=600)

    def test_narrow_dtypes(self) -> None:
        model = TinyLlama(num_key_value_heads=2, attention_bias=True, mlp_bias=True)
        folder = model.save(self.scratch())
        # Logits have a deviation near 1. Each bound is some four times the relative error of one
        # weight, which the dozen products on the way add up to.
        for dtype, bound in [("f16", 2e-3), ("bf16", 1e-2), ("q8_0", 4e-2), ("q4_0", 0.4)]:
            with self.subTest(dtype):
                error = self.errors(model, folder, PROMPT, 8, dtype).std()
                self.assertLess(error, bound)
                self.assertGreater(error, bound / 50, "the weights were not narrowed")

    def test_q4_0_adds_only_the_rounding_of_activations(self) -> None:
        model = TinyLlama()
        folder = model.save(self.scratch())
        for name, weight in model.weights.items():
            if weight.ndim == 2:
                kind = GGMLQuantizationType["Q4_0" if "_proj" in name else "Q8_0"]
                model.weights[name] = dequantize(quantize(weight, kind), kind)
        self.assertLess(self.errors(model, folder, PROMPT, 8, "q4_0").std(), 4e-2)
