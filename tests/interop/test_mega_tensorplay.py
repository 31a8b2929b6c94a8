"""Nested objects in MEGA, in both directions with TensorPlay."""

import json
import sys
from collections import OrderedDict
from pathlib import Path

import pytest
import tensorplay
import torch
from harness import assert_same_object, convert, inspect, raw, refusal
from tensorplay.serialization import mega, parse_mega_header

DTYPES = "bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64"
OBJECTS = {
    "bare": torch.arange(6.0).reshape(2, 3),
    "flat": {"b": torch.ones(2), "a.x": torch.tensor(3), "é": torch.zeros(0)},
    "list": [torch.ones(2), torch.zeros(3)],
    "tuple": (torch.ones(2), torch.zeros(3)),
    "nested": {
        "model": {"layers": [{"w": torch.ones(2, 2)}, {"w": torch.zeros(1)}]},
        "pair": (torch.tensor([1, 2]), ()),
        "plain": [None, True, -3, 2**63, -(2**100), 0.1, -0.0, 1e300, 2.0, 'null NaN "\\', "猫", {}, []],
        "special": [float("nan"), None, float("inf"), float("-inf")],
        "escaped": [{"__tensor__": "no tensor"}, {"__tuple__": [torch.ones(1)]}, {"__dict__": 1}],
    },
}


def map_tensors(node, kind, change):
    if isinstance(node, kind):
        return change(node)
    if isinstance(node, dict):
        return {key: map_tensors(value, kind, change) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return type(node)(map_tensors(item, kind, change) for item in node)
    return node


def to_tensorplay(node):
    def change(tensor):
        dtype = getattr(tensorplay, str(tensor.dtype).removeprefix("torch."))
        return tensorplay.tensor(tensor.reshape(-1).tolist(), dtype=dtype).reshape(list(tensor.shape))

    return map_tensors(node, torch.Tensor, change)


def to_torch(node):
    def change(tensor):
        dtype = getattr(torch, str(tensor.dtype).rpartition(".")[2])
        return torch.tensor(tensor.tolist(), dtype=dtype).reshape(list(tensor.shape))

    return map_tensors(node, tensorplay.Tensor, change)


def through_torch(path):
    convert(path, "back.pt", "--force")
    loaded = torch.load("back.pt", weights_only=True)
    return dict(loaded) if isinstance(loaded, OrderedDict) else loaded


@pytest.mark.parametrize("name", OBJECTS)
def test_we_read_its_objects(name):
    tensorplay.save(to_tensorplay(OBJECTS[name]), "in.mega")
    assert_same_object(through_torch("in.mega"), OBJECTS[name])


@pytest.mark.parametrize("name", OBJECTS)
@pytest.mark.parametrize("options", [(), ("-o", "compression=zstd", "-o", "shuffle=true", "-o", "checksum=sha256")])
def test_it_reads_our_objects(name, options):
    torch.save(OBJECTS[name], "in.pt")
    assert "TensorPlay will" not in convert("in.pt", "out.mega", "--with-values", *options)
    assert_same_object(to_torch(tensorplay.load("out.mega")), OBJECTS[name])
    assert_same_object(through_torch("out.mega"), OBJECTS[name])


def test_every_dtype_goes_both_ways():
    tensors = {name: torch.tensor([[0, 1, 1], [1, 0, 1]]).to(getattr(torch, name)) for name in DTYPES.split()}
    tensorplay.save(to_tensorplay(tensors), "in.mega")
    assert_same_object(through_torch("in.mega"), tensors)
    convert("back.pt", "out.mega", "--with-values")
    assert_same_object(to_torch(tensorplay.load("out.mega")), tensors)


def test_aliases_stay_one_tensor_both_ways():
    weight = to_tensorplay(torch.arange(4.0))
    tensorplay.save({"embed": weight, "more": {"head": weight}}, "in.mega")
    assert list(parse_mega_header("in.mega")["tensors"]) == ["embed"]
    assert [(one["name"], one["tied_to"]) for one in inspect("in.mega")["tensors"]] == [
        ("embed", None),
        ("more.head", "embed"),
    ]
    convert("in.mega", "out.mega")
    loaded = tensorplay.load("out.mega")
    assert loaded["more"]["head"] is loaded["embed"]
    back = through_torch("out.mega")
    assert back["more"]["head"].data_ptr() == back["embed"].data_ptr()


def test_clashing_paths_keep_their_places():
    one, two = torch.ones(1), torch.zeros(2)
    shared = to_tensorplay(one)
    tensorplay.save({"x": shared, "a.b": to_tensorplay(two), "a": {"b": shared}}, "in.mega")
    assert [one["name"] for one in inspect("in.mega")["tensors"]] == ["x", "a.b", "a.b#1"]
    assert_same_object(through_torch("in.mega"), {"x": one, "a.b": two, "a": {"b": one}})


def test_a_tree_beyond_its_layout_is_reported_and_still_comes_back():
    model = torch.nn.Linear(2, 2)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(2)).sum().backward()
    optimizer.step()
    saved = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "blob": b"\0\xff", "tags": {1}}
    torch.save(saved, "in.pt")
    said = convert("in.pt", "out.mega", "--with-values")
    assert "TensorPlay will load bytes as hexadecimal text, every dict key as a string, sets as lists" in said
    assert_same_object(through_torch("out.mega"), saved)
    loaded = to_torch(tensorplay.load("out.mega"))
    assert_same_object(loaded["model"], dict(saved["model"]))
    assert_same_object(loaded["optimizer"]["state"]["1"], saved["optimizer"]["state"][1])
    assert (loaded["blob"], loaded["tags"]) == ("00ff", [1])


def test_devices_go_both_ways(monkeypatch):
    """No GPU is needed: only the tag that TensorPlay records, and the one it asks map_location about, are changed."""
    with monkeypatch.context() as patch:
        patch.setattr("tensorplay.serialization.archive._device_string_of", lambda tensor: "cuda:1")
        tensorplay.save(to_tensorplay({"w": torch.ones(2)}), "in.mega", checksum="none")
    assert inspect("in.mega")["tensors"][0]["location"] == "cuda:1"
    convert("in.mega", "out.mega")
    asked = []
    tensorplay.load("out.mega", map_location=lambda stub, location: asked.append(location) or "cpu")
    assert asked == ["cuda:1"]


def test_a_file_from_a_big_endian_machine_is_swapped(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "byteorder", "big")
        tensorplay.save(to_tensorplay({"w": torch.tensor([1, 258], dtype=torch.int16)}), "in.mega")
    expected = {"w": torch.tensor([256, 513], dtype=torch.int16)}
    assert_same_object(to_torch(tensorplay.load("in.mega")), expected)
    assert_same_object(through_torch("in.mega"), expected)
    convert("in.mega", "out.mega")
    assert_same_object(to_torch(tensorplay.load("out.mega")), expected)


def flip_last_byte(path):
    data = bytearray(Path(path).read_bytes())
    data[-1] ^= 1
    Path(path).write_bytes(data)


@pytest.mark.parametrize("checksum", ["crc32", "sha256"])
@pytest.mark.parametrize("writer", ["direct", "staged"])
def test_we_verify_its_checksums(checksum, writer, monkeypatch):
    """The staged writer, which GPU tensors take, stores a CRC-32 with its bytes reversed."""
    if writer == "staged":
        monkeypatch.setattr(mega, "_write_raw_mega_file", lambda *arguments: False)
    tensorplay.save(to_tensorplay({"w": torch.arange(5.0)}), "in.mega", checksum=checksum)
    assert raw(through_torch("in.mega")["w"]) == raw(torch.arange(5.0))
    flip_last_byte("in.mega")
    assert "checksum" in refusal("in.mega", "out.pt")


@pytest.mark.parametrize("checksum", ["crc32", "sha256"])
def test_it_verifies_our_checksums(checksum):
    torch.save({"w": torch.arange(5.0)}, "in.pt")
    convert("in.pt", "out.mega", "-o", f"checksum={checksum}")
    tensorplay.load("out.mega")
    flip_last_byte("out.mega")
    with pytest.raises(ValueError, match="checksum verification failed"):
        tensorplay.load("out.mega")


def test_we_read_an_index_that_has_only_a_weight_map():
    tensors = {"a": torch.ones(2), "b": torch.zeros(3)}
    for name, tensor in tensors.items():
        tensorplay.save(to_tensorplay({name: tensor}), f"{name}.mega", metadata={"format": "mega"})
    index = {"metadata": {"total_size": 1}, "weight_map": {"a": "a.mega", "b": "b.mega"}}
    Path("model.mega.index.json").write_text(json.dumps(index))
    assert_same_object(to_torch(tensorplay.load("model.mega.index.json")), tensors)
    assert_same_object(through_torch("model.mega.index.json"), tensors)
    assert inspect("model.mega.index.json")["metadata"] == {}
