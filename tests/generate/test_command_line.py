"""tenon-generate as a user meets it, on small made-up models."""

import json
import re
from pathlib import Path

import numpy as np
from support import Case, generate, run, write_json
from tiny_llama import TinyLlama
from tokenizer_files import add_token, template


def shown(data: bytes) -> str:
    return data.decode(errors="replace")


class Generating(Case):
    def setUp(self) -> None:
        self.model = TinyLlama()
        self.expected = self.model.greedy(b"Hello", 12)

    def text(self, folder: Path, tokens: int = 12) -> str:
        return self.output(generate(folder, "Hello", "--tokens", tokens))

    def test_only_the_continuation_goes_to_stdout(self) -> None:
        folder = self.model.save(self.scratch())
        for count in [0, 1, 12]:
            result = generate(folder, "Hello", f"--tokens={count}", "--dtype=F32", "--backend=cpu")
            self.assertEqual(self.output(result), shown(self.expected[:count]))
            self.assertEqual(len(re.findall(rb"\d\.\d tokens/s", result.stderr)), 2)

    def test_it_stops_before_the_end_token(self) -> None:
        end = self.expected[5]
        before = shown(self.expected[: self.expected.index(end)])
        for eos in [end, [999, end]]:
            self.model.config["eos_token_id"] = eos
            self.assertEqual(self.text(self.model.save(self.scratch()), 2**63 - 1), before)

    def test_generation_config_has_the_last_word(self) -> None:
        end = self.expected[5]
        self.model.config["eos_token_id"] = self.expected[0]
        folder = self.model.save(self.scratch())
        write_json(folder / "generation_config.json", {"eos_token_id": [end]})
        self.assertEqual(self.text(folder), shown(self.expected[: self.expected.index(end)]))
        write_json(folder / "generation_config.json", {"temperature": 0.6})
        self.assertEqual(self.text(folder), "")

    def test_it_stops_when_the_context_is_full(self) -> None:
        self.model.config["max_position_embeddings"] = 8
        result = generate(self.model.save(self.scratch()), "Hello")
        self.assertEqual(self.output(result), shown(self.expected[:4]))
        self.assertIn(b"context of 8 tokens is full", result.stderr)

    def test_files_saved_on_windows(self) -> None:
        folder = self.model.save(self.scratch(), shards=2)
        for path in folder.glob("*.json"):
            text = json.dumps(json.loads(path.read_bytes()), indent="\t", ensure_ascii=False)
            path.write_text(text + "\n", encoding="utf-8-sig", newline="\r\n")
        self.assertEqual(self.text(folder), shown(self.expected))

    def test_tokenizer_config_may_frame_the_text(self) -> None:
        bare, framed = (shown(self.model.greedy(text, 12)) for text in [b"Hello", b"!Hello"])
        self.assertNotEqual(bare, framed)
        llama = {"tokenizer_class": "LlamaTokenizerFast"}
        for processor, config, expected in [
            (None, {"add_bos_token": True, "bos_token": {"content": "!"}}, framed),
            (template(("!", ord("!")), None), {"add_bos_token": False}, framed),
            (template(("!", ord("!")), None), {"add_bos_token": False} | llama, bare),
        ]:
            self.model.tokenizer["post_processor"] = processor
            folder = self.model.save(self.scratch())
            write_json(folder / "tokenizer_config.json", config)
            self.assertEqual(self.text(folder), expected)

    def test_an_empty_prompt_works_after_a_bos_token(self) -> None:
        self.model.tokenizer["post_processor"] = template(("!", ord("!")), None)
        result = generate(self.model.save(self.scratch()), "", "--tokens", 6)
        self.assertEqual(self.output(result), shown(self.model.greedy(b"!", 6)))


class Refusals(Case):
    def test_flags(self) -> None:
        self.assertIn("--dtype", self.output(run("GENERATE", "--help")))
        valid = ["--model", "folder", "--prompt", "text"]
        for word, arguments in [
            ("--model is required", []),
            ("--prompt is required", valid[:2]),
            ("--prompt needs a value", valid[:3]),
            ("in quotes", [*valid, "more"]),
            ("no option --temperature", [*valid, "--temperature=1"]),
            ('"int8"; use f32', [*valid, "--dtype", "int8"]),
            *[(f'"{n}"', [*valid, "--tokens", n]) for n in ["-1", "1.5", "", "ten", "9" * 20]],
        ]:
            with self.subTest(arguments):
                self.assert_refused(run("GENERATE", *arguments), word, "usage:", status=2)

    def test_an_unknown_backend(self) -> None:
        folder = TinyLlama().save(self.scratch())
        self.assert_refused(generate(folder, "a", "--backend", "abacus"), "abacus", "cpu")

    def test_prompts(self) -> None:
        model = TinyLlama(max_position_embeddings=8)
        add_token(model.tokenizer, "<new>")
        folder = model.save(self.scratch())
        self.assert_refused(generate(folder, ""), "empty")
        self.assert_refused(generate(folder, b"caf\xe9"), "UTF-8")
        self.assert_refused(generate(folder, "123456789"), "9 tokens", "context", "8")
        self.assert_refused(generate(folder, "<new>"), "token 256", "vocab_size")

    def test_configurations(self) -> None:
        model = TinyLlama()
        folder = model.save(self.scratch())
        for word, changes in [
            ("GPT2LMHeadModel", {"architectures": ["GPT2LMHeadModel"]}),
            ("gemma", {"architectures": None, "model_type": "gemma"}),
            ("gelu", {"hidden_act": "gelu"}),
            ("already quantized", {"quantization_config": {"bits": 4}}),
            ("yarn", {"rope_scaling": {"rope_type": "yarn"}}),
            ('"factor" is missing', {"rope_scaling": {"type": "linear"}}),
            ("partial_rotary_factor", {"partial_rotary_factor": 0.5}),
            ("rope_theta", {"rope_theta": 0}),
            ("is 5, but", {"rope_theta": 5, "rope_parameters": {"rope_theta": 6}}),
            ("rope_scaling.type", {"rope_scaling": {"type": "linear", "rope_type": "default"}}),
            ('"hidden_size" is missing', {"hidden_size": None}),
            ('"hidden_size" is "64"', {"hidden_size": "64"}),
            ('"num_attention_heads" is 0', {"num_attention_heads": 0}),
            ('"vocab_size" is 1e+30', {"vocab_size": 1e30}),
            ("num_key_value_heads", {"num_key_value_heads": 3}),
            ("head_dim is 15", {"head_dim": 15}),
            ("eos_token_id", {"eos_token_id": "</s>"}),
            ("true or false", {"tie_word_embeddings": "yes"}),
            ("model.layers.2.", {"num_hidden_layers": 10**9}),
            ("model.layers.1.", {"num_hidden_layers": 1}),
            ("q_proj.bias", {"attention_bias": True}),
            ("[96, 64], but config.json implies [128, 64]", {"intermediate_size": 128}),
        ]:
            with self.subTest(changes):
                write_json(folder / "config.json", model.config | changes)
                self.assert_refused(generate(folder, "a"), word)

    def test_a_bias_that_the_config_does_not_mention(self) -> None:
        model = TinyLlama(mlp_bias=True)
        del model.config["mlp_bias"]
        self.assert_refused(generate(model.save(self.scratch()), "a"), "mlp.down_proj.bias")

    def test_a_weight_that_is_not_finite(self) -> None:
        layer = "model.layers.1."
        for name, place, value in [
            (layer + "self_attn.v_proj.weight", (3, 40), np.nan),
            (layer + "mlp.gate_proj.weight", (95, 0), -np.inf),
            (layer + "mlp.up_proj.bias", (7,), np.inf),
            (layer + "input_layernorm.weight", (2,), np.nan),
            ("lm_head.weight", (200, 63), -np.inf),
        ]:
            model = TinyLlama(mlp_bias=True)
            model.weights[name][place] = value
            folder = model.save(self.scratch())
            for dtype in ["f32", "bf16", "q8_0", "q4_0"]:
                with self.subTest(name=name, dtype=dtype):
                    result = generate(folder, "a", "--dtype", dtype)
                    self.assert_refused(result, f"row {place[0]} of {name}", "a NaN or an infinity")

    def test_a_weight_that_the_dtype_cannot_hold(self) -> None:
        model, name = TinyLlama(), "model.layers.0.mlp.up_proj.weight"
        model.weights[name][4, 4] = 1e8
        folder = model.save(self.scratch())
        self.assert_refused(generate(folder, "a", "--dtype", "f16"), name, "too large for f16")
        self.assert_refused(generate(folder, "a", "--dtype", "q4_0"), name)

    def test_activations_that_are_not_finite(self) -> None:
        layer = "model.layers.1."
        for words, name, rows, value in [
            (["embed_tokens", "position 301"], "model.embed_tokens.weight", ord("c"), np.nan),
            (["layer 1's MLP"], layer + "post_attention_layernorm.weight", ..., 1e30),
            (["layer 1's attention"], layer + "input_layernorm.weight", ..., 3e38),
            (["logits", "position 302"], "model.norm.weight", ..., 3e38),
        ]:
            model = TinyLlama()
            model.weights[name][rows] = value
            folder = model.save(self.scratch())
            for dtype in ["f32", "q8_0"]:
                with self.subTest(name=name, dtype=dtype):
                    result = generate(folder, "a" * 300 + "bcd", "--dtype", dtype)
                    self.assert_refused(result, *words)

    def test_integer_weights(self) -> None:
        model = TinyLlama()
        model.weights["lm_head.weight"] = model.weights["lm_head.weight"].astype(np.int8)
        self.assert_refused(generate(model.save(self.scratch()), "a"), "lm_head.weight", "i8")

    def test_a_width_that_is_not_whole_blocks(self) -> None:
        folder = TinyLlama(intermediate_size=50).save(self.scratch())
        for dtype in ["q8_0", "q4_0"]:
            self.assert_refused(generate(folder, "a", "--dtype", dtype), "50", "32", dtype, "f16")

    def test_missing_files(self) -> None:
        self.assert_refused(generate(self.scratch() / "absent", "a"), "absent", "does not exist")
        folder = TinyLlama().save(self.scratch())
        self.assert_refused(generate(folder / "model.safetensors", "a"), "not a folder")
        (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
        self.assert_refused(generate(folder, "a"), "model.safetensors", "PyTorch")
        for name in ["tokenizer.json", "config.json"]:
            (folder / name).unlink()
            self.assert_refused(generate(folder, "a"), name, "No such file")

    def test_a_missing_shard(self) -> None:
        folder = TinyLlama().save(self.scratch(), shards=2)
        (folder / "model-00002-of-00002.safetensors").unlink()
        self.assert_refused(generate(folder, "a"), "model-00002-of-00002.safetensors")

    def test_weights_cut_short(self) -> None:
        path = TinyLlama().save(self.scratch()) / "model.safetensors"
        path.write_bytes(path.read_bytes()[:-1000])
        self.assert_refused(generate(path.parent, "a"), "model.safetensors")
