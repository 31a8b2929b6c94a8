"""Sizes, dtypes and paths as people write them, through the Python package."""

from pathlib import Path

import pytest
import safetensors.torch
import tensorferry as tf
import torch
from tensorferry._options import size_of

WEIGHTS = {"a": torch.linspace(-1, 1, 128), "b": torch.linspace(0, 3, 128)}


@pytest.mark.parametrize(
    ("text", "size"), [("5GB", 5 * 10**9), ("1.5GiB", 3 << 29), ("500mb", 500 * 10**6), ("2 kib", 2048), ("64", 64)]
)
def test_a_size_means_what_it_does_on_the_command_line(text, size):
    assert size_of(text) == size


def test_a_size_decides_the_shards_or_is_refused():
    safetensors.torch.save_file(WEIGHTS, "in.safetensors")
    for size, count in [("1KiB", 1), ("1kb", 2)]:
        tf.convert("in.safetensors", size + "/", max_shard_size=size)
        assert len(list(Path(size).glob("*.safetensors"))) == count
    with pytest.raises(tf.InvalidArgumentError, match="is not a size"):
        tf.convert("in.safetensors", "out/", max_shard_size="1,5GB")


@pytest.mark.parametrize("dtype", ["bf16", "bfloat16", "BF16", "torch.bfloat16"])
def test_a_dtype_and_a_path_in_any_spelling(dtype):
    source, destination = Path("run 12:30 модель.SAFETENSORS"), Path("模型: out.Safetensors")
    safetensors.torch.save_file(WEIGHTS, source)
    tf.convert(source, destination, dtype=dtype)
    for loaded in safetensors.torch.load_file(destination), tf.load(source, framework="pt", dtype=dtype):
        assert loaded["b"].dtype == torch.bfloat16
        assert torch.equal(loaded["b"], WEIGHTS["b"].bfloat16())
