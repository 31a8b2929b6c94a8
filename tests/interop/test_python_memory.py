"""What Python hands out: read-only memory stays so, and slices are verified."""

import mmap
from pathlib import Path

import numpy as np
import pytest
import tensorferry as tf
import torch

ORIGINAL = list(range(8))


@pytest.fixture(params=["bytes", "mapping", "array", "dlpack"])
def read_only(request):
    """A tensor over memory that must not be written."""
    if request.param == "mapping":
        Path("data").write_bytes(bytes(ORIGINAL))
        with Path("data").open("rb") as file:
            return tf.Tensor(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    array = np.frombuffer(bytes(ORIGINAL), np.uint8)
    return tf.Tensor({"bytes": bytes(ORIGINAL), "array": array, "dlpack": OnlyDLPack(array)}[request.param])


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_numpy_gets_read_only_memory_as_read_only(read_only):
    assert read_only.readonly
    for array in (np.from_dlpack(read_only), np.from_dlpack(read_only, copy=False), read_only.numpy()):
        assert array.tolist() == ORIGINAL
        assert not array.flags.writeable
    assert np.from_dlpack(read_only, copy=False).ctypes.data == read_only.address
    assert memoryview(read_only.data.obj).readonly
    np.from_dlpack(read_only, copy=True)[0] = 99
    assert list(read_only.data) == ORIGINAL


def test_torch_cannot_write_to_read_only_memory(read_only):
    for tensor in (read_only.torch(), torch.from_dlpack(read_only), torch.from_dlpack(read_only.__dlpack__())):
        assert tensor.tolist() == ORIGINAL
        tensor.add_(1)
    assert list(read_only.data) == ORIGINAL
    with pytest.raises(BufferError, match="read-only"):
        read_only.__dlpack__(copy=False)


def test_read_only_memory_is_saved_but_not_read_into(read_only):
    tf.save({"w": read_only}, "a.safetensors")
    with tf.open("a.safetensors") as checkpoint:
        assert checkpoint["w"].tolist() == ORIGINAL
        with pytest.raises(tf.InvalidArgumentError, match="read-only"):
            checkpoint.read({"w": read_only})


def test_writable_memory_is_shared():
    array = np.zeros(4, np.uint8)
    tensor = tf.Tensor(OnlyDLPack(array))
    np.from_dlpack(tensor)[0] = 1
    torch.from_dlpack(tensor)[1] = 2
    tensor.torch()[2] = 3
    np.from_dlpack(tensor, copy=True)[3] = 4
    assert array.tolist() == [1, 2, 3, 0]


def read_into(path, **options):
    target = torch.empty(2, 4)
    tf.open(path, **options).read([tf.Read("layers.0.w", target, tf.Box([2, 0], [2, 4]))])
    return target


LAST_ROWS = {
    "slice": lambda path: tf.open(path).slice("layers.0.w")[2:],
    "mapped": lambda path: tf.open(path, mmap="private").slice("layers.0.w")[2:],
    "box": lambda path: tf.open(path).tensor("layers.0.w", tf.Box([2, 0], [2, 4])),
    "plan": read_into,
    "safe_open": lambda path: tf.safe_open(path, "pt").get_slice("layers.0.w")[2:],
    "blocks": lambda path: next(iter(tf.BlockReader(tf.open(path))[0].values()))[2:],
}


@pytest.mark.parametrize("read", LAST_ROWS.values(), ids=LAST_ROWS)
def test_a_part_of_a_damaged_tensor_is_refused(read):
    weight = torch.arange(16.0).reshape(4, 4)
    torch.save({"layers.0.w": weight}, "sound.pt")
    stored = weight.numpy().tobytes()
    Path("damaged.pt").write_bytes(Path("sound.pt").read_bytes().replace(stored, b"\1" + stored[1:]))
    assert torch.equal(read("sound.pt"), weight[2:])
    with pytest.raises(tf.ChecksumError):
        read("damaged.pt")
    assert torch.equal(read_into("damaged.pt", verify=False), weight[2:])
