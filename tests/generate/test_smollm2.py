"""tenon-generate on the real SmolLM2-135M-Instruct."""

import json
import os
import re
import subprocess
import sys
import time
import unittest
from pathlib import Path

import numpy as np
from support import Case, generate, smollm2

CASES = json.loads(Path(__file__).with_name("smollm2-reference.json").read_bytes())["cases"]
BYTES_PER_WEIGHT = {"f32": 4, "bf16": 2, "f16": 2, "q8_0": 34 / 32, "q4_0": 18 / 32}


class SmolLM2(Case):
    def setUp(self) -> None:
        self.folder = smollm2()

    def test_f32_has_the_ids_and_logits_of_transformers(self) -> None:
        for case in CASES:
            with self.subTest(case["prompt"]):
                ids, logits = self.logits(self.folder, case["prompt"], len(case["greedy_ids"]))
                self.assertEqual(ids, case["prompt_ids"])
                self.assertEqual(logits.argmax(-1).tolist(), case["greedy_ids"])
                top = np.argsort(-logits[0])[:5]
                self.assertEqual(top.tolist(), case["first_top5_ids"])
                np.testing.assert_allclose(logits[0, top], case["first_top5_logits"], 0, 1e-3)

    def test_f32_has_the_text_of_transformers(self) -> None:
        for case in CASES:
            result = generate(self.folder, case["prompt"], "--tokens", len(case["greedy_ids"]))
            self.assertEqual(self.output(result), case["text"])

    def test_16_bit_weights_write_the_same_text(self) -> None:
        case = CASES[0]
        for dtype in ["bf16", "f16"]:
            result = generate(self.folder, case["prompt"], "--tokens", 24, "--dtype", dtype)
            self.assertEqual(self.output(result), case["text"], dtype)

    def test_quantized_weights_write_sense(self) -> None:
        for dtype in ["q8_0", "q4_0"]:
            for prompt, answer in [
                ("one, two, three, four,", " five, six, seven, eight"),
                ("A compiler turns source code into", " machine code"),
                ("In 1969, the first humans landed on", " the moon"),
            ]:
                result = generate(self.folder, prompt, "--tokens", 12, "--dtype", dtype)
                self.assertEqual(self.output(result).lower()[: len(answer)], answer, dtype)

    def test_it_ends_by_itself(self) -> None:
        chat = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"
        result = generate(self.folder, chat, "--tokens", 400, "--dtype", "f16")
        text = self.output(result)
        self.assertIn("Paris", text)
        self.assertNotIn("<|im_end|>", text)
        self.assertLess(int(re.findall(rb"decode: (\d+) tokens", result.stderr)[0]), 399)

    @unittest.skipUnless(sys.platform == "linux", "it reads /proc")
    def test_the_file_is_mapped_only_if_it_is_used_as_stored(self) -> None:
        weights = str((self.folder / "model.safetensors").resolve())
        for dtype in ["f32", "bf16"]:
            command = [os.environ["TENON_TEST_GENERATE"], "--model", str(self.folder)]
            command += ["--prompt", "A", "--tokens", "1", "--dtype", dtype, "--backend", "cpu"]
            is_mapped = False
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
                while child.poll() is None:
                    is_mapped |= weights in Path(f"/proc/{child.pid}/maps").read_text()
                    time.sleep(0.002)
            self.assertEqual((child.returncode, is_mapped), (0, dtype == "bf16"))

    def test_peak_memory(self) -> None:
        file_bytes = (self.folder / "model.safetensors").stat().st_size
        prompt = "The river runs past the old mill and on to the sea. " * 80
        for dtype, weight_bytes in BYTES_PER_WEIGHT.items():
            command = [os.environ["TENON_TEST_GENERATE"], "--model", str(self.folder)]
            command += ["--prompt", prompt, "--tokens", "8", "--dtype", dtype]
            with self.subTest(dtype), subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
                _, status, usage = os.wait4(child.pid, 0)
                self.assertEqual(status, 0)
                peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
                print(f"{dtype}: peak {peak / 1e6:.0f} MB")
                # The file is bf16, so it holds half as many weights as bytes.
                self.assertLess(peak, file_bytes + file_bytes / 2 * weight_bytes + 150e6)
