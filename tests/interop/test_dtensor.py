"""Per-rank files that real torch saves on gloo ranks, against the tensors that torch gathers from them."""

import shutil
from pathlib import Path

import pytest
import torch
from apart import FIXTURES, python
from harness import assert_same_tensors, convert, refusal
from safetensors.torch import load_file


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dtensor")
    python(FIXTURES / "make_dtensor.py", folder)
    return folder


def rank_file(rank):
    return f"model_world_size_4_rank_{rank}.pt"


@pytest.mark.parametrize(
    "path",
    [
        "grid",
        "reordered",
        "fsdp2",
        "hsdp",
        "fsdp2_tp",
        "placements/weights-rank02.pth",
        "optimizer/optim_world_size_4_rank_0.pt",
    ],
)
def test_reads_what_torch_gathers(cases, path):
    assert "warning" not in convert(cases / path, "out.safetensors", "--strict")
    assert_same_tensors(load_file("out.safetensors"), load_file(cases / f"{Path(path).parts[0]}.safetensors"))


def test_reads_sharded_tensors_of_fsdp1(cases):
    assert "warning" not in convert(cases / "fsdp1", "out.safetensors", "--strict", "--allow", "builtins.getattr")
    assert_same_tensors(load_file("out.safetensors"), load_file(cases / "fsdp1.safetensors"))


def test_an_optimizer_keeps_its_nesting(cases):
    convert(cases / "optimizer/optim_world_size_4_rank_3.pt", "out.pt")
    state = torch.load("out.pt")
    assert state["state"][0]["exp_avg"].shape == (7, 3)
    assert state["param_groups"][0]["betas"] == (0.9, 0.999)


def test_files_are_placed_by_their_pickles_not_their_names(cases):
    Path("swapped").mkdir()
    for rank in range(4):
        shutil.copy(cases / "grid" / rank_file(rank), Path("swapped") / rank_file(3 - rank))
    convert("swapped", "out.safetensors")
    assert_same_tensors(load_file("out.safetensors"), load_file(cases / "grid.safetensors"))


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("partial", ["tensor 'w'", "Partial"]),
        ("unequal_replicas", ["the name 'w'", rank_file(0), rank_file(2)]),
        ("no_placements", ["the name 'flat'", "different values"]),
        ("unequal_buffers", ["the name 'mean'", "from-rank"]),
    ],
)
def test_refuses_what_placements_do_not_join(cases, case, words):
    error = refusal(cases / case, "out.safetensors")
    assert all(word in error for word in words), error


def test_plain_tensors_that_differ_are_taken_from_the_chosen_rank(cases):
    assert "warning" not in convert(cases / "unequal_buffers", "out.safetensors", "-i", "from-rank=0")
    assert_same_tensors(load_file("out.safetensors"), load_file(cases / "unequal_buffers.safetensors"))


@pytest.mark.parametrize(("rank", "values"), [(1, [0, 0, 1, 1]), (2, [2, 2, 3, 3])])
def test_the_chosen_rank_brings_the_rest_of_its_copy(cases, rank, values):
    convert(cases / "unequal_replicas", "out.safetensors", "-i", f"from-rank={rank}")
    assert load_file("out.safetensors")["w"].tolist() == values


def test_a_file_of_another_save_is_refused(cases):
    shutil.copytree(cases / "fsdp2", "mixed")
    shutil.copy(cases / "hsdp" / rank_file(1), "mixed")
    error = refusal("mixed", "out.safetensors")
    assert f"tensor '0.weight': it is F32 [7, 3] as Replicate over 2, Shard(0) over 2 in '{rank_file(1)}'" in error


@pytest.mark.parametrize(("case", "region"), [("fsdp1", "shape [1, 3] at [6, 0]"), ("hsdp", "is missing")])
def test_a_last_rank_is_missed_without_a_world_size_in_the_names(cases, case, region):
    for rank in range(3):
        shutil.copy(cases / case / rank_file(rank), f"rank{rank}.pt")
    error = refusal("rank0.pt", "out.safetensors")
    assert "'rank3.pt' is missing" in error
    assert region in error
