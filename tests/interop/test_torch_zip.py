"""torch writes zips that ferry reads, and reads the zips that ferry writes."""

import argparse
import collections
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import assert_same_object, assert_same_tensors, convert, ferry, inspect, raw, refusal
from safetensors.torch import load_file, save_file

TORCH_ONLY = ["complex32", "complex128", "bits8", "bits16", "bits1x8", "bits2x4", "bits4x2"]
SHARED = (
    "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 bfloat16 float32 float64 complex64 "
    "float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu float4_e2m1fn_x2"
)


def random_tensor(name, *shape):
    dtype = getattr(torch, name)
    size = (*shape[:-1], shape[-1] * dtype.itemsize)
    return torch.randint(0, 2 if name == "bool" else 256, size, dtype=torch.uint8).view(dtype)


def of_each_dtype(names):
    torch.manual_seed(0)
    return {name: random_tensor(name, 3, 4) for name in names}


def views():
    torch.manual_seed(0)
    base = torch.randn(70, 90)
    complex_base = torch.randn(5, 6, dtype=torch.complex64)
    return {
        "base": base,
        "transposed": base.T,
        "rows": base[3:9],
        "columns": base[:, 5:50:3],
        "element": base[4, 4],
        "diagonal": base.diagonal(),
        "expanded": base[0].expand(4, 90),
        "windows": base[1].unfold(0, 7, 2),
        "empty": base[:0],
        "channels_last": torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last),
        "conjugate": complex_base.T.conj(),
        "negated": complex_base.clone().conj().imag,
        "uint16": random_tensor("uint16", 6, 8)[1:, 2:].T,
        "large": torch.randn(1500, 1100).half().T,
        "large_permuted": torch.randn(40, 130, 170).permute(2, 0, 1),
    }


def load_both_ways(path):
    loaded = torch.load(path, weights_only=True)
    assert_same_object(torch.load(path, weights_only=True, mmap=True), loaded)
    assert zipfile.ZipFile(path).testzip() is None
    return loaded


@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_every_dtype_and_view_reaches_safetensors(protocol):
    tensors = of_each_dtype(SHARED.split()) | views()
    torch.save(tensors, "in.pt", pickle_protocol=protocol)
    assert convert("in.pt", "out.safetensors") == ""
    assert_same_tensors(load_file("out.safetensors"), tensors)


def test_every_dtype_comes_back_from_safetensors():
    tensors = of_each_dtype(SHARED.split()) | {"scalar": torch.tensor(1.5), "empty": torch.empty(0, 3)}
    save_file(tensors, "in.safetensors", metadata={"who": "权"})
    convert("in.safetensors", "out.pt")
    assert_same_tensors(load_both_ways("out.pt"), tensors)
    assert inspect("out.pt")["metadata"] == {"who": "权"}


def test_dtypes_that_only_torch_has_go_from_pt_to_pt():
    tensors = of_each_dtype(TORCH_ONLY)
    torch.save(tensors, "in.pt")
    convert("in.pt", "out.pt")
    loaded = torch.load("out.pt", weights_only=True)
    for name, tensor in tensors.items():
        assert loaded[name].dtype == tensor.dtype
        assert torch.equal(loaded[name].view(torch.uint8), tensor.view(torch.uint8))
    assert "safetensors has no dtype C32" in refusal("in.pt", "out.safetensors")


@pytest.mark.parametrize("options", [[], ["--threads", "3", "--memory", "100KiB"]])
def test_views_are_written_dense_and_ties_stay_shared(options):
    tensors = views()
    tensors["tied"] = tensors["transposed"].detach()
    torch.save(tensors, "in.pt")
    convert("in.pt", "out.pt", *options)
    loaded = load_both_ways("out.pt")
    assert_same_tensors(loaded, tensors)
    assert loaded["tied"].data_ptr() == loaded["transposed"].data_ptr()


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
@pytest.mark.parametrize(
    "option",
    [
        "protocol=3",
        "protocol=4",
        "protocol=5",
        "alignment=1",
        "alignment=4096",
        "alignment=65536",
        "byteorder-record=off",
    ],
)
def test_each_writing_option_loads(option):
    original = {"w": torch.randn(5), "v": torch.randn(3), "values": [b"", b"\xff", {1, 2}, 2**70]}
    torch.save(original, "in.pt")
    convert("in.pt", "out.pt", "-o", option)
    assert_same_object(load_both_ways("out.pt"), original)
    name, _, value = option.partition("=")
    archive = zipfile.ZipFile("out.pt")
    assert archive.read("archive/data.pkl")[1] == (int(value) if name == "protocol" else 2)
    assert ("archive/byteorder" in archive.namelist()) == (name != "byteorder-record")
    for key in ("w", "v"):
        assert Path("out.pt").read_bytes().index(raw(original[key])) % (int(value) if name == "alignment" else 64) == 0


def test_crcs_can_be_left_out():
    tensors = {"w": torch.randn(5)}
    torch.save(tensors, "in.pt")
    convert("in.pt", "out.pt", "-o", "crc=false")
    assert {entry.CRC for entry in zipfile.ZipFile("out.pt").infolist()} == {0}
    assert_same_tensors(torch.load("out.pt", weights_only=True), tensors)


def repack(source, destination, method, change=lambda _name, data: data):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(destination, "w", method) as new:
        new.comment = b"repacked"
        for name in reversed(old.namelist()):
            with new.open(name, "w", force_zip64=True) as record:
                record.write(change(name, old.read(name)))


def test_a_deflated_zip64_repack_reads_as_torch_reads_it():
    torch.save(views(), "in.pt")
    repack("in.pt", "packed.pt", zipfile.ZIP_DEFLATED)
    convert("packed.pt", "out.safetensors")
    assert_same_tensors(load_file("out.safetensors"), torch.load("packed.pt"))


@pytest.mark.parametrize(("name", "part"), [("float16", 2), ("int32", 4), ("float64", 8), ("complex64", 4)])
def test_a_big_endian_file_reads_as_torch_reads_it(name, part):
    def swap(record, data):
        if record.endswith("/byteorder"):
            return b"big"
        return np.frombuffer(data, f"u{part}").byteswap().tobytes() if "/data/" in record else data

    tensor = random_tensor(name, 4, 6)
    torch.save({"plain": tensor, "view": tensor.T[1:]}, "in.pt")
    repack("in.pt", "big.pt", zipfile.ZIP_STORED, swap)
    convert("big.pt", "out.safetensors")
    assert_same_tensors(load_file("out.safetensors"), torch.load("big.pt"))
    assert raw(load_file("out.safetensors")["plain"]) == raw(tensor)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("save", [torch.save, pickle.dump])
def test_numpy_arrays_are_tensors_and_numpy_scalars_are_numbers(protocol, save):
    random = np.random.default_rng(0)
    arrays = {
        "large": random.normal(size=(300, 200)),
        "fortran": np.asfortranarray(random.normal(size=(3, 4)).astype("f4")),
        "permuted": random.integers(0, 9, (2, 3, 4)).transpose(1, 2, 0),
        "big_endian": np.arange(5, dtype=">u2"),
        "scalar_array": np.array(True),
        "empty": np.empty((0, 2), "c8"),
    }
    scalars = [np.float16(-0.1), np.float32(0.1), np.float64(0.1), np.int8(-3), np.uint64(2**64 - 1), np.True_]
    with open("in.pt", "wb") as file:
        keyword = "pickle_protocol" if save is torch.save else "protocol"
        save(arrays | {"scalars": scalars}, file, **{keyword: protocol})
    assert "NumPy arrays were written as tensors" in convert("in.pt", "out.pt")
    loaded = load_both_ways("out.pt")
    assert_same_object(loaded.pop("scalars"), [scalar.item() for scalar in scalars])
    native = {name: array.astype(array.dtype.newbyteorder("=")) for name, array in arrays.items()}
    assert_same_tensors(loaded, {name: torch.from_numpy(array) for name, array in native.items()})


class Subclass(torch.Tensor):
    pass


class Settings(dict):
    pass


def test_unknown_classes_are_written_as_plain_data_unless_allowed():
    settings = Settings(depth=2)
    settings.extra = torch.ones(1)
    original = {
        "args": argparse.Namespace(lr=0.5, mask=torch.ones(2)),
        "settings": settings,
        "path": Path("a/b"),
        "counts": collections.defaultdict(list, a=[1]),
        "frozen": frozenset([3]),
        "keyed": {frozenset([1]): 2},
        "type": argparse.Namespace,
        "subclass": torch.ones(2).as_subclass(Subclass),
        "enormous": 2**3000,
    }
    torch.save(original, "in.pt")
    said = convert("in.pt", "out.pt")
    assert said.count("unknown pickle globals") == 1
    assert "written as plain data" in said
    expected = {
        "args": {"lr": 0.5, "mask": torch.ones(2)},
        "settings": {"extra": torch.ones(1), "depth": 2},
        "path": Path("a/b").__reduce__()[1],
        "counts": {"a": [1]},
        "frozen": {3},
        "keyed": {"builtins.frozenset((1))": 2},
        "type": "argparse.Namespace",
        "subclass": torch.ones(2),
        "enormous": hex(2**3000),
    }
    assert_same_object(load_both_ways("out.pt"), expected)

    convert("in.pt", "between.safetensors", "--with-values")
    convert("between.safetensors", "kept.pt", "--allow", "argparse.Namespace", "--allow", "builtins.int")
    kept = torch.load("kept.pt", weights_only=False)
    assert_same_object(vars(kept["args"]), vars(original["args"]))
    assert (kept["type"], kept["enormous"]) == (argparse.Namespace, 2**3000)


def test_strict_refuses_what_weights_only_refuses():
    torch.save({"args": argparse.Namespace(lr=1)}, "in.pt")
    with pytest.raises(pickle.UnpicklingError):
        torch.load("in.pt", weights_only=True)
    assert "argparse.Namespace" in refusal("in.pt", "out.pt", "--strict")
    ferry("scan", "in.pt", "--strict", status=1)


def test_clashing_names_are_refused():
    torch.save({"a.b": torch.zeros(1), "a": {"b": torch.ones(1)}}, "in.pt")
    assert "two tensors are called 'a.b'" in refusal("in.pt", "out.safetensors")


def test_an_allowed_class_is_kept_only_with_the_classes_in_its_arguments():
    original = collections.defaultdict(list, a=[1])
    torch.save(original, "in.pt")
    convert("in.pt", "plain.pt", "--allow", "collections.defaultdict")
    assert_same_object(torch.load("plain.pt", weights_only=True), {"a": [1]})
    convert("in.pt", "kept.pt", "--allow", "collections.defaultdict", "--allow", "builtins.list")
    assert_same_object(torch.load("kept.pt", weights_only=False), original)
