"""Saved the files in this folder through the library of Tenon 1.0. They are never written again.

Usage: write.py LIBTENON FOLDER
"""

import ctypes
import re
import struct
import sys
from ctypes import byref, c_char_p, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

LIBRARY = ctypes.CDLL(sys.argv[1])
LIBRARY.tenon_last_error.restype = LIBRARY.tenon_version.restype = c_char_p
HEADER = (Path(__file__).parent / "../../abi/1.0/tenon.h").read_text()

DENSE = {"bool": "?", "i8": "b", "i16": "h", "i32": "i", "i64": "q", "u8": "B", "u16": "H"}
DENSE |= {"u32": "I", "u64": "Q", "f16": "e", "bf16": "f", "f32": "f", "f64": "d"}
# The bytes of 256 elements.
BLOCKS = {"q4_0": 144, "q4_1": 160, "q5_0": 176, "q5_1": 192, "q8_0": 272}
BLOCKS |= {"q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210}


class SaveOptions(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("keys", c_void_p), ("values", c_void_p), ("count", c_size_t)]


def call(name: str, *arguments: Any) -> None:
    if getattr(LIBRARY, "tenon_" + name)(*arguments) != 0:
        raise RuntimeError(LIBRARY.tenon_last_error().decode())


def make(name: str, *arguments: Any) -> int:
    handle = c_uint64()
    call(name, *arguments, byref(handle))
    return handle.value


def array(kind: Any, items: list[Any]) -> Any:
    return (kind * len(items))(*items)


def tensor(dtype: str, shape: list[int], data: bytes) -> int:
    number = int(re.findall(rf"TENON_{dtype.upper()} = (\d+)", HEADER)[0])
    cpu, sizes = c_uint64(make("backend_open", b"cpu")), array(c_int64, shape)
    rank, size = c_size_t(len(shape)), c_size_t(len(data))
    return make("tensor_from", cpu, number, sizes, rank, data, size)


def samples(dtype: str) -> list[float]:
    if dtype == "bool":
        return [1, 0, 0, 1, 1, 0]
    if "f" in dtype:
        return [-1.5, 0.15625, 0, float("inf"), 100, -(2**-10)]
    top = 2 ** (int(dtype[1:]) - 1)
    return [*([top, 255] if dtype[0] == "u" else [-top, -1]), 0, 1, 100, top // 2]


def dense(dtype: str, shape: list[int], count: int = 6) -> int:
    items = [struct.pack("<" + DENSE[dtype], value) for value in samples(dtype)[:count]]
    return tensor(dtype, shape, b"".join(item[2:] if dtype == "bf16" else item for item in items))


def number(dtype: str, shape: list[int], count: int) -> int:
    return make("value_from_tensor", c_uint64(dense(dtype, shape, count)))


def text(content: bytes) -> int:
    return make("value_from_text", content, c_size_t(len(content)))


def items(*values: int) -> int:
    return make("value_from_items", array(c_uint64, list(values)), c_size_t(len(values)))


def save(name: str, tensors: dict[str, int], metadata: dict[str, int]) -> None:
    def columns(table: dict[str, int]) -> tuple[Any, Any]:
        names = array(c_char_p, [key.encode() for key in table])
        return names, array(c_uint64, list(table.values()))

    keys, values = columns(metadata)
    places = ctypes.addressof(keys), ctypes.addressof(values)
    options = SaveOptions(ctypes.sizeof(SaveOptions), *places, len(metadata))
    path = bytes(Path(sys.argv[2]) / name)
    call("save", path, 0, *columns(tensors), c_size_t(len(tensors)), byref(options))


def main() -> None:
    assert LIBRARY.tenon_version() == b"1.0.0" and LIBRARY.tenon_abi_version() == 1
    plain = {dtype: dense(dtype, [2, 3]) for dtype in DENSE}
    shapes = {"scalar": dense("f32", [], 1), "empty": dense("f32", [0, 3], 0)}
    shapes["rank-8"] = dense("f32", [1, 2, 1, 1, 1, 1, 3, 1])
    for name, x in (plain | shapes).items():
        if name != "bf16":
            save(f"{name}.npy", {"": x}, {})

    shapes['"é\\重み\n'] = dense("f32", [6])
    texts = {"": text(b""), 'text "é"\n': text("重み\0\\".encode())}
    save("all.safetensors", plain | shapes, texts)

    signed = {dtype: x for dtype, x in plain.items() if dtype[0] != "u" and dtype != "bool"}
    for dtype, size in BLOCKS.items():
        signed[dtype] = tensor(dtype, [2, 256], bytes((37 * i + 5) % 89 for i in range(2 * size)))
    metadata = texts | {"bytes": text(b"\xff\xc3"), "no items": items()}
    for dtype in DENSE:
        if "f16" not in dtype:
            metadata |= {dtype: number(dtype, [], 1), f"{dtype} list": number(dtype, [6], 6)}
    metadata["no numbers"] = number("i16", [0], 0)
    metadata["texts"] = items(text(b"a"), text(b""), text(b"\xfe"))
    metadata["nested"] = items(number("u8", [2], 2), items(items(text(b"deep"))))
    save("all.gguf", signed | shapes, metadata)
    alignment = make("value_from_tensor", c_uint64(tensor("u32", [], struct.pack("<I", 256))))
    save("aligned.gguf", {"i8": plain["i8"], "f64": plain["f64"]}, {"general.alignment": alignment})


if __name__ == "__main__":
    main()
