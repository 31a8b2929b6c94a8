"""The benchmark's FP8 model and its BF16 twin, and dequantising with torch, which prints its seconds.

usage: fp8.py fp8.safetensors|bf16.safetensors LAYERS PATH
       fp8.py peer SRC DST
"""

import sys
import time

import torch
from inputs import model
from safetensors.torch import load_file, save_file

BLOCK = 128


def in_blocks(weight: torch.Tensor) -> torch.Tensor:
    return weight.view(weight.shape[0] // BLOCK, BLOCK, -1, BLOCK)


def make(name: str, layers: int, path: str) -> None:
    tensors = {}
    for key, weight in model(layers).items():
        if weight.ndim == 1 or name.startswith("bf16"):
            tensors[key] = weight.bfloat16()
            continue
        scale = in_blocks(weight).abs().amax((1, 3), keepdim=True) / 448
        tensors[key] = (in_blocks(weight) / scale).view(weight.shape).to(torch.float8_e4m3fn)
        tensors[f"{key}_scale_inv"] = scale[:, 0, :, 0].contiguous()
    save_file(tensors, path)


def dequantise(source: str, destination: str) -> None:
    tensors = load_file(source)
    for key in [key for key in tensors if f"{key}_scale_inv" in tensors]:
        scale = tensors.pop(f"{key}_scale_inv")[:, None, :, None]
        tensors[key] = in_blocks(tensors[key].float()).mul_(scale).view(tensors[key].shape).bfloat16()
    save_file(tensors, destination)


if __name__ == "__main__":
    if sys.argv[1] == "peer":
        start = time.perf_counter()
        dequantise(sys.argv[2], sys.argv[3])
        print(time.perf_counter() - start)
    else:
        make(sys.argv[1], int(sys.argv[2]), sys.argv[3])
