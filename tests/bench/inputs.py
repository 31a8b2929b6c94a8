"""The checkpoints that the benchmark converts, written by the real libraries.

usage: inputs.py NAME LAYERS PATH
"""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

WIDTH = 2048
HIDDEN = 5632
VOCABULARY = 32000


def model(layers: int) -> dict[str, torch.Tensor]:
    """F32 weights in the shapes of a small Llama: 0.26 GB, and 0.21 GB more for each layer."""
    shapes: dict[str, tuple[int, ...]] = {"embed.weight": (VOCABULARY, WIDTH)}
    for layer in range(layers):
        shapes |= {f"layers.{layer}.attention.{part}.weight": (WIDTH, WIDTH) for part in "qkvo"}
        shapes |= {f"layers.{layer}.mlp.{part}.weight": (HIDDEN, WIDTH) for part in ("gate", "up")}
        shapes |= {f"layers.{layer}.mlp.down.weight": (WIDTH, HIDDEN), f"layers.{layer}.norm.weight": (WIDTH,)}
    torch.manual_seed(0)
    return {name: torch.empty(shape).normal_(std=0.02) for name, shape in shapes.items()}


def save_shards(tensors: dict[str, torch.Tensor], folder: Path, count: int = 3) -> None:
    folder.mkdir()
    weight_map = {
        name: f"model-{index * count // len(tensors) + 1:05}-of-{count:05}.safetensors"
        for index, name in enumerate(tensors)
    }
    for file in set(weight_map.values()):
        save_file({name: tensors[name] for name in tensors if weight_map[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))
    (folder / "config.json").write_text(json.dumps({"model_type": "llama"}))


def many(count: int) -> dict[str, torch.Tensor]:
    return {f"model.layers.{index // 1000}.experts.{index % 1000}.weight": torch.ones(2, 2) for index in range(count)}


def make(name: str, layers: int, path: Path) -> None:
    if name.startswith("many-"):
        tensors = many(int(name.removeprefix("many-").partition(".")[0]))
    elif name == "transposed.pt":
        tensors = {key: tensor.t() for key, tensor in model(layers).items()}
    elif name == "tenth.pt":
        tensors = {key: tensor[: len(tensor) // 10].clone() for key, tensor in model(layers).items()}
    elif name == "one-tensor.pt":
        tensors = {"all": torch.cat([tensor.flatten() for tensor in model(layers).values()])}
    else:
        tensors = model(layers)

    if name == "sharded":
        save_shards(tensors, path)
    elif name.endswith(".safetensors"):
        save_file(tensors, path)
    else:
        torch.save(tensors, path, _use_new_zipfile_serialization=name != "stream.pt")


if __name__ == "__main__":
    make(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
