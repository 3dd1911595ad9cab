"""Writes files with the numpy, safetensors and gguf packages, in every form that they have.

Usage: write_files.py FOLDER
"""

import json
import os
import sys
import zipfile
from pathlib import Path

import gguf
import numpy as np
import safetensors
from gguf import GGMLQuantizationType, GGUFEndian, GGUFValueType
from gguf.scripts.gguf_convert_endian import byteswap_tensors
from numpy.lib.format import write_array
from safetensors.numpy import save_file

RNG = np.random.default_rng(8)
CODES = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
# The blocks that the gguf package's converter lacks, as ggml's own code reads their fields.
STRUCTS = {
    "Q4_1": "f2, f2, V16",
    "Q5_0": "f2, u4, V16",
    "Q5_1": "f2, f2, u4, V16",
    "Q2_K": "V80, f2, f2",
    "Q3_K": "V108, f2",
    "Q5_K": "f2, f2, V172",
}


def noise(code: str, *shape: int) -> np.ndarray:
    """Random bits, so that no misplaced byte goes unnoticed."""
    dtype = np.dtype(code)
    bits = RNG.integers(0, 2 if dtype.kind == "b" else 256, (*shape, dtype.itemsize), np.uint8)
    return bits.view(dtype).reshape(shape)


def shapes() -> dict[str, np.ndarray]:
    return {
        "scalar": noise("f4"),
        "empty": noise("f4", 0, 3),
        "poids.é.重み😀": noise("f4", 2),
        'a/"b"\\\n': noise("i2", 1, 2, 1, 3),
    }


def write_numpy(folder: Path) -> None:
    arrays = shapes() | {
        "fortran": np.asfortranarray(noise("f4", 2, 3, 4)),
        "fortran-big-endian": np.asfortranarray(noise(">i8", 3, 2)),
        "rank-8": noise("u1", *[2] * 8),
        "complex": noise("c8", 2),
        "strings": np.array(["a", "bc"]),
        "dates": np.array(["2020-01-01"], "M8[D]"),
        "objects": np.array([{}, None]),
        "fields": np.zeros(2, [("x]'\"", "f4", (2,)), ("y", [("z", "i1")])]),
    }
    arrays |= {order + code: noise(order + code, 2, 3) for code in CODES for order in "<>"}
    for number, array in enumerate(arrays.values()):
        with (folder / f"{number}.npy").open("wb") as file:
            write_array(file, array, (1 + number % 3, 0))
    with (folder / "unicode-field.npy").open("wb") as file:
        write_array(file, np.zeros(2, [("重み", "f4")]), (3, 0))
    np.savez(folder / "stored.npz", **arrays)
    np.savez_compressed(folder / "compressed.npz", **arrays)
    # Longer than the inflater's window and our buffers, and as compressible as can be.
    np.savez_compressed(folder / "long.npz", noise("u2", 200_000) % 50, np.zeros(3_000_000, "u1"))
    np.savez(folder / "none.npz")
    with (folder / "long-stored.zip").open("wb") as file:
        np.savez(file, x=np.full(1 << 20, 7, "u1"))
    for name, save in [("one-stored.npz", np.savez), ("one-compressed.npz", np.savez_compressed)]:
        save(folder / name, x=np.arange(6, dtype="f4"))
    # What cannot seek gets each member's sizes after its data.
    reader, writer = os.pipe()
    with open(writer, "wb") as pipe:
        np.savez_compressed(pipe, x=noise("f8", 5))
    with open(reader, "rb") as pipe:
        (folder / "piped.npz").write_bytes(pipe.read())


def write_safetensors(folder: Path) -> None:
    arrays = shapes() | {code: noise(code, 2, 3) for code in CODES}
    # NumPy has neither of these types, so they are given as bits.
    arrays |= {"bfloat16": noise("u2", 2, 3), "float8_e4m3fn": noise("u1", 2, 3)}
    specs = {
        name: safetensors.TensorSpec(
            dtype=name if "float" in name else array.dtype.name,
            shape=array.shape,
            data_ptr=array.ctypes.data,
            data_len=array.nbytes,
        )
        for name, array in arrays.items()
    }
    metadata = {"format": "np", "é\t": 'a "quote"\0\\'}
    safetensors.serialize_file(specs, folder / "modèle 重み.safetensors", metadata=metadata)
    save_file({}, folder / "none.safetensors")

    # As in a Hugging Face cache, where each file is a link out of its folder.
    snapshot, blobs = folder / "snapshot", folder / "blobs"
    snapshot.mkdir()
    blobs.mkdir()
    places = {}
    for number, (name, array) in enumerate(shapes().items()):
        places[name] = f"model-{number}.safetensors"
        save_file({name: array}, blobs / str(number), {"format": "np"})
        (snapshot / places[name]).symlink_to(f"../blobs/{number}")
    index = {"metadata": {"total_size": 24}, "weight_map": places}
    (blobs / "index").write_text(json.dumps(index, indent=2))
    (snapshot / "model.safetensors.index.json").symlink_to("../blobs/index")


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_metadata(writer: gguf.GGUFWriter) -> None:
    for kind, dtype in gguf.GGUFReader.gguf_scalar_to_np.items():
        values = noise(np.dtype(dtype).str, 3) if "FLOAT" not in kind.name else RNG.normal(size=3)
        writer.add_key_value(kind.name, values.tolist()[0], kind)
        writer.add_key_value(kind.name + ".list", values.tolist(), GGUFValueType.ARRAY, kind)
    writer.add_string("text.é", "重み\0 and more")
    writer.add_array("texts", ["", "a", b"\xff\xfe", "é"])
    writer.add_array("nested", [[1, 2], ["a"], [[0.5], [1.5, 2.5]]])


def write_gguf(folder: Path) -> None:
    dense = shapes() | {code: noise(code, 2, 3) for code in CODES if code[0] in "if"}
    blocks = {
        kind: noise("u1", 3, 2 * size)
        for kind, (block, size) in gguf.GGML_QUANT_SIZES.items()
        if block > 1 or kind == GGMLQuantizationType.BF16
    }
    for name, options, alignment in [
        ("plain", {}, None),
        ("aligned-1", {}, 1),
        ("aligned-4096", {}, 4096),
        ("split", {"split_max_tensors": 14, "small_first_shard": True}, None),
    ]:
        writer = gguf.GGUFWriter(folder / f"{name}.gguf", "test", **options)
        add_metadata(writer)
        if alignment:
            writer.add_custom_alignment(alignment)
        writer.add_tensor("odd", np.ones(1, "i1"))
        for key, array in dense.items():
            writer.add_tensor(key, array)
        for kind, array in blocks.items():
            writer.add_tensor(kind.name, array, raw_dtype=kind)
        finish(writer)
    content = (folder / "plain.gguf").read_bytes()
    (folder / "version-2.gguf").write_bytes(content[:4] + b"\2" + content[5:])
    finish(gguf.GGUFWriter(folder / "none.gguf", "test"))

    # The same model in both byte orders.
    state = RNG.bit_generator.state
    for order in GGUFEndian:
        RNG.bit_generator.state = state
        writer = gguf.GGUFWriter(folder / f"{order.name}.order", "test", endianess=order)
        add_metadata(writer)
        for key, array in dense.items():
            writer.add_tensor(key, array)
        for kind, swap in byteswap_tensors.items():
            data = blocks[kind].flatten()
            if order == GGUFEndian.BIG:
                for start in range(0, data.size, gguf.GGML_QUANT_SIZES[kind][1]):
                    swap(gguf.ReaderTensor("", kind, None, 0, 0, 0, data, None), start)
            writer.add_tensor(kind.name, data.reshape(3, -1), raw_dtype=kind)
        for name, fields in STRUCTS.items():
            kind = GGMLQuantizationType[name]
            data = blocks[kind].view(fields)
            data = data.byteswap() if order == GGUFEndian.BIG else data
            writer.add_tensor(name, data.view("u1"), raw_dtype=kind)
        finish(writer)


def write_other_archives(folder: Path) -> None:
    array = (folder / "0.npy").read_bytes()
    for name, members, method in [
        ("checkpoint", {"archive/data.pkl": b"\x80\x02}."}, zipfile.ZIP_STORED),
        ("documents", {"notes.txt": b"Some notes"}, zipfile.ZIP_DEFLATED),
        ("bzip2", {"x.npy": array}, zipfile.ZIP_BZIP2),
        ("mixed", {"d/": b"", "d/x.npy": array, "notes.txt": b"Some notes"}, zipfile.ZIP_DEFLATED),
    ]:
        with zipfile.ZipFile(folder / f"{name}.zip", "w", method) as archive:
            for member, content in members.items():
                archive.writestr(member, content)


if __name__ == "__main__":
    for write in [write_numpy, write_safetensors, write_gguf, write_other_archives]:
        write(Path(sys.argv[1]))
