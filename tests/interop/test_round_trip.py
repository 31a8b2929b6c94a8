"""A training checkpoint comes back from a flat format as the object that it was."""

import argparse
import collections
import json
import math
from pathlib import Path

import pytest
import torch
from harness import assert_same_object, convert
from safetensors import safe_open
from safetensors.torch import load_file, save_file


def training_checkpoint():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Embedding(5, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 5))
    model[2].weight = model[0].weight
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.arange(5)).sum().backward()
    optimizer.step()
    return {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "parameter": torch.nn.Parameter(torch.ones(2)),
        "needs_grad": torch.ones(2, requires_grad=True),
        "rng": torch.get_rng_state(),
        "numbers": (2**200, -(2**63) - 1, -(2**63), math.nan, -math.inf, -0.0, 1e-320, 3.0, 1 + 2j, True, None),
        "bytes": [b"", bytes(range(256)), bytearray(b"ab")],
        "text": ["", "$tensor", '权\0"\\', "\ud800"],
        "keys": {1: "int", "1x": "str", 2.5: "float", (1, "a"): "tuple", None: "none", "$dict": "tag"},
        "torch": [torch.Size([2, 3]), torch.bfloat16, torch.device("cuda", 1), torch.device("cpu"), torch.strided],
        "containers": [(), [], {}, {1, 2}, collections.Counter("aab"), collections.OrderedDict(b=1, a=2)],
    }


@pytest.mark.parametrize(
    "between",
    [
        ["between.safetensors"],
        ["between/", "--max-shard-size", "100"],
        ["between/", "--max-shard-size", "100", "--to", "pt"],
        ["between.pt", "--to", "torch-stream"],
    ],
)
def test_the_object_comes_back_equal_with_its_ties(between):
    original = training_checkpoint()
    torch.save(original, "in.pt")
    said = convert("in.pt", *between, "--with-values") + convert(between[0], "out.pt")
    assert "warning" not in said
    loaded = torch.load("out.pt", weights_only=True)
    assert_same_object(loaded, original)
    assert loaded["model"]["2.weight"].data_ptr() == loaded["model"]["0.weight"].data_ptr()


@pytest.mark.parametrize("original", [torch.ones(2), [torch.ones(1), (torch.zeros(1),)], {"epoch": 1}, {}, 7])
def test_any_root_comes_back(original):
    torch.save(original, "in.pt")
    convert("in.pt", "between.safetensors", "--with-values")
    convert("between.safetensors", "out.pt")
    assert_same_object(torch.load("out.pt", weights_only=True), original)


def test_a_distributed_checkpoint_needs_no_flag_to_keep_the_values():
    original = training_checkpoint()
    torch.save(original, "in.pt")
    convert("in.pt", "between/", "--to", "dcp")
    convert("between/", "out.pt")
    assert_same_object(torch.load("out.pt", weights_only=True), original)


def test_only_tensors_and_their_nesting_come_back_by_default():
    original = training_checkpoint()
    torch.save(original | {"args": argparse.Namespace(token="hf_DUMMY")}, "in.pt")
    assert "left out the plain values" in convert("in.pt", "between.safetensors")
    assert b"hf_DUMMY" not in Path("between.safetensors").read_bytes()
    assert "were left out" in convert("between.safetensors", "out.pt")
    expected = {key: original[key] for key in ("model", "optimizer", "parameter", "needs_grad", "rng")}
    del expected["optimizer"]["param_groups"]
    assert_same_object(torch.load("out.pt", weights_only=True), expected)


def test_edits_by_another_tool_are_kept():
    expected = training_checkpoint() | {"epoch": 1}
    torch.save(expected, "in.pt")
    convert("in.pt", "between.safetensors", "--with-values")

    tensors = load_file("between.safetensors")
    with safe_open("between.safetensors", "pt") as file:
        tree_metadata = json.loads(file.metadata()["ferry.tree"])
    tree_metadata["tree"]["epoch"] = expected["epoch"] = 2
    tensors["model.2.weight"] = expected["model"]["2.weight"] = tensors["model.2.weight"] + 1
    tensors["model.2.bias"] = expected["model"]["2.bias"] = torch.zeros(9, dtype=torch.int8)
    tensors["model.3.weight"] = expected["model"]["3.weight"] = torch.ones(3)
    del tensors["rng"], expected["rng"]
    save_file(tensors, "edited.safetensors", metadata={"ferry.tree": json.dumps(tree_metadata)})

    convert("edited.safetensors", "out.pt")
    assert_same_object(torch.load("out.pt", weights_only=True), expected)


def test_a_plain_state_dict_gives_a_plain_file():
    state = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3)).state_dict()
    torch.save(state, "in.pt")
    assert convert("in.pt", "out.safetensors") == ""
    with safe_open("out.safetensors", "pt") as file:
        assert file.metadata() == {"format": "pt"}
    convert("out.safetensors", "out.pt")
    assert_same_object(torch.load("out.pt", weights_only=True), dict(state))
