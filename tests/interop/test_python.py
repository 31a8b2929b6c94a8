"""The Python package against torch, NumPy and safetensors: loading, saving and converting."""

import argparse
import array
import collections
import gc
import gzip
import io
import logging
import os
import pickle
import struct
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy
import safetensors.torch
import tensorferry as tf
import torch
from harness import ROOT, assert_same_object, assert_same_tensors, inspect, raw

FIXTURES = ROOT / "tests/fixtures"
NAMES = "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 bfloat16 float32 float64 complex64"
DTYPES = [*NAMES.split(), "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"]

pytestmark = pytest.mark.filterwarnings("error::tensorferry.FerryWarning", "ignore:llama.cpp will not run")


def of_every_dtype(names=DTYPES):
    torch.manual_seed(0)
    tensors = {}
    for name in names:
        dtype = getattr(torch, name)
        tensors[name] = torch.randint(2 if name == "bool" else 256, (3, 4 * dtype.itemsize), dtype=torch.uint8).view(
            dtype
        )
    return tensors | {"scalar": torch.tensor(2.5), "empty": torch.empty(0, 3)}


def training_state():
    model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.randn(4, 3)).sum().backward()
    optimizer.step()
    values = [None, True, -3, 2**63, -(2**70), 0.1, float("nan"), "é", b"\xff", (1, (2,)), {4}, {(1, 2): []}, 1 + 2j]
    constants = [
        torch.bfloat16,
        torch.Size([2, 3]),
        torch.device("cuda", 1),
        bytearray(b"a"),
        collections.Counter("aab"),
    ]
    return {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "parameters": [torch.nn.Parameter(torch.ones(2)), torch.ones(2, requires_grad=True)],
        "values": values + constants,
    }


@pytest.mark.parametrize("backend", ["pread", "mmap"])
def test_load_file_gives_what_safetensors_wrote(backend):
    tensors = of_every_dtype([*DTYPES, "float4_e2m1fn_x2"])
    safetensors.torch.save_file(tensors, "a.safetensors")
    assert_same_tensors(tf.load_file(Path("a.safetensors"), backend=backend), tensors)


def test_safetensors_and_torch_read_what_save_file_wrote():
    tensors = of_every_dtype([*DTYPES, "float4_e2m1fn_x2"])
    for name in ("a.safetensors", "a.safetensors", "a.tmp", "a.tmp", "no-suffix"):
        tf.save_file(tensors, name, {"by": "me"})
        assert_same_tensors(safetensors.torch.load_file(name), tensors)
        assert safetensors.safe_open(name, "pt").metadata() == {"format": "pt", "by": "me"}
    tf.save_file(tensors, "a.pt")
    assert_same_tensors(torch.load("a.pt"), tensors)
    assert sorted(os.listdir()) == ["a.pt", "a.safetensors", "a.tmp", "no-suffix"]
    with pytest.raises(ValueError, match="'step'"):
        tf.save_file({"step": 1}, "b.safetensors")


def test_numpy_has_bf16_and_fp8_through_ml_dtypes():
    tensors = of_every_dtype()
    safetensors.torch.save_file(tensors, "a.safetensors")
    arrays = tf.load_file("a.safetensors", framework="np")
    for name in DTYPES:
        assert arrays[name].dtype == (getattr(ml_dtypes, name, None) or name)
        assert arrays[name].tobytes() == raw(tensors[name])
    np.testing.assert_array_equal(arrays["float8_e4m3fn"].astype("f4"), tensors["float8_e4m3fn"].float().numpy())
    tf.save(arrays, "b.safetensors")
    assert_same_tensors(safetensors.torch.load_file("b.safetensors"), tensors)


@pytest.mark.parametrize("name", ["a.safetensors", "a.pt", "a.npz", "a.gguf", "a.mega", "a/"])
def test_safe_open_works_as_safetensors_does_on_every_format(name):
    tensors = {"w": torch.arange(120.0).reshape(4, 5, 6), "b": torch.arange(3, dtype=torch.int32)}
    safetensors.torch.save_file(tensors, "theirs.safetensors")
    tf.convert("theirs.safetensors", name, max_shard_size=100 if name == "a/" else None)
    with tf.safe_open(name, framework="pt") as ours, safetensors.safe_open("theirs.safetensors", "pt") as theirs:
        assert ours.keys() == theirs.keys()
        assert sorted(ours.offset_keys()) == theirs.keys()
        assert_same_tensors(ours.get_tensors(), tensors)
        assert torch.equal(ours.get_tensor("b"), theirs.get_tensor("b"))
        mine, real = ours.get_slice("w"), theirs.get_slice("w")
        assert (mine.get_shape(), mine.get_dtype()) == (real.get_shape(), real.get_dtype())
        for index in np.s_[:], np.s_[1], np.s_[1:3, :, 2:], np.s_[:, ::2], np.s_[..., -1], np.s_[3:99], np.s_[2:2]:
            assert_same_tensors({"w": mine[index]}, {"w": real[index]})
    with pytest.raises(tf.InvalidArgumentError, match="closed"):
        ours.get_tensor("b")


@pytest.mark.parametrize("framework", ["torch", "numpy"])
def test_slices_index_as_numpy_does(framework):
    whole = np.arange(120, dtype="f4").reshape(4, 5, 6)
    np.savez("a.npz", w=whole, scalar=np.float32(3))
    checkpoint = tf.open("a.npz", framework=framework)
    stored = checkpoint.slice("w")
    for index in (
        np.s_[::-1],
        np.s_[1, 2, 3],
        np.s_[None, 3:0:-2, ..., None, ::4],
        np.s_[-1, np.int64(2)],
        np.s_[9:],
        (),
    ):
        np.testing.assert_array_equal(np.asarray(stored[index]), np.asarray(whole[index]), strict=True)
    assert checkpoint.slice("scalar")[...] == 3
    for index in np.s_[4], np.s_[0, -6], np.s_[0, 0, 0, 0], np.s_[..., ...]:
        with pytest.raises(IndexError):
            stored[index]
    with pytest.raises(tf.InvalidArgumentError, match="not within"):
        checkpoint.tensor("w", tf.Box([0, 0, 5], [1, 1, 2]))


def test_every_dtype_can_be_sliced_backwards():
    tensors = of_every_dtype()
    safetensors.torch.save_file(tensors, "a.safetensors")
    with tf.open("a.safetensors") as ours, tf.open("a.safetensors", framework="numpy") as arrays:
        for name in DTYPES:
            part = ours.slice(name)[::2, ::-3]
            assert (part.dtype, part.shape, raw(part)) == (
                tensors[name].dtype,
                (2, 2),
                arrays[name][::2, ::-3].tobytes(),
            )


def test_load_gives_what_torch_load_does():
    torch.save(training_state(), "a.pt")
    assert_same_object(tf.load("a.pt"), torch.load("a.pt"))
    base = torch.randn(4, 6)
    torch.save([base.t(), base[1:, ::2]], "b.pt", _use_new_zipfile_serialization=False)
    assert_same_object(tf.load("b.pt"), torch.load("b.pt"))


def test_torch_load_gives_what_was_saved():
    state = training_state()
    tf.save(state, "a.pt")
    assert_same_object(torch.load("a.pt"), state)
    tf.save(state, "a.safetensors")
    assert_same_object(tf.load("a.safetensors"), state)
    torch.save(state, "theirs.pt")
    assert sorted(tf.open("a.safetensors")) == sorted(tf.open("theirs.pt"))
    assert torch.equal(safetensors.torch.load_file("a.safetensors")["model.0.weight"], state["model"]["0.weight"])


def test_a_module_or_a_plain_state_dict_needs_no_tree():
    model = torch.nn.Linear(2, 2)
    tf.save(model, "a.safetensors")
    assert safetensors.safe_open("a.safetensors", "pt").metadata() == {"format": "pt"}
    assert_same_tensors(safetensors.torch.load_file("a.safetensors"), model.state_dict())


def test_a_bare_tensor_and_an_array_in_a_pickle_keep_their_kind():
    tf.save(torch.ones(2), "a.pt")
    assert_same_object(torch.load("a.pt"), torch.ones(2))
    torch.save({"rng": np.arange(3, dtype="u4")}, "b.pt")
    np.testing.assert_array_equal(tf.load("b.pt")["rng"], np.arange(3, dtype="u4"), strict=True)
    assert isinstance(tf.load("b.pt")["rng"], np.ndarray)


def test_foreign_classes_stay_data_and_are_written_back_if_allowed():
    torch.save({"args": argparse.Namespace(rate=0.5, w=torch.ones(2))}, "a.pt")
    with pytest.warns(tf.FerryWarning, match="argparse.Namespace") as caught:
        loaded = tf.load("a.pt")
    assert caught[0].filename == __file__
    assert (loaded["args"].name, loaded["args"].state["rate"]) == ("argparse.Namespace", 0.5)
    context = tf.Context()
    with context.allowing(argparse.Namespace):
        assert context.allowed_globals() == ["argparse.Namespace"]
        tf.save([loaded, argparse.Namespace(rate=2)], "b.pt", context=context)
    assert context.allowed_globals() == []
    again, live = torch.load("b.pt", weights_only=False)
    assert (again["args"].rate, again["args"].w.tolist(), live) == (0.5, [1, 1], argparse.Namespace(rate=2))


def test_metadata_keeps_its_types_for_gguf():
    metadata = {"general.architecture": "llama", "n": np.uint32(7), "eps": np.float32(0.5), "words": ["a", "b"]}
    tf.save({"w": torch.ones(2)}, "a.gguf", metadata=metadata)
    read = tf.open("a.gguf").metadata
    assert {key: read[key] for key in metadata} == metadata
    tf.save({"w": torch.ones(2)}, "b.gguf", metadata=pickle.loads(pickle.dumps(read)))
    fields = gguf.GGUFReader("b.gguf").fields
    assert (fields["n"].types, fields["eps"].types) == ([gguf.GGUFValueType.UINT32], [gguf.GGUFValueType.FLOAT32])
    assert tf.safe_open("b.gguf", "np").metadata()["words"] == '["a", "b"]'


def test_quantised_tensors_are_raw_or_dequantised():
    source = FIXTURES / "quantised.gguf"
    with pytest.raises(tf.UnsupportedError, match=r"tensor '.*dtype="):
        tf.load(source)
    tf.save(tf.load(source, framework="raw"), "a.gguf", metadata=tf.open(source).metadata)
    ours, theirs = (
        {t.name: (t.tensor_type, t.data.tobytes()) for t in gguf.GGUFReader(path).tensors}
        for path in ("a.gguf", source)
    )
    assert ours == theirs
    wanted = {t.name: torch.tensor(t.data) for t in gguf.GGUFReader(FIXTURES / "quantised_as_f32.gguf").tensors}
    assert_same_tensors(tf.load(source, dtype=torch.float32), wanted)


def test_strided_inputs_are_saved_by_value():
    base = torch.arange(24.0).reshape(4, 6)
    complex_values = torch.complex(base, -base)
    tensors = {"t": base.t(), "step": base[1:, ::2], "row": base[2], "wide": base[0].expand(3, 6)}
    tensors |= {"conj": complex_values.conj(), "neg": complex_values.conj().imag, "whole": base}
    arrays = {"fortran": np.asfortranarray(base), "back": base.numpy()[::-1], "big": base.numpy().astype(">f4")}
    tf.save_file(tensors | arrays | {"view": memoryview(array.array("f", [1, 2, 3]))[::2]}, "a.safetensors")
    wanted = {name: torch.tensor(values.tolist()) for name, values in arrays.items()} | {"view": torch.tensor([1.0, 3])}
    assert_same_tensors(safetensors.torch.load_file("a.safetensors"), tensors | wanted)


def test_ties_survive_both_ways():
    base = torch.arange(9.0).reshape(3, 3)
    tf.save({"a": base, "b": base.view(3, 3), "c": base.t(), "d": base.t(), "equal": base.clone()}, "a.pt")
    for loaded in (torch.load("a.pt"), tf.load("a.pt"), tf.load_file("a.pt")):
        a, b, c, d, equal = (tensor.untyped_storage().data_ptr() for tensor in loaded.values())
        assert (a, c) == (b, d)
        assert len({a, c, equal}) == 3
        assert torch.equal(loaded["d"], base.t())
    assert tf.inspect("a.pt").tensors["b"].tied_to == "a"


def test_what_is_no_plain_memory_is_refused_by_name():
    for tensor in (torch.eye(2).to_sparse(), np.array(["text"])):
        with pytest.raises(tf.Error, match=r"'nested\.bad'"):
            tf.save({"nested": {"bad": tensor}}, "a.pt")
    with pytest.raises(tf.Error, match=r"a\.b"):
        tf.save({"a.b": torch.ones(1), "a": {"b": torch.ones(1)}}, "a.pt")
    assert os.listdir() == []


def test_meta_tensors_have_no_data():
    torch.save({"w": torch.empty(2, 3, device="meta"), "b": torch.ones(2)}, "a.pt")
    loaded = tf.load("a.pt")
    assert (loaded["w"].is_meta, loaded["w"].shape, loaded["b"].tolist()) == (True, (2, 3), [1, 1])
    assert tf.load("a.pt", device="meta")["b"].is_meta
    with pytest.raises(tf.UnsupportedError, match="'w' is a meta tensor"):
        tf.save(loaded, "b.pt")


def test_tensors_cross_without_a_copy_and_outlive_the_checkpoint():
    safetensors.torch.save_file(
        {"w": torch.zeros(1 << 20, dtype=torch.bfloat16), "f": torch.ones(2).to(torch.float8_e5m2)}, "a.safetensors"
    )
    with tf.open("a.safetensors", framework="raw", context=tf.Context()) as checkpoint:
        tensor, small = checkpoint["w"], checkpoint["f"]
    views = [torch.from_dlpack(tensor), tensor.torch(), np.asarray(tensor), tensor.data]
    assert views[0].data_ptr() == views[1].data_ptr() == views[2].ctypes.data == tensor.address
    assert torch.from_dlpack(small).float().tolist() == [1, 1]
    del tensor, checkpoint
    gc.collect()
    views[0][1] = 1
    assert (views[1][1], views[2][1], views[3][2:4]) == (1, 1, b"\x80\x3f")
    assert tf.Tensor(views[0]).address == tf.Tensor(views[2]).address == views[0].data_ptr()


def test_any_dlpack_or_buffer_is_a_tensor():
    class Foreign:
        def __init__(self, tensor):
            self.__dlpack_device__ = tensor.__dlpack_device__
            self.tensor = tensor

        def __dlpack__(self, **options):
            return self.tensor.__dlpack__(**options)

    values = torch.arange(6).reshape(2, 3).bfloat16()
    tf.save({"d": Foreign(values), "b": tf.Tensor(struct.pack("<2f", 1, 2), "F32", [1, 2])}, "a.safetensors")
    assert_same_tensors(safetensors.torch.load_file("a.safetensors"), {"d": values, "b": torch.tensor([[1.0, 2]])})
    with pytest.raises(tf.UnsupportedError, match="strided"):
        tf.save({"d": Foreign(values.t())}, "b.safetensors")
    with pytest.raises(tf.InvalidArgumentError, match="takes 12 bytes"):
        tf.Tensor(bytes(8), "F32", [3])


def test_a_shared_mapping_writes_through():
    safetensors.torch.save_file({"w": torch.zeros(4)}, "a.safetensors")
    tf.load("a.safetensors", mmap="private")["w"][0] = 1
    tf.load("a.safetensors", mmap="shared")["w"][1] = 2
    assert safetensors.torch.load_file("a.safetensors")["w"].tolist() == [0, 2, 0, 0]


class Trickle(io.RawIOBase):
    """Cannot seek, and moves at most 7 bytes a call."""

    def __init__(self, data=b""):
        self.inner = io.BytesIO(data)

    def read(self, size=-1):
        return self.inner.read(min(size, 7))

    def write(self, data):
        return self.inner.write(data[:7])


def test_bytes_and_file_objects_are_sources_and_destinations():
    tensors = {"w": torch.arange(100.0)}
    data = safetensors.torch.save(tensors)
    Path("a.gz").write_bytes(gzip.compress(data))
    shifted = io.BytesIO(b"before" + data)
    shifted.seek(6)
    with gzip.open("a.gz") as packed:
        for source in (data, bytearray(data), io.BytesIO(data), shifted, Trickle(data), packed):
            assert_same_tensors(tf.load(source), tensors)
    slow = Trickle()
    tf.save(tensors, slow)
    assert_same_tensors(safetensors.torch.load(slow.inner.getvalue()), tensors)
    with open("a.pt", "wb") as file:
        tf.convert(data, file, to="pt")
    assert_same_tensors(torch.load("a.pt"), tensors)
    with open("a.pt") as text, pytest.raises(TypeError, match="'rb'"):
        tf.load(text)


def test_a_failing_file_object_is_the_cause():
    class Full(io.RawIOBase):
        def write(self, data):
            raise OSError("the tape is full")

    with pytest.raises(tf.StorageError, match="the tape is full") as caught:
        tf.save({"w": torch.ones(2)}, Full())
    assert type(caught.value.__cause__) is OSError
    file = io.BytesIO(safetensors.torch.save({"w": torch.ones(5000)}))
    checkpoint = tf.open(file)
    file.truncate(6000)
    with pytest.raises(tf.TruncatedError, match="'w'"):
        checkpoint["w"]


def test_a_path_need_not_be_utf8():
    name = os.fsdecode(b"caf\xe9.pt")
    tf.save({"w": torch.ones(1)}, name)
    assert os.listdir(b".") == [b"caf\xe9.pt"]
    assert list(tf.open(name)) == ["w"]


def test_errors_are_typed():
    torch.save({"w": torch.full((100,), 1e30)}, "a.pt")
    data = Path("a.pt").read_bytes()
    for call, kinds in [
        (lambda: tf.load("missing.pt"), (tf.NotFoundError, FileNotFoundError)),
        (lambda: tf.load(b"plain text"), (tf.UnknownFormatError, tf.FormatError)),
        (lambda: tf.load(safetensors.torch.save({"w": torch.ones(9)})[:-1]), (tf.TruncatedError,)),
        (lambda: tf.load(data.replace(struct.pack("<f", 1e30), bytes(4), 1)), (tf.ChecksumError,)),
        (lambda: tf.load(FIXTURES / "runs_a_command.pt"), (tf.DeniedError,)),
        (lambda: tf.load(FIXTURES / "namespace.pt", context=tf.Context(strict=True)), (tf.DeniedError,)),
        (lambda: tf.load("a.pt", context=tf.Context(limits={"header-bytes": 8})), (tf.LimitError,)),
        (lambda: tf.convert(data, "a.pt"), (tf.ExistsError, FileExistsError)),
        (lambda: tf.convert("a.pt", "b.pt", dtype="f16"), (tf.CastOverflowError, OverflowError)),
        (lambda: tf.convert("a.pt", "b/", max_shard_size="much"), (tf.InvalidArgumentError, ValueError)),
        (lambda: tf.open("a.pt")["v"], (tf.MissingTensorError, KeyError)),
        (lambda: tf.open("a.pt\0"), (tf.InvalidArgumentError,)),
        (lambda: tf.load("a.pt", device="nowhere"), (tf.UnsupportedError,)),
        (lambda: tf.load("a.pt", device="cuda:99"), (tf.UnsupportedError,)),
    ]:
        with pytest.raises(kinds[0]) as caught:
            call()
        assert all(isinstance(caught.value, kind) for kind in (tf.Error, *kinds))
        assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    with pytest.raises(TypeError, match="'max_shard_sise'"):
        tf.convert("a.pt", "b/", max_shard_sise=1)
    assert os.listdir() == ["a.pt"]


def test_notes_are_logged(caplog):
    with caplog.at_level(logging.INFO, "tensorferry"), warnings.catch_warnings(action="ignore"):
        tf.load(FIXTURES / "module.pt")
    assert "a whole module was saved" in caplog.text


def test_convert_edits_and_reports():
    weights = {"module.a": torch.randn(50), "module.b": torch.randn(50), "module.c": torch.randn(1)}
    torch.save({"model": weights, "step": 1}, "a.pt")
    options = {
        "root": "model",
        "exclude": "*.c",
        "strip_prefix": "module.",
        "rename": {"^a$": "z"},
        "dtype": torch.bfloat16,
    }
    assert tf.convert("a.pt", "out/", dry_run=True, **options).report
    assert os.listdir() == ["a.pt"]
    result = tf.convert("a.pt", "out/", max_shard_size="0.1kB", **options)
    shards = sorted(Path("out").glob("*.safetensors"))
    assert (result.tensor_count, result.cast_count, len(shards)) == (2, 2, 2)
    wanted = {"z": weights["module.a"].bfloat16(), "b": weights["module.b"].bfloat16()}
    assert_same_tensors(safetensors.torch.load_file(shards[0]) | safetensors.torch.load_file(shards[1]), wanted)
    assert_same_tensors(tf.load("a.pt", **options), wanted)


def test_inspect_agrees_with_the_command():
    ours, command = tf.inspect(FIXTURES / "checkpoint.pt"), inspect(FIXTURES / "checkpoint.pt")
    assert (ours.format, ours.parameters, ours.nbytes, ours.roots) == tuple(
        command[key] for key in ("format", "parameters", "bytes", "roots")
    )
    assert [(t.name, t.dtype, list(t.shape), t.nbytes) for t in ours.tensors.values()] == [
        (t["name"], t["dtype"], t["shape"], t["bytes"]) for t in command["tensors"]
    ]


def test_diff_and_digest_see_through_formats():
    torch.save({"w": torch.tensor([1.0, 2]), "gone": torch.ones(1)}, "a.pt")
    safetensors.numpy.save_file({"w": np.array([1, 2.5], "f4")}, "b.safetensors")
    found = {one.name: one for one in tf.diff("a.pt", "b.safetensors")}
    assert (found["w"].differing_count, found["w"].absolute_error, found["gone"].second) == (1, 0.5, None)
    assert tf.diff(tf.open("a.pt", include="w"), "b.safetensors", atol=0.5) == []
    tf.convert("a.pt", "a.npz")
    assert tf.digest("a.pt") == tf.digest("a.npz") != tf.digest("b.safetensors")


def test_checkpoints_on_one_file_object_take_turns():
    class Slow(io.BytesIO):
        def readinto(self, target):
            time.sleep(0.001)
            return super().readinto(target)

    tensors = {f"w{number}": torch.full([4], number) for number in range(50)}
    file = Slow(safetensors.torch.save(tensors))
    first = tf.open(file)
    file.seek(0)
    with ThreadPoolExecutor(2) as pool:
        for loaded in pool.map(dict, [first, tf.open(file)]):
            assert_same_tensors(loaded, tensors)


def test_a_file_object_is_flushed():
    with open("a.safetensors", "wb") as file:
        tf.save({"w": torch.ones(2)}, file)
        assert safetensors.torch.load_file("a.safetensors")["w"].tolist() == [1, 1]


def test_an_empty_selection_is_not_everything():
    with pytest.raises(tf.InvalidArgumentError, match="include is empty"):
        tf.save({"w": torch.ones(2)}, "a.pt", include=[])


def test_a_tensor_view_keeps_its_shape_and_shows_the_memory_that_it_names():
    assert tf.Tensor(np.zeros((2, 3), np.uint16), "bf16").shape == (2, 3)
    assert tf.Tensor(np.zeros((2, 3), np.uint16), "f32").shape == (3,)
    owner = torch.arange(6.0).reshape(2, 3).t()
    view = tf.Tensor.at(owner.data_ptr(), owner, tf.Tensor(torch.ones(1)).dtype, [6])
    assert view.torch().tolist() == view.numpy().tolist() == [0, 1, 2, 3, 4, 5]
    with pytest.raises(tf.InvalidArgumentError, match="no framework 'cuda'"):
        view.to("cuda")


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float32])
@pytest.mark.parametrize("row_bytes", [1536, 2048, 4096, 8192])
def test_a_transposed_tensor_is_not_read_over_and_over(dtype, row_bytes):
    class Counting(io.BytesIO):
        count = 0

        def readinto(self, target):
            self.count += len(target)
            return super().readinto(target)

    tensor = torch.randint(100, [2048, row_bytes // dtype.itemsize]).to(dtype).t()
    file = Counting()
    torch.save({"w": tensor}, file)
    file.seek(0)
    assert torch.equal(tf.load(file, verify=False)["w"], tensor)
    assert file.count < 3 * tensor.nbytes
    file.seek(0)
    tf.convert(file, "a.mega", verify=False, write_options={"compression": "zstd"})
    assert file.count < 6 * tensor.nbytes
    assert torch.equal(tf.load("a.mega")["w"], tensor)
