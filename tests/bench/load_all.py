"""Load every tensor into memory of its own. Prints the seconds that it took without the imports.

usage: load_all.py LOADER PATH woken|idle
"""

import importlib
import mmap
import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

import torch
import ztensor
from measure import BUILD
from safetensors.torch import load_file

sys.path.insert(0, str(BUILD / "python"))
tensorferry = importlib.import_module("tensorferry")

IDLE_SECONDS = 8


def copied(mapped: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name: tensor.clone() for name, tensor in mapped.items()}


def with_ztensor(path: str) -> dict[str, torch.Tensor]:
    with ztensor.open(path) as source:
        return {name: torch.from_dlpack(tensor).clone() for name, tensor in source.items()}


LOADERS: dict[str, Callable[[str], Any]] = {
    "tensorferry": tensorferry.load_file,
    "safetensors-pread": lambda path: load_file(path, backend="pread"),
    "safetensors-mmap": lambda path: copied(load_file(path, backend="mmap")),
    "torch": lambda path: torch.load(path, weights_only=True),
    "torch-mmap": lambda path: copied(torch.load(path, weights_only=True, mmap=True)),
    "ztensor": with_ztensor,
}


def wake_free_memory(size: int) -> None:
    """A virtual machine may lend idle memory back to its host, and taking it again can cost more than any loader.

    The memory is freed again, so each loader still takes all of its own page faults.
    """
    with mmap.mmap(-1, size, mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        for offset in range(0, size, mmap.PAGESIZE):
            memory[offset] = 1


if __name__ == "__main__":
    if sys.argv[3] == "woken":
        wake_free_memory(os.path.getsize(sys.argv[2]))
    else:
        # Else a loader would gain or lose by what the one before it has just freed.
        time.sleep(IDLE_SECONDS)
    start = time.perf_counter()
    tensors = LOADERS[sys.argv[1]](sys.argv[2])
    print(time.perf_counter() - start)
