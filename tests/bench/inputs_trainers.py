"""The trainers' checkpoints that the benchmark converts.

usage: inputs_trainers.py zero|dtensor|model.pdparams LAYERS PATH
"""

import pickle
import sys
from pathlib import Path

import torch
from inputs import model
from measure import HERE
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

sys.path.append(str(HERE.parent / "fixtures"))
from gloo_ranks import run_on_ranks

RANKS = 4
Tensors = dict[str, torch.Tensor]


def save_zero(tensors: Tensors, folder: Path) -> None:
    """With the fields that zero_to_fp32 reads, and without the moments, which would triple the files."""
    step = folder / "global_step1"
    step.mkdir(parents=True)
    (folder / "latest").write_text(step.name)
    shapes = {name: tensor.shape for name, tensor in tensors.items()}
    for rank in range(RANKS):
        vector = torch.cat([tensor.view(RANKS, -1)[rank] for tensor in tensors.values()])
        optimizer = {"zero_stage": 3, "partition_count": RANKS, "fp32_flat_groups": [vector]}
        stem = step / f"zero_pp_rank_{rank}_mp_rank_00"
        torch.save({"optimizer_state_dict": optimizer}, f"{stem}_optim_states.pt")
        state = {"module": {}, "buffer_names": [], "param_shapes": [shapes], "shared_params": {}}
        torch.save(state, f"{stem}_model_states.pt")


def save_dtensors(tensors: Tensors, folder: Path) -> None:
    def save() -> None:
        mesh = init_device_mesh("cpu", (RANKS,))
        state = {name: distribute_tensor(one, mesh, [Shard(0)], src_data_rank=None) for name, one in tensors.items()}
        own = {name: tensor.clone() for name, tensor in state.items()}
        torch.save(own, folder / f"model_world_size_{RANKS}_rank_{mesh.get_rank()}.pt")

    folder.mkdir()
    run_on_ranks(RANKS, save)


def save_pdparams(tensors: Tensors, path: Path) -> None:
    """As paddle.save would."""
    arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
    with path.open("wb") as file:
        pickle.dump({**arrays, "StructuredToParameterName@@": {name: name for name in arrays}}, file, 4)


if __name__ == "__main__":
    save = {"zero": save_zero, "dtensor": save_dtensors, "model.pdparams": save_pdparams}[sys.argv[1]]
    save(model(int(sys.argv[2])), Path(sys.argv[3]))
