"""One job done by the peers. Prints the seconds that it took without the imports.

usage: peer.py JOB SRC DST
"""

import json
import sys
import time
from pathlib import Path

import megatensors
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

SHARD_BYTES = 500_000_000


def to_safetensors(source: str, destination: str) -> None:
    tensors = torch.load(source, weights_only=True)
    save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, destination)


def to_torch(source: str, destination: str) -> None:
    torch.save(load_file(source), destination)


def cast(source: str, destination: str, dtype: torch.dtype) -> None:
    save_file({name: tensor.to(dtype) for name, tensor in load_file(source).items()}, destination)


def reshard(source: str, destination: str) -> None:
    shards: list[dict[str, torch.Tensor]] = [{}]
    for file in sorted(Path(source).glob("*.safetensors")):
        for name, tensor in load_file(file).items():
            if shards[-1] and sum(held.nbytes for held in shards[-1].values()) + tensor.nbytes > SHARD_BYTES:
                shards.append({})
            shards[-1][name] = tensor
    folder = Path(destination)
    folder.mkdir()
    for number, shard in enumerate(shards):
        save_file(shard, folder / f"{number}.safetensors")
    weight_map = {name: f"{number}.safetensors" for number, shard in enumerate(shards) for name in shard}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))


def list_names(source: str, _destination: str) -> None:
    with safe_open(source, "pt") as file:
        file.keys()


JOBS = {
    "to-safetensors": to_safetensors,
    "to-torch": to_torch,
    "bf16": lambda source, destination: cast(source, destination, torch.bfloat16),
    "f16": lambda source, destination: cast(source, destination, torch.float16),
    "reshard": reshard,
    "mega-none": lambda source, destination: megatensors.convert_model(source, destination),
    "mega-zstd": lambda source, destination: megatensors.convert_model(source, destination, compression="zstd"),
    "list": list_names,
}

if __name__ == "__main__":
    start = time.perf_counter()
    JOBS[sys.argv[1]](sys.argv[2], sys.argv[3])
    print(time.perf_counter() - start)
