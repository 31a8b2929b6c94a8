"""Loading to a real GPU and saving from it, through torch's allocator and through the cuda location."""

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import safetensors.torch
import tensorferry as tf
import torch
from harness import FERRY, assert_same_tensors, ferry

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU, and a torch built for it")

GPU = torch.device("cuda", 0)
DTYPES = "bool uint8 int16 int64 float16 bfloat16 float32 float64 complex64 float8_e4m3fn float8_e5m2"


def sample_tensors():
    torch.manual_seed(0)
    tensors = {name: torch.randint(2, (3, 8)).to(getattr(torch, name)) for name in DTYPES.split()}
    # The large one takes several transfers, and ends inside one.
    return tensors | {"large": torch.randn(2053, 4099), "scalar": torch.tensor(2.5), "empty": torch.empty(0, 3)}


def on_host(tensors):
    assert {name: tensor.device for name, tensor in tensors.items()} == dict.fromkeys(tensors, GPU)
    return {name: tensor.cpu() for name, tensor in tensors.items()}


def without_torch():
    """While torch is out of sight, a GPU is reached through the cuda location."""
    return mock.patch.dict(sys.modules, torch=None)


def loaded_by_plugin(path, **options):
    with without_torch():
        return tf.load(path, framework="raw", device="cuda", **options)


def keep_stream_busy():
    """Queue about a fifth of a second of work, so that what is queued next has not run when its call returns."""
    torch.cuda._sleep(400_000_000)


@pytest.fixture
def saved():
    tensors = sample_tensors()
    safetensors.torch.save_file(tensors, "model.safetensors")
    return tensors


@pytest.mark.parametrize("device", ["cuda", "cuda:0", 0, GPU])
def test_torch_gets_every_dtype_on_the_gpu(saved, device):
    assert_same_tensors(on_host(tf.load("model.safetensors", device=device)), saved)


def test_the_plugin_restores_every_dtype(saved):
    before = torch.cuda.memory_allocated()
    loaded = {name: tensor.torch() for name, tensor in loaded_by_plugin("model.safetensors").items()}
    assert torch.cuda.memory_allocated() == before
    assert_same_tensors(on_host(loaded), saved)


def test_the_plugin_restores_boxes_and_casts(saved):
    checkpoint = tf.open("model.safetensors", framework="raw", device="cuda:0", dtype="bf16")
    with without_torch(), ThreadPoolExecutor(4) as pool:
        boxes = list(pool.map(lambda at: checkpoint.slice("large")[at : at + 500, 7:], range(0, 2000, 250)))
    for at, box in zip(range(0, 2000, 250), boxes, strict=True):
        assert torch.equal(box.torch(), saved["large"][at : at + 500, 7:].to(GPU, torch.bfloat16))


@pytest.mark.parametrize("suffix", ["safetensors", "pt"])
def test_what_the_plugin_restored_is_saved_again(saved, suffix):
    tf.save(loaded_by_plugin("model.safetensors"), f"again.{suffix}")
    if suffix == "pt":
        assert_same_tensors(on_host(torch.load("again.pt")), saved)
    else:
        assert_same_tensors(safetensors.torch.load_file("again.safetensors"), saved)


def test_what_the_plugin_restored_is_saved_in_the_background(saved):
    tf.save_async(loaded_by_plugin("model.safetensors"), "again.safetensors", copy=False).result()
    assert_same_tensors(safetensors.torch.load_file("again.safetensors"), saved)


def test_what_the_plugin_restored_goes_to_a_writer(saved):
    loaded = loaded_by_plugin("model.safetensors")
    with tf.Writer("appended.safetensors") as writer:
        for name, tensor in loaded.items():
            writer.append(name, tensor)
    with tf.Writer("filled.safetensors") as writer:
        for name, tensor in loaded.items():
            writer.declare(name, tensor.dtype, tensor.shape)
        for name, tensor in loaded.items():
            writer.fill(name, tensor)
    assert_same_tensors(safetensors.torch.load_file("appended.safetensors"), saved)
    assert_same_tensors(safetensors.torch.load_file("filled.safetensors"), saved)


def test_what_the_plugin_restored_is_saved_from_a_rank(saved):
    rank = tf.Rank(0, loaded_by_plugin("model.safetensors"))
    with tf.JointSave([rank.plan()], "step") as joint:
        joint.finish([rank.write(joint.plan())])
    assert_same_tensors(tf.load("step"), saved)


def test_the_plugin_gives_its_memory_back():
    safetensors.torch.save_file({"w": torch.zeros(256 << 20, dtype=torch.uint8)}, "large.safetensors")
    before, _ = torch.cuda.mem_get_info()
    tensor = loaded_by_plugin("large.safetensors")["w"].torch()
    assert torch.cuda.mem_get_info()[0] <= before - (256 << 20)
    del tensor
    gc.collect()
    assert torch.cuda.mem_get_info()[0] > before - (64 << 20)


@pytest.mark.parametrize("load", [loaded_by_plugin, lambda path: tf.load(path, device="cuda")], ids=["plugin", "torch"])
def test_a_full_gpu_is_out_of_memory(load):
    safetensors.torch.save_file({"w": torch.zeros(1 << 30, dtype=torch.uint8)}, "large.safetensors")
    torch.cuda.empty_cache()
    filler = torch.empty(torch.cuda.mem_get_info()[0] - (512 << 20), dtype=torch.uint8, device=GPU)
    try:
        with pytest.raises((tf.OutOfMemoryError, torch.OutOfMemoryError)):
            load("large.safetensors")
    finally:
        del filler
        torch.cuda.empty_cache()


def test_a_gpu_that_is_not_there_is_refused(saved):
    absent = f"cuda:{torch.cuda.device_count()}"
    with pytest.raises(tf.UnsupportedError, match=absent):
        tf.load("model.safetensors", device=absent)
    with without_torch(), pytest.raises(tf.UnsupportedError, match="this machine has"):
        tf.load("model.safetensors", framework="raw", device=absent)


@pytest.mark.parametrize("allocator", ["backend:native", "backend:cudaMallocAsync", "expandable_segments:True"])
def test_the_plugin_knows_the_memory_of_every_allocator(allocator, monkeypatch):
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", allocator)
    # As a C program does, this gives the library nothing but an address.
    program = """if True:
        import tensorferry as tf, torch
        values = torch.arange(12 << 20, dtype=torch.int32)
        held = {"device": values.cuda()[5:], "pinned": values.pin_memory()[5:]}
        torch.cuda.synchronize()
        dtype, shape = tf.Tensor(values).dtype, [len(values) - 5]
        tf.save({name: tf.Tensor.at(one.data_ptr(), None, dtype, shape) for name, one in held.items()}, "out.pt")
    """
    subprocess.run([sys.executable, "-c", program], check=True)
    loaded = torch.load("out.pt")
    assert [tensor.device.type for tensor in loaded.values()] == ["cuda", "cpu"]
    for tensor in loaded.values():
        assert torch.equal(tensor.cpu(), torch.arange(5, 12 << 20, dtype=torch.int32))


def test_a_program_without_torch_ends_cleanly_with_tensors_on_the_gpu(saved):
    program = """if True:
        import sys, tensorferry as tf
        held = tf.load("model.safetensors", framework="raw", device="cuda")
        blocks = tf.BlockReader(tf.open("model.safetensors", framework="raw", device="cuda"), prefetch=True)
        blocks.prefetch(None)
        tf.save(held, "again.safetensors")
        assert "torch" not in sys.modules
    """
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    assert_same_tensors(safetensors.torch.load_file("again.safetensors"), saved)


def test_the_plugin_passes_the_conformance_kit():
    assert (
        "knows that memory again"
        in ferry("plugins", "check", Path(FERRY).parents[1] / "lib/ferry/plugins/cuda.so").stdout
    )


def test_saved_devices_and_ties_come_back():
    weight = torch.randn(8, 4, device=GPU)
    tf.save({"a": weight, "b": weight, "strided": weight.T, "host": torch.ones(2)}, "ours.pt")
    torch.save({"a": weight, "b": weight, "strided": weight.T, "host": torch.ones(2)}, "theirs.pt")
    for loaded in torch.load("ours.pt"), tf.load("theirs.pt", device=None):
        assert [tensor.device.type for tensor in loaded.values()] == ["cuda", "cuda", "cuda", "cpu"]
        assert loaded["a"].data_ptr() == loaded["b"].data_ptr()
        assert torch.equal(loaded["a"], weight)
        assert torch.equal(loaded["strided"], weight.T)


def test_a_read_fills_tensors_on_the_gpu(saved):
    targets = {name: torch.empty_like(tensor, device=GPU) for name, tensor in saved.items()}
    tf.open("model.safetensors").read(targets)
    assert_same_tensors(on_host(targets), saved)
    stepped = tf.open("model.safetensors", device="cuda").slice("large")[9:2:-2, ::3]
    assert torch.equal(stepped, saved["large"][3:10:2, ::3].flip(0).to(GPU))


@pytest.mark.parametrize("save", [tf.save, lambda *given: tf.save_async(*given, copy=False).result()])
def test_a_save_waits_for_the_work_on_the_current_stream(save):
    with torch.cuda.stream(torch.cuda.Stream()):
        weight = torch.zeros(1 << 20, device=GPU)
        keep_stream_busy()
        weight += 1
        save({"w": weight}, "out.safetensors")
    assert safetensors.torch.load_file("out.safetensors")["w"].eq(1).all()


@pytest.mark.parametrize("prefetch", [False, True])
def test_the_next_block_does_not_overwrite_one_that_a_stream_has_yet_to_read(prefetch):
    layers = {f"layers.{at}.{name}": torch.full([1 << 20], float(at)) for at in range(6) for name in "abcd"}
    safetensors.torch.save_file(layers, "model.safetensors")
    blocks = tf.BlockReader(tf.open("model.safetensors", device="cuda"), prefetch=prefetch)
    means = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for at in range(len(blocks)):
            block = blocks[at]
            keep_stream_busy()
            means += [tensor.mean() for tensor in block.values()]
            del block
        assert torch.stack(means).tolist() == [at for at in range(6) for _ in "abcd"]


def test_cupy_takes_what_the_plugin_restored(saved):
    cupy = pytest.importorskip("cupy", reason="needs CuPy")
    array = cupy.from_dlpack(loaded_by_plugin("model.safetensors")["large"])
    assert np.array_equal(array.get(), saved["large"].numpy())
