"""Converts a file between f32 values and quantized blocks with the gguf package.

Usage: gguf_blocks.py quantize|dequantize DTYPE INPUT OUTPUT
"""

import sys

import gguf
import numpy as np


def main() -> None:
    direction, name, source, target = sys.argv[1:]
    kind = gguf.GGMLQuantizationType[name]
    if direction == "quantize":
        # A tiny scale has no finite inverse, which NumPy would warn of.
        with np.errstate(all="ignore"):
            result = gguf.quantize(np.fromfile(source, np.float32), kind)
    else:
        result = gguf.dequantize(np.fromfile(source, np.uint8), kind)
    result.tofile(target)


if __name__ == "__main__":
    main()
