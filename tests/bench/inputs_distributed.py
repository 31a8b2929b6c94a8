"""The distributed checkpoints that the benchmark consolidates.

usage: inputs_distributed.py NAME LAYERS PATH, where NAME is FORMAT-4 or FORMAT-many-RANKS
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
import torch.distributed.checkpoint as dcp
from inputs import model
from measure import BUILD, HERE
from safetensors.numpy import save_file
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

sys.path.append(str(HERE.parent / "fixtures"))
from gloo_ranks import run_on_ranks

TENSORS = 300


def save_on_ranks(tensors: dict[str, torch.Tensor], format_name: str, ranks: int, folder: Path) -> None:
    """Every other matrix is cut into columns."""

    def save() -> None:
        mesh = init_device_mesh("cpu", (ranks,))
        state = {
            name: distribute_tensor(tensor, mesh, [Shard(index % tensor.dim())], src_data_rank=None)
            for index, (name, tensor) in enumerate(tensors.items())
        }
        if format_name == "dcp":
            dcp.save(state, checkpoint_id=folder)
        else:
            dcp.save(state, storage_writer=dcp.HuggingFaceStorageWriter(str(folder), save_distributed=True))

    run_on_ranks(ranks, save)


def save_many_shards(ranks: int, folder: Path) -> None:
    """As torch would, but from one process."""
    folder.mkdir()
    names = [f"model.layers.{index // 10}.part.{index % 10}.weight" for index in range(TENSORS)]
    for rank in range(ranks):
        pieces = dict.fromkeys(names, np.full((4, 4), rank, np.float32))
        offsets = {name: {"saved_offsets": [[4 * rank, 0], [0, 4 * rank]][at % 2]} for at, name in enumerate(names)}
        metadata = {"DCP_SHARDING_INFO": json.dumps(offsets), "DCP_VERSION": "1.0", "format": "pt"}
        save_file(pieces, folder / f"shard-{rank + 1:05}-model-00001-of-00001.safetensors", metadata)


def save_many_distcp(ranks: int, folder: Path) -> None:
    """By ferry, since torch needs a process for each rank."""
    shards = folder.with_name(f"{folder.name}-shards")
    save_many_shards(ranks, shards)
    options = ["--to", "dcp", "--ranks", str(ranks), *(f"--split=*.part.{odd}.*=1" for odd in range(1, 10, 2))]
    subprocess.run([BUILD / "bin/ferry", "convert", shards, f"{folder}/", "-i", f"ranks={ranks}", *options], check=True)
    shutil.rmtree(shards)


def make(name: str, layers: int, path: Path) -> None:
    format_name, _, ranks = name.rpartition("-")
    if format_name == "hf-shards-many":
        save_many_shards(int(ranks), path)
    elif format_name == "dcp-many":
        save_many_distcp(int(ranks), path)
    else:
        save_on_ranks(model(layers), format_name, int(ranks), path)


if __name__ == "__main__":
    make(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
