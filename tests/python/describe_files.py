"""Reads each FILE with its format's own package, and writes all that it holds to FILE.txt.

Usage: describe_files.py FILE...

A line is "key NAME VALUES" or "tensor NAME TYPE SHAPE BYTES". Names, texts and row-major
little-endian data are in hex. A type is in Tenon's spelling, or "lacking" with no bytes.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
import safetensors

NUMPY_TYPES = {"b1": "bool"} | {
    f"{kind}{size}": f"{kind}{8 * size}" for kind in "iuf" for size in [1, 2, 4, 8]
}
QUANTIZED = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q2_k", "q3_k", "q4_k", "q5_k", "q6_k"]
TYPES = [*NUMPY_TYPES.values(), "bf16", *QUANTIZED]


def tensor(name: str, kind: str, shape: list[int], data: bytes) -> str:
    kind, data = (kind.lower(), data) if kind.lower() in TYPES else ("lacking", b"")
    return f"tensor {name.encode().hex()} {kind} {list(shape)} {data.hex()}"


def key(name: str, leaves: list[tuple[str, bytes]]) -> str:
    return f"key {name.encode().hex()}" + "".join(f" {kind}:{data.hex()}" for kind, data in leaves)


def read_numpy(path: Path) -> Iterator[str]:
    # The tests wrote these files themselves.
    loaded = np.load(path, allow_pickle=True)
    for name, array in [("", loaded)] if path.suffix == ".npy" else loaded.items():
        kind = NUMPY_TYPES.get(array.dtype.str[1:], "")
        data = array.byteswap() if array.dtype.byteorder == ">" else array
        yield tensor(name, kind, array.shape, data.tobytes())


def read_safetensors(path: Path) -> Iterator[str]:
    with safetensors.safe_open(path, "np") as file:
        for name, text in (file.metadata() or {}).items():
            yield key(name, [("text", text.encode())])
    for name, found in safetensors.deserialize(path.read_bytes()):
        yield tensor(name, found["dtype"], found["shape"], found["data"])


def read_index(path: Path) -> Iterator[str]:
    index = json.loads(path.read_bytes())
    for name, number in index["metadata"].items():
        yield key(name, [("i64", np.int64(number).tobytes())])
    shards = [path.with_name(file) for file in index["weight_map"].values()]
    yield from {line for shard in shards for line in read_safetensors(shard)}


def leaves(parts: Iterator[np.ndarray], kind: int) -> list[tuple[str, bytes]]:
    """The package gives a nested list only as the sequence of its encoded parts."""
    first = next(parts)
    if kind == gguf.GGUFValueType.ARRAY:
        return [leaf for _ in range(next(parts)[0]) for leaf in leaves(parts, first[0])]
    if kind == gguf.GGUFValueType.STRING:
        return [("text", next(parts).tobytes())]
    return [(NUMPY_TYPES[first.dtype.str[1:]], first.tobytes())]


def read_gguf(path: Path) -> Iterator[str]:
    reader = gguf.GGUFReader(path)
    for name, field in reader.fields.items():
        if not name.startswith("GGUF."):
            yield key(name, leaves(iter(field.parts[3:]), field.types[0]))
    for found in reader.tensors:
        shape = found.shape.tolist()[::-1]
        yield tensor(found.name, found.tensor_type.name, shape, found.data.tobytes())


READERS = {
    ".npy": read_numpy,
    ".npz": read_numpy,
    ".safetensors": read_safetensors,
    ".json": read_index,
    ".gguf": read_gguf,
}

if __name__ == "__main__":
    for argument in sys.argv[1:]:
        lines = sorted(READERS[Path(argument).suffix](Path(argument)))
        Path(argument + ".txt").write_text("\n".join(lines))
