"""The MLX plugin, in an installed tree that has been moved."""

import sys

from consumer import Installed, run
from tiny_llama import TinyLlama


class Plugin(Installed):
    def test_it_runs_a_model(self) -> None:
        model = TinyLlama()
        # A Mac finds the plugin beside the library.
        named = "" if sys.platform == "darwin" else self.lib / "libtenon-mlx.so"
        flags = "--model", model.save(self.scratch()), "--prompt=Hello", "--tokens=4"
        program = self.prefix / "bin/tenon-generate"
        text = run(program, *flags, "--backend=mlx", TENON_MLX_PLUGIN=named)
        self.assertEqual(text, model.greedy(b"Hello", 4).decode(errors="replace"))
