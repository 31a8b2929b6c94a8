"""Whole models and very large tensors, under transformers, safetensors and torch."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from harness import assert_same_tensors, convert
from huggingface_hub import snapshot_download
from safetensors import safe_open
from safetensors.torch import load_file


def load_shards(folder):
    weight_map = json.loads(Path(folder, "model.safetensors.index.json").read_text())["weight_map"]
    shards = {file: load_file(Path(folder, file)) for file in set(weight_map.values())}
    assert sum(map(len, shards.values())) == len(weight_map)
    return {name: shards[file][name] for name, file in weight_map.items()}


@pytest.mark.parametrize("to", ["safetensors", "pt"])
@pytest.mark.parametrize("size", ["20kB", "5GB"])
def test_transformers_loads_what_was_resharded_from_its_own_shards(to, size):
    config = transformers.GPT2Config(n_layer=2, n_embd=32, n_head=2, vocab_size=99, n_positions=16)
    model = transformers.GPT2LMHeadModel(config).eval()
    model.save_pretrained("theirs", max_shard_size="50KB")
    assert Path("theirs/model.safetensors.index.json").exists()
    convert("theirs", "ours", "--to", to, "--max-shard-size", size)
    loaded, info = transformers.GPT2LMHeadModel.from_pretrained("ours", output_loading_info=True)
    assert not any(info.values()), info
    assert_same_tensors(loaded.state_dict(), model.state_dict())


@pytest.mark.full
@pytest.mark.parametrize("name", ["openai-community/gpt2", "google-t5/t5-small"])
def test_a_real_model_goes_to_pt_and_on_to_shards(name):
    snapshot = snapshot_download(name, allow_patterns=["model.safetensors", "config.json"])
    original = load_file(Path(snapshot, "model.safetensors"))
    convert(snapshot, "model.pt")
    for mmap in (False, True):
        assert_same_tensors(torch.load("model.pt", weights_only=True, mmap=mmap), original)
    convert("model.pt", "sharded", "--max-shard-size", "100MB")
    assert_same_tensors(load_shards("sharded"), original)


@pytest.mark.full
def test_a_tensor_above_4_gib():
    tensors = {"before": torch.ones(3), "huge": torch.arange(2**29 + 2**20), "after": torch.arange(5.0)}

    def check(get):
        assert all(torch.equal(get(name), tensor) for name, tensor in tensors.items())

    torch.save(tensors, "theirs.pt")
    convert("theirs.pt", "single.safetensors")
    Path("theirs.pt").unlink()
    with safe_open("single.safetensors", "pt") as file:
        check(file.get_tensor)
    convert("single.safetensors", "ours.pt")
    Path("single.safetensors").unlink()
    for mmap in (False, True):
        check(torch.load("ours.pt", weights_only=True, mmap=mmap).get)
    convert("ours.pt", "sharded", "--max-shard-size", "1GB")
    Path("ours.pt").unlink()
    check(load_shards("sharded").get)
    shutil.rmtree("sharded")
