"""Checkpoints of very many tensors, written by the real libraries, and sparse files that declare too much.

usage: inputs_scale.py NAME LAYERS PATH
"""

import gc
import struct
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

DECLARED = 8 << 30


def save_many(count: int, path: Path) -> None:
    """The names are short enough for a million to fit the 100 MB that safetensors allows a header."""
    gc.disable()
    tensors = {f"layers.{index // 1000}.experts.{index % 1000}.weight": torch.ones(2, 2) for index in range(count)}
    (save_file if path.suffix == ".safetensors" else torch.save)(tensors, path)


def zip_end() -> bytes:
    """The end of an archive whose central directory takes all the bytes before it."""
    end64 = b"PK\6\6" + struct.pack("<QHHIIQQQQ", 44, 45, 45, 0, 0, 1, 1, DECLARED - 64, 64)
    return end64 + b"PK\6\7" + struct.pack("<IQI", 0, DECLARED, 1) + b"PK\5\6" + bytes(18)


def save_oversized(path: Path) -> None:
    size = struct.pack("<Q", DECLARED - 1024)
    start, end = {
        ".safetensors": (size + b"{", b""),
        ".pt": (b"PK\3\4", zip_end()),
        ".gguf": (b"GGUF" + struct.pack("<IQQ", 3, 0, 1) + size, b""),
        ".mega": (b"MEGA" + struct.pack("<IQQ", 1, 0, 1) + size, b""),
        ".npy": (b"\x93NUMPY\2\0" + struct.pack("<I", 2**32 - 1), b""),
        ".json": (b'{"weight_map": {', b""),
    }[path.suffix]
    with path.open("wb") as file:
        file.write(start)
        file.truncate(DECLARED)
        file.seek(DECLARED)
        file.write(end)


if __name__ == "__main__":
    stem, destination = sys.argv[1].partition(".")[0], Path(sys.argv[3])
    if stem == "oversized":
        save_oversized(destination)
    else:
        save_many(int(stem.removeprefix("scale-")), destination)
