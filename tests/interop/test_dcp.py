"""torch.distributed.checkpoint on gloo ranks writes what ferry reads, and loads what ferry reshards."""

import collections
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from harness import ROOT, assert_same_object, assert_same_tensors, convert, ferry, inspect, refusal
from safetensors.torch import load_file, save_file
from torch.distributed.checkpoint._consolidate_hf_safetensors import consolidate_safetensors_files
from torch.distributed.checkpoint._extension import ZStandard
from torch.distributed.checkpoint.filesystem import SerializationFormat
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

sys.path.append(str(ROOT / "tests/fixtures"))
from gloo_ranks import run_on_ranks

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")

ROWS, COLUMNS, GRID, HYBRID = [Shard(0)] * 2, [Shard(1)] * 2, [Shard(0), Shard(1)], [Replicate(), Shard(0)]


def random(*shape, dtype=torch.float32):
    return (100 * torch.rand(shape, generator=torch.Generator().manual_seed(sum(shape)))).to(dtype)


# Each with its placement on a 2 x 2 mesh, or None for a plain tensor that every rank has.
LAID_OUT = {
    "rows": (random(10, 6), ROWS),
    "few_rows": (random(2, 7, dtype=torch.bfloat16), ROWS),
    "columns": (random(5, 9, dtype=torch.float16), COLUMNS),
    "grid": (random(7, 5, 3, dtype=torch.float64), GRID),
    "hybrid": (random(6, 4), HYBRID),
    "large": (random(300, 700), ROWS),
    "transposed": (random(4, 3).t(), None),
    "scale": (random() + 1, None),
}
FLOATS = {name: tensor for name, (tensor, _) in LAID_OUT.items()}
LAID_OUT |= {
    "ids": (random(9, 4, dtype=torch.int64), ROWS),
    "mask": (random(3, 5) > 50, None),
    "eight": (random(4, 8, dtype=torch.float8_e4m3fn), None),
    "nothing": (random(0, 3), None),
}
MODEL = {name: tensor for name, (tensor, _) in LAID_OUT.items()}
VALUES = {
    "step": 7,
    "groups": [{"lr": 0.5, "betas": (0.9, 0.99), "params": ["a", "b"]}, {"lr": None}],
    "history": [torch.ones(2), "text", [1, 2]],
    "pair": (torch.arange(3), 4),
    "dtype": torch.bfloat16,
}


def save_on_four_ranks():
    mesh = init_device_mesh("cpu", (2, 2))
    model = {
        name: tensor if placements is None else distribute_tensor(tensor, mesh, placements, src_data_rank=None)
        for name, (tensor, placements) in LAID_OUT.items()
    }
    state = {"model": model, **VALUES}
    dcp.save(state, checkpoint_id="plain")
    dcp.save(state, storage_writer=dcp.FileSystemWriter("threads", thread_count=2))
    dcp.save(state, storage_writer=dcp.FileSystemWriter("file-per-item", single_file_per_rank=False))
    dcp.save(state, storage_writer=dcp.FileSystemWriter("zstd", _extensions=[ZStandard()]))
    dcp.save(state, checkpoint_id="by-rank", use_collectives=False)
    dense = model | {"transposed": model["transposed"].contiguous()}
    payloads = dcp.FileSystemWriter("payloads", serialization_format=SerializationFormat.SAFETENSORS)
    dcp.save({"model": dense, **VALUES}, storage_writer=payloads)

    def save_shards(tensors, folder, **options):
        dcp.save(tensors, storage_writer=dcp.HuggingFaceStorageWriter(folder, save_distributed=True, **options))

    save_shards(dense, "shards")
    save_shards(dense, "mapped", fqn_to_index_mapping={name: 1 + at % 3 for at, name in enumerate(dense)})
    save_shards({name: dense[name] for name in FLOATS}, "merged", enable_consolidation=True)
    save_shards({"rows": dense["rows"], "scale": dense["scale"]}, "merged-rows", enable_consolidation=True)
    save_shards({"rows": dense["rows"], "step": 7}, "with-value")


def load_on_three_ranks():
    """Each rank keeps its own pieces, for the tests to compare."""
    mesh = init_device_mesh("cpu", (3,))

    def blank(axis):
        zeros = {name: torch.zeros(tensor.shape, dtype=tensor.dtype) for name, tensor in MODEL.items()}
        return {
            name: distribute_tensor(tensor, mesh, [Shard(axis)], src_data_rank=None) if is_cut(tensor) else tensor
            for name, tensor in zeros.items()
        }

    def local(model):
        return {name: tensor.to_local() if is_cut(tensor) else tensor for name, tensor in model.items()}

    loaded = {}
    for axis in (0, 1):
        state = {
            "model": blank(axis),
            "step": 0,
            "groups": [{"lr": 0, "betas": (), "params": []}, {"lr": 0}],
            "history": [torch.zeros(2), "", []],
            "pair": (),
            "dtype": None,
        }
        dcp.load(state, checkpoint_id="our-dcp")
        loaded["dcp", axis] = state | {"model": local(state["model"])}
        model = blank(axis)
        dcp.load(model, storage_reader=dcp.HuggingFaceStorageReader("our-shards"))
        loaded["hf-shards", axis] = local(model)
    torch.save(loaded, f"loaded-{dist.get_rank()}.pt")


def is_cut(tensor):
    return tensor.dim() > 1 and tensor.numel() > 0


def run_in(folder, ranks, work):
    def work_there():
        os.chdir(folder)
        work()

    run_on_ranks(ranks, work_there)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    run_in(folder, 4, save_on_four_ranks)
    return folder


@pytest.fixture(scope="module")
def loaded(saved):
    convert(saved / "plain", f"{saved}/our-dcp/", "--to", "dcp", "--ranks", 3, "--split=*=-1")
    convert(saved / "shards", f"{saved}/our-shards/", "--ranks", 3, "--split=*=-1", "-i", "ranks=4")
    run_in(saved, 3, load_on_three_ranks)
    return [torch.load(saved / f"loaded-{rank}.pt") for rank in range(3)]


def in_order(state, like):
    """torch lists what it saves in an order of its own."""
    if isinstance(like, dict):
        assert sorted(state) == sorted(like)
        return {key: in_order(state[key], like[key]) for key in like}
    if isinstance(like, list):
        return [in_order(one, other) for one, other in zip(state, like, strict=True)]
    return state


@pytest.mark.parametrize("variant", ["plain", "threads", "file-per-item", "zstd", "by-rank", "payloads"])
def test_dcp_gives_the_state_that_was_saved(saved, variant):
    said = convert(saved / variant, "out.pt", "--strict", "-i", "ranks=4")
    assert "warning" not in said
    expected = {"model": MODEL, **VALUES}
    assert_same_object(in_order(torch.load("out.pt"), expected), expected)
    ferry("scan", saved / variant, "--strict")


@pytest.mark.parametrize(("variant", "expected"), [("shards", MODEL), ("mapped", MODEL), ("merged", FLOATS)])
def test_shards_give_the_tensors_that_were_saved(saved, variant, expected):
    assert "warning" not in convert(saved / variant, "out.safetensors", *([] if variant == "merged" else ["-iranks=4"]))
    assert_same_tensors(load_file("out.safetensors"), expected)


def test_merged_files_show_that_the_last_rank_is_missing(saved):
    shutil.copytree(saved / "merged-rows", "in")
    Path("in/sharded/shard-00004-model-00001-of-00001.safetensors").unlink()
    assert "tensor 'rows': the region of shape [2, 6] at [8, 0] is missing" in refusal("in", "out.safetensors")


def test_an_index_with_no_file_is_reported(saved):
    shutil.copytree(saved / "mapped", "in", ignore=shutil.ignore_patterns("*-model-00002-*"))
    assert "no rank has a file 'shard-*-model-00002-of-00003.safetensors'" in refusal("in", "out.safetensors")


def test_a_value_among_shards_is_explained(saved):
    assert "a value that is no tensor" in refusal(saved / "with-value", "out.safetensors")


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("format_name", ["dcp", "hf-shards"])
def test_three_ranks_load_what_four_saved_in_rows_and_ferry_cut_into_columns(loaded, format_name, axis):
    for rank, results in enumerate(loaded):
        expected = {}
        for name, tensor in MODEL.items():
            step = -(-tensor.shape[axis] // 3) if is_cut(tensor) else None
            expected[name] = (
                tensor[(slice(None),) * axis + (slice(rank * step, (rank + 1) * step),)] if step else tensor
            )
        assert_same_object(
            results[format_name, axis], {"model": expected, **VALUES} if format_name == "dcp" else expected
        )


@pytest.mark.usefixtures("loaded")
def test_torch_sees_the_columns(saved):
    for reader, name in [
        (dcp.FileSystemReader(saved / "our-dcp"), "model.rows"),
        (dcp.HuggingFaceStorageReader(str(saved / "our-shards")), "rows"),
    ]:
        chunks = reader.read_metadata().state_dict_metadata[name].chunks
        assert sorted((*chunk.offsets, *chunk.sizes) for chunk in chunks) == [(0, at, 10, 2) for at in (0, 2, 4)]


def test_torch_consolidates_our_shards():
    matrices = {name: tensor.contiguous() for name, tensor in FLOATS.items() if tensor.dim() > 1}
    save_file(matrices, "in.safetensors")
    convert("in.safetensors", "out/", "--ranks", 4, "--split=grid=2", "-o", "sharded-subfolder=true")
    consolidate_safetensors_files("out/sharded", "out", dict.fromkeys(matrices, 1))
    assert_same_tensors(load_file("out/model-00001-of-00001.safetensors"), matrices)


def test_a_training_state_comes_back_as_from_torch_and_through_ferry_exactly():
    network = torch.nn.Linear(3, 5)
    optimizer = torch.optim.AdamW(network.parameters())
    network(torch.ones(3)).sum().backward()
    optimizer.step()
    state = {
        "model": network.state_dict(),
        "optim": optimizer.state_dict(),
        "counts": collections.OrderedDict(a=1),
        "empty": {},
        "tied": network.weight.detach(),
        **VALUES,
    }
    torch.save(state, "in.pt")
    said = convert("in.pt", "ours/", "--to", "dcp", "--ranks", 2)
    assert "keys as strings" in said
    assert "will not see the empty 'empty'" in said

    dcp.save(state, checkpoint_id="theirs", no_dist=True)
    for folder in ("ours", "theirs"):
        dcp_to_torch_save(folder, f"{folder}.pt")
    expected = torch.load("theirs.pt")
    assert_same_object(in_order(torch.load("ours.pt"), expected), expected)

    convert("ours", "back.pt")
    back = torch.load("back.pt")
    assert_same_object(back, state)
    assert back["tied"].data_ptr() == back["model"]["weight"].data_ptr()


def test_packed_pairs_are_counted_as_torch_counts_them():
    pairs = torch.arange(24, dtype=torch.uint8).reshape(4, 6).view(torch.float4_e2m1fn_x2)
    torch.save({"w": pairs}, "in.pt")
    convert("in.pt", "ours/", "--to", "dcp", "--ranks", 3, "--split=w=1")
    described = dcp.FileSystemReader("ours").read_metadata().state_dict_metadata["w"]
    assert (described.size, [chunk.offsets[1] for chunk in described.chunks]) == ((4, 6), [0, 2, 4])
    dcp.save({"w": pairs}, checkpoint_id="theirs", no_dist=True)
    for folder in ("ours", "theirs"):
        convert(folder, f"{folder}.pt")
        assert_same_tensors(torch.load(f"{folder}.pt"), {"w": pairs})


def test_arrays_inside_values_are_tensors():
    dcp.save({"w": torch.ones(1), "rng": ("MT", np.arange(3)), "array": np.ones(2)}, checkpoint_id="in", no_dist=True)
    convert("in", "out.safetensors")
    expected = {"w": torch.ones(1), "rng.1": torch.arange(3), "array": torch.ones(2, dtype=torch.float64)}
    assert_same_tensors(load_file("out.safetensors"), expected)


def test_whole_tensors_from_torchs_writer_are_an_ordinary_model():
    dcp.save({"w": torch.ones(2, 3)}, storage_writer=dcp.HuggingFaceStorageWriter("in"), no_dist=True)
    for path in ("in", "in/model-00001-of-00001.safetensors"):
        assert "DCP_SHARDING_INFO" not in str(inspect(path))
        assert "warning" not in convert(path, "out.safetensors", "--force")


class NamesACommand:
    def __reduce__(self):
        return os.getcwd, ()


@pytest.mark.parametrize("extensions", [[], [ZStandard()]], ids=["plain", "zstd"])
def test_a_denied_global_inside_a_data_file_is_found(extensions):
    state = {"first": 1, "bad": NamesACommand(), "w": torch.ones(2)}
    dcp.save(state, storage_writer=dcp.FileSystemWriter("in", _extensions=extensions), no_dist=True)
    assert "value 'bad'" in refusal("in", "out.pt")
    for path in ("in", "in/.metadata"):
        assert "posix.getcwd" in ferry("scan", path, status=1).stdout


def test_an_unknown_extension_is_named():
    dcp.save({"w": torch.ones(2)}, storage_writer=dcp.FileSystemWriter("in", _extensions=[ZStandard()]), no_dist=True)
    metadata = Path("in/.metadata")
    metadata.write_bytes(metadata.read_bytes().replace(b"stream.zstd/1", b"stream.gzip/1"))
    assert "the extension 'stream.gzip/1'" in refusal("in", "out.pt")
