"""An unmodified llama.cpp, with and without the plugin. ctest sets the variables read here."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gguf_files import llama_program, quantized, write_smollm2
from support import smollm2
from test_gguf import GgufCase
from tiny_llama import TinyLlama

ROOT = Path(__file__).resolve().parents[2]
# llama.cpp reads GGML_BACKEND_PATH when it loads its own backends as plugins, or for these options.
AS_DEVICE = ["--device", os.environ.get("TENON_TEST_GGML_DEVICE", "TENON_CPU")]
AS_ACCELERATOR = ["--device", "none", "--override-tensor", "^$=CPU"]
MODES = [AS_DEVICE] if "TENON_TEST_GGML_DEVICE" in os.environ else [AS_DEVICE, AS_ACCELERATOR]


@dataclass
class Run:
    """llama.cpp prints from a thread that it doesn't wait for, so the end of both may be lost."""

    output: bytes
    log: str

    def count(self, what: str) -> int:
        """The graphs, or the nodes of one op, that the plugin computed."""
        return sum(map(int, re.findall(rf"tenon: ggml: \w+ ran (\d+) {what}\n", self.log)))


def llama(name: str, plugin: str | None, *arguments: Any) -> Run:
    settings = {key: value for key, value in os.environ.items() if key != "GGML_BACKEND_PATH"}
    if plugin:
        settings |= {"GGML_BACKEND_PATH": os.environ[f"TENON_TEST_{plugin}"], "TENON_LOG": "1"}
    command = [llama_program(name), "--threads", "1", "--no-warmup", *map(str, arguments)]
    result = subprocess.run(
        command, env=settings, stdin=subprocess.DEVNULL, capture_output=True, timeout=800
    )
    run = Run(result.stdout, result.stderr.decode(errors="replace"))
    if result.returncode != 0:
        raise AssertionError(f"status {result.returncode}: {run.log[-3000:]}")
    return run


def surprises(path: Path) -> np.ndarray:
    """Minus the log probability of each scored token, from llama-perplexity's saved logits."""
    length, vocabulary, chunks = np.fromfile(path, np.int32, 3, offset=8).tolist()
    tokens = np.fromfile(path, np.int32, chunks * length, offset=20).reshape(chunks, length)
    scored = tokens[:, length // 2 + 1 :].ravel()
    row = np.dtype([("scale", "f4"), ("least", "f4"), ("steps", "u2", vocabulary + vocabulary % 2)])
    rows = np.memmap(path, row, "r", offset=20 + tokens.nbytes)
    assert len(rows) == len(scored) > 0
    return -(rows["least"] + rows["scale"] * rows["steps"][np.arange(len(rows)), scored])


class LlamaCase(GgufCase):
    def score(self, plugin: str | None, *arguments: Any) -> tuple[Run, np.ndarray]:
        saved = self.scratch() / "logits"
        run = llama("perplexity", plugin, "--save-all-logits", saved, *arguments)
        return run, surprises(saved)

    def with_plugin(self, drift: float, *arguments: Any) -> list[Run]:
        """A run in each mode. `drift` bounds the root mean square change of a token's surprise."""
        plain, wanted = self.score(None, "--device", "none", *arguments)
        self.assertEqual(plain.count("graphs"), 0)
        runs = []
        for mode in MODES:
            run, got = self.score("PLUGIN", *mode, *arguments)
            ours, theirs = np.exp([got.mean(), wanted.mean()])
            change = np.sqrt(np.mean((got - wanted) ** 2))
            print(f"Perplexity {ours:.3f}, and without the plugin {theirs:.3f}; drift {change:.4f}")
            self.assertLess(abs(ours / theirs - 1), 0.01)
            self.assertLess(change, drift)
            runs.append(run)
        return runs


class RealModel(LlamaCase):
    def test_perplexity(self) -> None:
        folder = self.scratch()
        model = quantized(write_smollm2(smollm2(), folder / "model.gguf"), "Q4_0")
        text = folder / "text.txt"
        text.write_text(
            "".join((ROOT / it).read_text() for it in ["benches/model/text.txt", "LICENSE-APACHE"])
        )
        chunks, layers = 5, 30
        sizes = ["--ctx-size", 512, "--batch-size", 512, "--chunks", chunks]
        for run in self.with_plugin(0.15, "--model", model, "--file", text, *sizes):
            self.assertEqual(run.count("MUL_MAT"), chunks * (7 * layers + 1))
            # By default llama.cpp keeps flash attention on, and the plugin gets each graph whole.
            self.assertEqual(run.count("FLASH_ATTN_EXT"), chunks * layers)
            self.assertEqual(run.count("RMS_NORM"), chunks * (2 * layers + 1))
            self.assertLessEqual(run.count("graphs"), chunks)


class SmallModel(LlamaCase):
    """Two layers of seeded weights."""

    def setUp(self) -> None:
        sizes = {"hidden_size": 256, "intermediate_size": 256, "num_key_value_heads": 2}
        self.source = self.write(TinyLlama(**sizes, attention_bias=True))
        self.text = ["--file", ROOT / "LICENSE-MIT", "--ctx-size", 64, "--chunks", 8]

    def test_options(self) -> None:
        model = quantized(self.source, "Q4_K_M")
        for options, op in [
            (["--batch-size", 64, "--flash-attn", "off"], "SOFT_MAX"),
            (["--cache-type-k", "q8_0", "--cache-type-v", "q8_0"], "FLASH_ATTN_EXT"),
            (["--batch-size", 64, "--ubatch-size", 1, "--no-mmap"], "FLASH_ATTN_EXT"),
            (["--kv-unified", "--rope-scaling", "yarn", "--rope-scale", 4], "FLASH_ATTN_EXT"),
        ]:
            with self.subTest(options):
                for run in self.with_plugin(0.05, "--model", model, *self.text, *options):
                    self.assertGreater(min(run.count(op), run.count("MUL_MAT")), 0)

    def test_a_type_that_tenon_lacks_stays_with_ggml(self) -> None:
        model = quantized(self.source, "IQ4_NL")
        for run in self.with_plugin(0.05, "--model", model, *self.text):
            self.assertGreater(run.count("graphs"), 8)

    def test_a_recurrent_model(self) -> None:
        """llama.cpp clears and writes a Mamba's states in place, and ggml computes its scan."""
        model, random = TinyLlama(hidden_size=32), np.random.default_rng(0)
        shapes = {"attn_norm.weight": [32], "ssm_in.weight": [128, 32], "ssm_out.weight": [32, 64]}
        shapes |= {"ssm_conv1d.weight": [64, 4], "ssm_conv1d.bias": [64], "ssm_x.weight": [34, 64]}
        shapes |= {"ssm_dt.weight": [64, 2], "ssm_dt.bias": [64], "ssm_a": [64, 16], "ssm_d": [64]}
        weights = {name: random.uniform(-1, 1, it).astype("f4") for name, it in shapes.items()}
        weights["ssm_a"] -= 1
        model.weights = {name: it for name, it in model.weights.items() if "layers" not in name}
        model.weights |= {f"blk.0.{name}": it for name, it in weights.items()}
        keys = {"context_length": 64, "embedding_length": 32, "block_count": 1}
        keys |= {"ssm.conv_kernel": 4, "ssm.inner_size": 64, "ssm.state_size": 16}
        keys |= {"ssm.time_step_rank": 2, "attention.layer_norm_rms_epsilon": 1e-5}
        keys = {f"mamba.{key}": it for key, it in keys.items()} | {"general.architecture": "mamba"}
        for run in self.with_plugin(0.01, "--model", self.write(model, keys), *self.text):
            self.assertGreater(min(run.count("CPY"), run.count("MUL_MAT")), 0)

    def test_generating_past_the_end_of_the_context(self) -> None:
        """llama.cpp then turns the cached keys in place."""
        options = ["--model", self.source, "--prompt", "abc" * 80, "--ctx-size", 256]
        options += ["--predict", 96, "--context-shift", "--temp", 0, "--ignore-eos", "-no-cnv"]
        options += ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
        theirs = llama("completion", None, "--device", "none", *options).output
        for mode in MODES:
            ours = llama("completion", "PLUGIN", *mode, *options)
            # The shift is at token 256. The prompt's 240 are a byte each, and no token is over two.
            self.assertGreater(min(len(ours.output), len(theirs)), 240 + 2 * 24)
            self.assertEqual(ours.output[: len(theirs)], theirs[: len(ours.output)])
            self.assertEqual(ours.count("ROPE"), ours.count("SET_ROWS") + 2)
            self.assertGreater(ours.count("recorded graphs"), 48)

    def test_a_plugin_for_another_ggml_is_refused(self) -> None:
        if not os.environ.get("TENON_TEST_OTHER_PLUGIN") or os.environ.get("GGML_SOURCE"):
            self.skipTest("no plugin is known to have been built for another ggml")
        run, _ = self.score("OTHER_PLUGIN", *AS_ACCELERATOR, "--model", self.source, *self.text)
        self.assertIn("Build the plugin against this program's source", run.log)
        self.assertEqual(run.count("graphs"), 0)
