"""A model on a server on loopback, for the tests that read by URL."""

import contextlib
import json
import os
from pathlib import Path

import torch
from harness import assert_same_tensors, convert
from safetensors.torch import load_file, save_file
from web_server import Server

MIB = 1 << 20


def weights(count=12, rows=256):
    generator = torch.Generator().manual_seed(count)
    return {f"layers.{i}.weight": torch.randn(rows, 1024, generator=generator) for i in range(count)}


def save_sharded(folder, tensors, names=("one.safetensors", "two.safetensors")):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    homes = {key: names[index % len(names)] for index, key in enumerate(tensors)}
    for name in names:
        save_file({key: tensors[key] for key in tensors if homes[key] == name}, folder / name)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": homes}))
    (folder / "config.json").write_text('{"model_type": "toy"}')


def assert_converts(source, *options, expected="site/model.safetensors"):
    said = convert(source, "out.safetensors", "--force", *options)
    assert_same_tensors(load_file("out.safetensors"), load_file(expected))
    return said


@contextlib.contextmanager
def serving_a_model(monkeypatch):
    """Serve the folder "site", with none of the user's tokens, caches and proxies in effect."""
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", os.path.abspath("hf"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    Path("site").mkdir()
    save_file(weights(), "site/model.safetensors")
    with Server("site") as running:
        monkeypatch.setenv("HF_ENDPOINT", running.url)
        running.model = running.url + "/model.safetensors"
        running.size = os.path.getsize("site/model.safetensors")
        yield running
