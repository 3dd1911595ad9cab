"""tenon-generate on MLX, with the real SmolLM2-135M-Instruct."""

import json
from pathlib import Path

from support import Case, generate, smollm2

REFERENCE = Path(__file__).parent.parent / "generate" / "smollm2-reference.json"
CASE = json.loads(REFERENCE.read_bytes())["cases"][0]


class Mlx(Case):
    def test_it_writes_the_first_tokens_of_transformers(self) -> None:
        expected = " machine code.\n"
        self.assertTrue(CASE["text"].startswith(expected))
        for dtype in ["f32", "q8_0"]:
            flags = ["--tokens", 4, "--dtype", dtype, "--backend", "mlx"]
            self.assertEqual(self.output(generate(smollm2(), CASE["prompt"], *flags)), expected)
