"""Writes a file with the safetensors package. Every tensor counts 0, 1, 2, ... unless it is bool.

Usage: write_safetensors.py OUTPUT
"""

import sys

import numpy as np
import safetensors

DTYPES = {
    "bool": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "u8": np.uint8,
    "u16": np.uint16,
    "u32": np.uint32,
    "u64": np.uint64,
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
}


def spec(array: np.ndarray, dtype: str | None = None) -> safetensors.TensorSpec:
    return safetensors.TensorSpec(
        dtype=dtype or array.dtype.name,
        shape=array.shape,
        data_ptr=array.ctypes.data,
        data_len=array.nbytes,
    )


def main() -> None:
    counting = np.arange(6).reshape(2, 3)
    arrays = {name: counting.astype(dtype) for name, dtype in DTYPES.items()}
    arrays |= {
        # NumPy has neither of these types, so they are given as bits.
        "bf16": (counting.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16),
        "fp8": counting.astype(np.uint8),
        "scalar": np.zeros((), np.float32),
        "empty": np.zeros((0, 3), np.float32),
        "large": np.arange(300 * 400, dtype=np.float32).reshape(300, 400),
        "poids.é.重み": np.arange(2, dtype=np.float32),
    }
    dtypes = {"bf16": "bfloat16", "fp8": "float8_e4m3fn"}
    specs = {name: spec(array, dtypes.get(name)) for name, array in arrays.items()}
    safetensors.serialize_file(specs, sys.argv[1], metadata={"format": "np"})


if __name__ == "__main__":
    main()
