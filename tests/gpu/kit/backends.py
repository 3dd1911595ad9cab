"""Lists a libtenon's backends. It is run as a process of its own, which takes the drivers with it.

backends.py LIBRARY     prints a JSON list
"""

import ctypes
import json
import sys


class Info(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        ("name", ctypes.c_char_p),
        ("device", ctypes.c_char_p),
        ("architecture", ctypes.c_char_p),
        ("features", ctypes.c_char_p),
        ("reason", ctypes.c_char_p),
    )


def main() -> None:
    library, count = ctypes.CDLL(sys.argv[1]), ctypes.c_size_t()
    assert library.tenon_backend_count(ctypes.byref(count)) == 0
    texts = ["name", "device", "architecture", "reason"]
    backends = []
    for index in range(count.value):
        # The whole struct is longer than the fields that we read.
        info = Info.from_buffer(bytearray(72))
        info.struct_size = 72
        assert library.tenon_backend_at(ctypes.c_size_t(index), ctypes.byref(info)) == 0
        backends.append({name: getattr(info, name).decode() for name in texts})
    print(json.dumps(backends, indent=1))


if __name__ == "__main__":
    main()
