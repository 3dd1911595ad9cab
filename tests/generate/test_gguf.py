"""tenon-generate and tenon-info on GGUF files, against NumPy, transformers and llama.cpp."""

import json
import random
import re
from pathlib import Path
from subprocess import CompletedProcess

import gguf
import numpy as np
from gguf import TokenType
from gguf_files import (
    byte_level_keys,
    gguf_name,
    llama_tool,
    quantized,
    row_order,
    write_gguf,
    write_smollm2,
)
from support import Case, Json, generate, run, smollm2
from test_model import LLAMA3_ROPE, PROMPT
from test_smollm2 import CASES
from tiny_llama import TinyLlama
from tokenizer_files import ALPHABET, add_token, dense_file, spell


class GgufCase(Case):
    def write(self, model: TinyLlama, keys: Json | None = None, **more: np.ndarray) -> Path:
        # llama.cpp wants a merge, and the tests' texts never have this pair.
        tokenizer = byte_level_keys(model.tokenizer, "gpt-2") | {"tokenizer.ggml.merges": ["Ā Ā"]}
        tokenizer["tokenizer.ggml.tokens"][255] = "ĀĀ"
        path = self.scratch() / "model.gguf"
        return write_gguf(path, model.config, model.weights | more, tokenizer | (keys or {}))

    def errors(self, model: TinyLlama, path: Path, dtype: str = "") -> np.ndarray:
        ids, logits = self.logits(path, PROMPT, 4, dtype)
        self.assertEqual(ids, list(PROMPT.encode()))
        return logits - model.logits(ids + list(logits.argmax(-1)[:-1]))[-4:]


class Models(GgufCase):
    def test_configurations(self) -> None:
        linear = {"rope_scaling": {"type": "linear", "factor": 4}}
        for changes, keys in [
            ({}, {}),
            ({"tie_word_embeddings": True, "rms_norm_eps": 0.01, "rope_theta": 500}, {}),
            ({"num_key_value_heads": 2, "head_dim": 24}, {}),
            ({"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 1}, {}),
            (linear, {"llama.rope.scaling.type": "linear", "llama.rope.scaling.factor": 4.0}),
            (linear, {"llama.rope.scale_linear": 4.0}),
            ({}, {"llama.rope.scaling.type": "none", "llama.rope.scaling.factor": 4.0}),
        ]:
            with self.subTest((changes, keys)):
                model = TinyLlama(**changes)
                self.assertLess(np.abs(self.errors(model, self.write(model, keys))).max(), 1e-4)

    def test_the_rope_of_llama_3_and_a_lone_bias(self) -> None:
        model = TinyLlama(rope_scaling=LLAMA3_ROPE)
        model.weights["model.layers.0.self_attn.k_proj.bias"] = np.linspace(-1, 1, 64, dtype="f4")
        divisors = (TinyLlama().frequencies() / model.frequencies()).astype(np.float32)
        path = self.write(model, **{"rope_freqs.weight": divisors})
        self.assertLess(np.abs(self.errors(model, path)).max(), 1e-4)

    def test_what_llama_quantize_makes(self) -> None:
        model = TinyLlama(hidden_size=256, intermediate_size=512, num_key_value_heads=2)
        source = self.write(model)
        for kind, types in [
            ("Q4_0", {"Q4_0", "Q6_K"}),
            ("Q8_0", {"Q8_0"}),
            ("Q4_K_M", {"Q4_K", "Q6_K"}),
            ("Q5_K_M", {"Q5_K", "Q6_K"}),
            ("Q2_K", {"Q2_K", "Q3_K"}),
        ]:
            with self.subTest(kind):
                path = quantized(source, kind)
                stored = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
                self.assertLessEqual(types, {it.tensor_type.name for it in stored.values()})
                for name, weight in model.weights.items():
                    tensor = stored[gguf_name(name)]
                    rows = row_order(model.config, name, len(weight))
                    weight[rows] = gguf.dequantize(tensor.data, tensor.tensor_type)
                # As stored, only the activations are rounded.
                self.assertLess(self.errors(model, path).std(), 4e-2)
                self.assertLess(np.abs(self.errors(model, path, "f32")).max(), 1e-4)

    def test_what_llama_gguf_split_makes(self) -> None:
        model = TinyLlama()
        path = self.write(model)
        llama_tool("gguf-split", "--split-max-tensors", 8, path, path.with_name("part"))
        first = path.with_name("part-00001-of-00003.gguf")
        self.assertLess(np.abs(self.errors(model, first)).max(), 1e-4)

    def test_it_stops_before_an_end_token(self) -> None:
        model = TinyLlama()
        expected = model.greedy(b"Hello", 12)
        before = expected[: expected.index(expected[5])].decode(errors="replace")
        path = self.write(model, {"tokenizer.ggml.eot_token_id": expected[5]})
        self.assertEqual(self.output(generate(path, "Hello")), before)

    def test_an_end_token_of_any_type_ends_the_text(self) -> None:
        model = TinyLlama()
        expected = model.greedy(b"Hello", 12)
        end = expected[5]
        before = expected[: expected.index(end)].decode(errors="replace")
        tokens = [*ALPHABET[:255], "ĀĀ"]
        tokens[end] = "<|im_end|>"
        for kind in [*TokenType, None]:
            with self.subTest(kind):
                types = kind and [int(kind) if at == end else 1 for at in range(256)]
                keys = {"tokenizer.ggml.tokens": tokens, "tokenizer.ggml.token_type": types}
                path = self.write(model, keys)
                self.assertEqual(self.output(generate(path, "Hello")), before)
                self.assertEqual(self.logits(path, "a<|im_end|>", 1)[0], [ord("a"), end])

    def test_a_missing_pre_tokenizer_must_be_supplied(self) -> None:
        model = TinyLlama()
        path = self.write(model, {"tokenizer.ggml.pre": None})
        self.assert_refused(generate(path, "Hello"), "tokenizer.ggml.pre", "--pre-tokenizer")
        result = generate(path, "Hello", "--pre-tokenizer", "gpt-2", "--tokens", 6)
        self.assertEqual(self.output(result), model.greedy(b"Hello", 6).decode(errors="replace"))
        self.assert_refused(generate(path, "a", "--pre-tokenizer", "new"), '"new"', "smollm")
        folder = model.save(self.scratch())
        self.assert_refused(generate(folder, "a", "--pre-tokenizer", "gpt-2"), "is for GGUF")

    def test_refusals(self) -> None:
        model = TinyLlama()
        for words, keys in [
            ('"gemma?"', {"general.architecture": "gemma\n"}),
            ("experts", {"llama.expert_count": 8}),
            ('"yarn"', {"llama.rope.scaling.type": "yarn"}),
            ("differ", {"llama.rope.scale_linear": 2.0, "llama.rope.scaling.factor": 4.0}),
            ("attn_factor", {"llama.rope.scaling.attn_factor": 2.0}),
            ("attention.causal", {"llama.attention.causal": False}),
            (
                'token_type" is missing',
                {"tokenizer.ggml.token_type": None, "tokenizer.ggml.tokens": ["<s>", "a"]},
            ),
            ("dimension_count", {"llama.rope.dimension_count": 8}),
            ('"llama.block_count" is missing', {"llama.block_count": None}),
            ('head_count" must be a number', {"llama.attention.head_count": [4, 4]}),
            ("lack blk.2.", {"llama.block_count": 10**9}),
            ('hold "blk.1.', {"llama.block_count": 1}),
            ("but the metadata implies [128, 64]", {"llama.feed_forward_length": 128}),
            ("no tokenizer", {"tokenizer.ggml.tokens": None}),
            ('tokenizer is "bert"', {"tokenizer.ggml.model": "bert"}),
            ('"new" is not supported', {"tokenizer.ggml.pre": "new"}),
            ("not the id of a token", {"tokenizer.ggml.eos_token_id": 256}),
            ("a number for each token", {"tokenizer.ggml.token_type": [1]}),
        ]:
            with self.subTest(keys):
                self.assert_refused(generate(self.write(model, keys), "a"), words)
        path = self.write(model)
        path.write_bytes(path.read_bytes()[:-1000])
        self.assert_refused(generate(path, "a"), "model.gguf", "cut short")

    def test_tenon_info_lists_it(self) -> None:
        keys = {"note": "a\n\x1b[2J" + "é" * 99}
        path = quantized(self.write(TinyLlama(), keys), "IQ4_NL")
        lines = [" ".join(line.split()) for line in self.output(run("INFO", path)).splitlines()]
        self.assertTrue(lines[0].startswith("gguf: 21 tensors, "), lines[0])
        for line in [
            "llama.attention.layer_norm_rms_epsilon f32 1e-06",
            'note text "a\\n\\x1b[2J' + "é" * 37 + '"... (204 bytes)',
            "tokenizer.ggml.token_type i32 [1, 1, 1, 1, 1, 1, ... 256 in all]",
            "blk.0.attn_norm.weight f32 [64]",
            "blk.1.ffn_up.weight IQ4_NL [96, 64] can't be loaded",
        ]:
            self.assertIn(line, lines)
        self.assert_refused(generate(path, "a"), "IQ4_NL", "a type that Tenon lacks")
        self.assert_refused(run("INFO", path.parent), "is a folder")


def sentencepiece_keys() -> Json:
    """Pieces of up to four letters with tied scores, as a vocabulary's runs of spaces have."""
    rng = random.Random(2)
    pieces = list("▁abcest'é重1")
    for _ in range(600):
        piece = rng.choice(pieces) + rng.choice(pieces)
        pieces += [piece] if len(piece) <= 4 and piece not in pieces else []
    kinds = {"<unk>": TokenType.UNKNOWN, "<s>": TokenType.CONTROL, "</s>": TokenType.CONTROL}
    kinds |= {f"<0x{byte:02X}>": TokenType.BYTE for byte in range(256)}
    kinds |= {"<|mark|>": TokenType.USER_DEFINED} | dict.fromkeys(pieces, TokenType.NORMAL)
    return {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": list(kinds),
        "tokenizer.ggml.token_type": [int(kind) for kind in kinds.values()],
        "tokenizer.ggml.scores": [-float(rng.randrange(30)) for _ in kinds],
    }


def mixed_text(*special: str) -> str:
    parts = [*"abcest   '\n1é重", "ab", "The", "HTML", "'S", "'ll", "12345", "\r\n", "\t", "..."]
    parts += ["😀", "$+", "/", "한글", "٣", *special]
    return "".join(random.Random(3).choices(parts, k=4000))


class Tokenizers(Case):
    def assert_like_llama_cpp(self, keys: Json, text: str) -> str:
        """Returns what the ids decode to."""
        path = write_gguf(self.scratch() / "vocabulary.gguf", TinyLlama().config, {}, keys)
        flags = ["--ids", "--stdin", "--no-escape", "--log-disable"]
        theirs = json.loads(llama_tool("tokenize", "--model", path, *flags, stdin=text))
        ours = self.output(run("TOKENIZE", "encode", path, stdin=text.encode().hex() + "\n"))
        self.assertTrue([int(token) for token in ours.split()] == theirs, "the ids differ")
        return bytes.fromhex(self.output(run("TOKENIZE", "decode", path, stdin=ours))).decode()

    def test_sentencepiece(self) -> None:
        keys, text = sentencepiece_keys(), mixed_text()
        self.assertEqual(self.assert_like_llama_cpp(keys, text), "<s> " + text)
        text = mixed_text("<s>", "</s>", "<|mark|>")
        self.assert_like_llama_cpp(keys, text)
        keys |= {"tokenizer.ggml.add_space_prefix": False, "tokenizer.ggml.add_bos_token": False}
        self.assertEqual(self.assert_like_llama_cpp(keys, text), text)

    def test_sentencepiece_guesses_nothing(self) -> None:
        def encode(tokens: dict[str, TokenType], text: str) -> CompletedProcess[bytes]:
            keys = {
                "tokenizer.ggml.model": "llama",
                "tokenizer.ggml.tokens": list(tokens),
                "tokenizer.ggml.token_type": [int(kind) for kind in tokens.values()],
                "tokenizer.ggml.scores": [0.0] * len(tokens),
            }
            path = write_gguf(self.scratch() / "vocabulary.gguf", TinyLlama().config, {}, keys)
            return run("TOKENIZE", "encode", path, stdin=text.encode().hex() + "\n")

        tokens = {"▁": TokenType.NORMAL, "a": TokenType.NORMAL, "<0xC3>": TokenType.BYTE}
        self.assert_refused(encode(tokens, "a"), "bos_token_id")
        tokens["<s>"] = TokenType.CONTROL
        self.assertEqual(self.output(encode(tokens, "a")).split(), ["3", "0", "1"])
        self.assert_refused(encode(tokens, "é"), "0xC3 0xA9")

    def test_each_way_of_cutting_words(self) -> None:
        tokenizer = dense_file()
        # No merge makes this one.
        tokenizer["model"]["vocab"][spell("The")] = len(tokenizer["model"]["vocab"])
        bos, text = add_token(tokenizer, "<é>"), mixed_text("<é>")
        names = ["llama-bpe", "smaug-bpe", "qwen2", "tekken", "smollm", "gpt-2", "deepseek-coder"]
        for pre in [*names, "default"]:
            with self.subTest(pre):
                keys = byte_level_keys(tokenizer, pre) | {"tokenizer.ggml.bos_token_id": bos}
                lead = "<é>" if pre in ["llama-bpe", "tekken"] else ""
                # In tekken's pattern, llama.cpp knows the case of only the ASCII letters.
                own = re.sub("[重한글]|é(?!>)", "", text) if pre == "tekken" else text
                self.assertEqual(self.assert_like_llama_cpp(keys, own), lead + own)


class SmolLM2(Case):
    def test_it_runs_as_written_and_as_llama_quantize_leaves_it(self) -> None:
        path = write_smollm2(smollm2(), self.scratch() / "f32.gguf")
        for case in CASES:
            ids, logits = self.logits(path, case["prompt"], 4, "")
            self.assertEqual(ids, case["prompt_ids"])
            self.assertEqual(logits.argmax(-1).tolist(), case["greedy_ids"][:4])
            top = logits[0, case["first_top5_ids"]]
            np.testing.assert_allclose(top, case["first_top5_logits"], 0, 1e-3)
        chat = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"
        for kind in ["Q4_0", "Q8_0", "Q4_K_M"]:
            with self.subTest(kind):
                small = quantized(path, kind)
                text = self.output(generate(small, "one, two, three, four,", "--tokens", 7))
                self.assertEqual(text, " five, six, seven, eight")
                self.assertIn("Paris", self.output(generate(small, chat, "--tokens", 12)))
