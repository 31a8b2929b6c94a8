"""Streams, whole modules, TorchScript, and tensors that are not dense."""

import enum
import itertools
import pickletools
import zipfile

import pytest
import torch
from harness import assert_same_object, assert_same_tensors, convert, ferry, inspect, refusal
from safetensors.torch import load_file

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning", "ignore::FutureWarning")


def save_stream(value, path, **options):
    torch.save(value, path, _use_new_zipfile_serialization=False, **options)


def mixed():
    torch.manual_seed(0)
    base = torch.randn(6, 8)
    names = ["float64", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8", "bool", "complex64"]
    tensors = {name: (base * 9).to(getattr(torch, name)) for name in names}
    return tensors | {"base": base, "view": base.T[2:], "tied": base, "empty": torch.empty(0)}


@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_a_stream_is_read(protocol):
    save_stream(mixed(), "in.pt", pickle_protocol=protocol)
    assert inspect("in.pt")["format"] == "torch-stream"
    convert("in.pt", "out.safetensors")
    assert_same_tensors(load_file("out.safetensors"), mixed())


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_torch_loads_our_stream(protocol):
    original = mixed() | {"epoch": 3}
    torch.save(original, "in.pt")
    convert("in.pt", "out.pt", "--to", "torch-stream", "-o", f"protocol={protocol}")
    assert not zipfile.is_zipfile("out.pt")
    for weights_only in (True, False):
        loaded = torch.load("out.pt", weights_only=weights_only)
        assert_same_object(loaded, original)
        assert loaded["tied"].data_ptr() == loaded["base"].data_ptr()


def test_a_stream_with_new_dtypes_is_read_but_not_written():
    tensors = {"f8": torch.randn(4).to(torch.float8_e4m3fn), "u16": torch.arange(3).to(torch.uint16)}
    save_stream(tensors, "in.pt")
    convert("in.pt", "out.safetensors")
    assert_same_tensors(load_file("out.safetensors"), tensors)
    assert "write the zip format instead" in refusal("in.pt", "out.pt", "--to", "torch-stream")


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        shared = torch.nn.Linear(4, 4)
        self.scale = torch.nn.Parameter(torch.randn(4))
        self.blocks = torch.nn.ModuleList([shared, torch.nn.BatchNorm1d(4), shared])
        self.rnn = torch.nn.GRU(4, 4)
        self.head = torch.nn.Linear(4, 2, bias=False)
        self.register_buffer("kept", torch.randn(2))
        self.register_buffer("transient", torch.randn(2), persistent=False)
        self.plain_attribute = torch.randn(2)

    def forward(self, values):
        for block in self.blocks:
            values = block(values)
        return self.head(self.rnn(values * self.scale)[0]) + self.kept + self.transient + self.plain_attribute


def check_state_dict(path, expected):
    assert [tensor["name"] for tensor in inspect(path)["tensors"]] == list(expected)
    convert(path, "out.pt")
    assert_same_tensors(torch.load("out.pt", weights_only=True), expected)


@pytest.mark.parametrize("save", [torch.save, save_stream])
@pytest.mark.parametrize("protocol", [1, 2, 4])
def test_a_whole_module_gives_its_state_dict(save, protocol):
    model = torch.nn.DataParallel(Network())
    torch.nn.utils.weight_norm(model.module.head)
    save(model, "in.pt", pickle_protocol=protocol)
    check_state_dict("in.pt", model.state_dict())


@pytest.mark.parametrize("how", ["script", "trace"])
def test_torchscript_gives_its_state_dict(how):
    model = Network().eval()
    scripted = torch.jit.script(model) if how == "script" else torch.jit.trace(model, torch.randn(3, 4))
    scripted.save("in.pt")
    check_state_dict("in.pt", torch.jit.load("in.pt").state_dict())
    assert "inert  __torch__." in ferry("scan", "in.pt").stdout


class Stage(enum.Enum):
    FIT = "fit"


class ConfigNode:
    """Like the configuration classes of Lightning and fairseq files, it knows its parent."""

    def __init__(self, parent=None):
        self.parent = parent
        self.children = [] if parent else [ConfigNode(self), ConfigNode(self)]


def test_a_trainer_file_converts_and_points_out_its_roots():
    model = Network()
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)
    model(torch.randn(3, 4)).sum().backward()
    optimizer.step()
    checkpoint = {"cfg": ConfigNode(), "stage": Stage.FIT, "state_dict": model.state_dict(), "ema": model}
    torch.save(checkpoint | {"optimizer": optimizer, "hook": model.head.forward}, "last.ckpt")
    assert "--root state_dict or --root ema" in convert("last.ckpt", "all.pt")
    assert torch.load("all.pt", weights_only=True)["stage"] is not None
    for root in ("state_dict", "ema"):
        convert("last.ckpt", f"{root}.safetensors", "--root", root)
        assert_same_tensors(load_file(f"{root}.safetensors"), model.state_dict())


@pytest.mark.parametrize("protocol", [2, 4])
def test_scan_lists_the_globals_that_pickletools_sees(protocol):
    torch.save({"model": Network(), "stage": Stage.FIT}, "two.pt")
    torch.save({"model": Network(), "stage": Stage.FIT}, "in.pt", pickle_protocol=protocol)
    operations = pickletools.genops(zipfile.ZipFile("two.pt").read("two/data.pkl"))
    expected = {text.replace(" ", ".") for operation, text, _ in operations if operation.name == "GLOBAL"}
    listed = {line.split()[1] for line in ferry("scan", "in.pt").stdout.splitlines() if line.startswith("  ")}
    # From protocol 4 on, sets have opcodes of their own.
    assert listed - {"builtins.set"} == expected - {"__builtin__.set"}


def sparse_tensors():
    torch.manual_seed(0)
    mask = torch.rand(4, 6) < 0.4
    matrix = torch.randn(4, 6) * mask + 0.0
    batched = torch.randn(2, 4, 6, 3) * mask[..., None] + 0.0
    repeated = torch.tensor([[0, 2, 0], [1, 1, 1]])
    tensors = {
        "coo": matrix.to_sparse(),
        "coo_hybrid": batched.to_sparse(3),
        "coo_empty": torch.zeros(2, 3).to_sparse(),
        "coo_large": torch.sparse_coo_tensor(torch.randint(0, 900, (2, 5000)), torch.ones(5000).long(), (900, 900)),
        "coo_repeated": torch.sparse_coo_tensor(repeated, torch.tensor([1.0, 2.0, 4.0]), (3, 2)),
        "coo_half": matrix.half().to_sparse(),
    }
    layouts = [
        (torch.sparse_csr, None),
        (torch.sparse_csc, None),
        (torch.sparse_bsr, (2, 3)),
        (torch.sparse_bsc, (2, 3)),
    ]
    for (layout, blocks), (dense, dense_axes) in itertools.product(layouts, [(matrix, 0), (batched, 1)]):
        tensors[f"{layout}{dense_axes}"] = dense.to_sparse(layout=layout, blocksize=blocks, dense_dim=dense_axes)
    return tensors


@pytest.mark.parametrize("save", [torch.save, save_stream])
def test_sparse_tensors_come_out_dense(save):
    tensors = sparse_tensors()
    save(tensors, "in.pt")
    assert "sparse tensors come out dense" in convert("in.pt", "out.safetensors")
    assert_same_tensors(load_file("out.safetensors"), {name: tensor.to_dense() for name, tensor in tensors.items()})


def test_quantised_tensors_come_out_as_integers_with_scale_and_zero_point():
    torch.manual_seed(0)
    values = torch.randn(3, 4)
    tensors = {
        "signed": torch.quantize_per_tensor(values, 0.05, -3, torch.qint8),
        "wide": torch.quantize_per_tensor(values, 0.001, 0, torch.qint32).t(),
        "channels": torch.quantize_per_channel(values, torch.rand(4).double() + 0.1, torch.arange(4), 1, torch.quint8),
    }
    torch.save(tensors, "in.pt")
    assert "quantised tensors come out as integers" in convert("in.pt", "out.pt")
    loaded = torch.load("out.pt", weights_only=True)
    assert len(loaded) == 3 * len(tensors)
    for name, tensor in tensors.items():
        assert_same_tensors({name: loaded[name]}, {name: tensor.int_repr()})
        restored = (loaded[name].long() - loaded[f"{name}_zero_point"]) * loaded[f"{name}_scale"]
        torch.testing.assert_close(restored.float(), tensor.dequantize())


def test_location_tags_are_what_torch_sees():
    torch.save({"w": torch.ones(2)}, "in.pt")
    convert("in.pt", "gpu.pt", "--map-location", "cuda:1")
    convert("gpu.pt", "moved.pt", "--map-location", "cuda:1=cuda:0", "--to", "torch-stream")
    seen = []
    for path in ("gpu.pt", "moved.pt"):
        torch.load(path, weights_only=True, map_location=lambda storage, tag: seen.append(tag) or storage)
    assert seen == ["cuda:1", "cuda:0"]


def test_a_whole_quantised_module_loses_no_weights():
    model = torch.ao.quantization.quantize_dynamic(torch.nn.Sequential(torch.nn.Linear(3, 2)))
    torch.save(model, "in.pt")
    assert "not as state_dict() would" in convert("in.pt", "out.safetensors")
    found = list(load_file("out.safetensors").values())
    for expected in (model[0].weight().int_repr(), model[0].bias()):
        assert any(tensor.dtype == expected.dtype and torch.equal(tensor, expected) for tensor in found)


def test_a_traced_graph_module_gives_its_state_dict():
    model = torch.fx.symbolic_trace(torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.LayerNorm(2)))
    torch.save(model, "in.pt")
    check_state_dict("in.pt", model.state_dict())


class Mirror(dict):
    def __setitem__(self, key, value):
        super().__setitem__(key, value)
        setattr(self, key, value)


def test_a_dict_that_mirrors_its_items_in_attributes_names_them_once():
    mirror = Mirror()
    mirror["w"] = torch.ones(2)
    torch.save(mirror, "in.pt")
    check_state_dict("in.pt", dict(mirror))


def test_a_scale_stays_with_its_integers_and_is_not_cast():
    torch.save({"list": [torch.quantize_per_tensor(torch.ones(2), 1e-9, 0, torch.qint8)]}, "in.pt")
    convert("in.pt", "out.safetensors", "--root", "list", "--dtype", "f16", "-o", "packed=keep")
    assert load_file("out.safetensors")["0_scale"].item() == 1e-9


def test_a_cast_gives_the_values_of_quantised_tensors():
    values, scales, zeros = torch.randn(3, 3, 3), torch.tensor([0.5, 0.25, 0.125]), torch.tensor([1, 9, 30])
    tensors = {
        f"axis{axis}": torch.quantize_per_channel(values, scales, zeros, axis, torch.quint8) for axis in range(3)
    }
    tensors["vector"] = torch.quantize_per_tensor(values[0, 0], 0.25, -3, torch.qint8)
    torch.save(tensors, "in.pt")
    convert("in.pt", "out.safetensors", "--dtype", "f32")
    torch.testing.assert_close(load_file("out.safetensors"), {name: one.dequantize() for name, one in tensors.items()})


def test_tensors_outside_the_state_dict_are_reported():
    model = torch.nn.GRU(2, 2)
    model.shadow = [torch.ones(2)]
    model.bias_ih_l0.statistics = torch.ones(1)
    torch.save(model, "in.pt")
    said = convert("in.pt", "out.pt", "-q")
    assert "attribute 'shadow' holds tensors" in said
    assert "its attribute 'statistics'" in said
    assert "_flat_weights" not in said
    torch.jit.freeze(torch.jit.script(torch.nn.Linear(2, 2).eval())).save("frozen.pt")
    assert "as a frozen one's weights are" in convert("frozen.pt", "frozen.safetensors", "-q")
