"""Awkward names and values come back from each format's real reader as the same text, or are refused by name."""

import json
import pickle
import pickletools
import zipfile
from pathlib import Path

import gguf
import megatensors
import numpy as np
import pytest
import tensorferry as tf
import torch
import torch.distributed.checkpoint as dcp
from harness import convert, inspect, refusal
from safetensors import safe_open
from safetensors.torch import load_file, save_file

NAMES = [
    "\x1b[2J\x9b\x7f",
    "line\nbreak\r\t",
    "\"quoted\" 'twice' \\n \\",
    '"},"forged":{"',
    "\u202egnp.exe\u2028\U0001f642",
    "\ncos\nsystem\n(S'true'\ntR",
    "%s {0} $tensor",
    "long" * 2000,
]
PATHS = ["../../up", "/absolute", "..\\up"]
NUL = "before\0after"


def save_source(names):
    tensors = {name: torch.tensor([float(index)]) for index, name in enumerate(names)}
    save_file(tensors, "in.safetensors", {name: name for name in names})
    return {name: tensor.item() for name, tensor in tensors.items()}


def values(tensors):
    return {name: float(tensor[0]) for name, tensor in tensors.items()}


def read_folder(path):
    index = json.loads(Path(path, "model.safetensors.index.json").read_text())
    return {name: load_file(Path(path, file))[name] for name, file in index["weight_map"].items()}


def read_dcp(path):
    names = dcp.FileSystemReader(path).read_metadata().state_dict_metadata
    state = {name: torch.empty(1) for name in names}
    dcp.load(state, checkpoint_id=path, no_dist=True)
    return state


def read_paddle(path):
    """A .pdparams file is a plain pickle of arrays, and a table of their names."""
    arrays = pickle.loads(Path(path).read_bytes())
    assert list(arrays.pop("StructuredToParameterName@@")) == list(arrays)
    return arrays


ALL = [*NAMES, *PATHS, NUL]
FORMATS = {
    "safetensors": (["out.safetensors"], ALL, load_file),
    "shards": (["out/", "--max-shard-size", "8"], ALL, read_folder),
    "torch-zip": (["out.pt"], ALL, torch.load),
    "torch-stream": (["out.pt", "--to", "torch-stream"], ALL, torch.load),
    "dcp": (["out/", "--to", "dcp"], ALL, read_dcp),
    "paddle": (["out.pdparams"], ALL, read_paddle),
    "mega": (["out.mega"], ALL, lambda path: megatensors.load_state_dict(path, nogds=True)),
    "gguf": (["out.gguf"], NAMES + PATHS, lambda path: {one.name: one.data for one in gguf.GGUFReader(path).tensors}),
    "npz": (["out.npz"], NAMES, lambda path: dict(np.load(path))),
}


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.parametrize("format_name", FORMATS)
def test_the_real_reader_gets_the_same_names(format_name):
    arguments, names, read = FORMATS[format_name]
    expected = save_source(names)
    convert("in.safetensors", *arguments)
    assert values(read(arguments[0])) == expected
    assert values(tf.load(arguments[0], framework="numpy")) == expected
    assert {tensor["name"] for tensor in inspect(arguments[0])["tensors"]} == set(names)

    for name in set(ALL) - set(names):
        save_source([name])
        assert "name" in refusal("in.safetensors", *arguments, "--force")


@pytest.mark.parametrize("between", ["out.pt", "out.mega", "out.gguf"])
def test_metadata_stays_the_same_text(between):
    save_source(NAMES + PATHS)
    convert("in.safetensors", between)
    convert(between, "back.safetensors")
    with safe_open("back.safetensors", "pt") as file:
        assert file.metadata().items() >= {name: name for name in NAMES + PATHS}.items()


def test_keys_and_values_add_no_opcodes_to_a_pickle():
    saved = {name: {"text": name, "bytes": name.encode(), (name, 1): [torch.ones(1)]} for name in ALL}
    torch.save(saved, "in.pt")
    convert("in.pt", "flat.safetensors", "--with-values")
    convert("flat.safetensors", "out.pt")
    assert torch.load("out.pt") == saved
    with zipfile.ZipFile("out.pt") as archive:
        named = {name for op, name, _ in pickletools.genops(archive.read("archive/data.pkl")) if op.name == "GLOBAL"}
    expected = {"_codecs encode", "collections OrderedDict", "torch FloatStorage", "torch._utils _rebuild_tensor_v2"}
    assert named == expected


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_name_that_is_no_utf8_is_shown_and_not_written(format_name):
    np.savez("in.npz", abc=np.ones(1, np.float32))
    Path("in.npz").write_bytes(Path("in.npz").read_bytes().replace(b"abc", b"a\xffc"))
    assert inspect("in.npz")["tensors"][0]["name"] == "a\ufffdc"
    assert "a\\xffc" in refusal("in.npz", *FORMATS[format_name][0])
