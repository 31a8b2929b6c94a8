"""Running ferry, and comparing what peers load."""

import json
import math
import os
import subprocess
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[2]
FERRY = os.environ.get("FERRY", str(ROOT / "build/release/bin/ferry"))


def ferry(*arguments, status=0):
    result = subprocess.run([FERRY, *map(str, arguments)], capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == status, result.stderr
    return result


def convert(*arguments):
    """Return what was said on standard error."""
    return ferry("convert", *arguments).stderr


def refusal(*arguments):
    return ferry("convert", *arguments, status=2).stderr


def inspect(*arguments):
    return json.loads(ferry("inspect", "--json", *arguments).stdout)


def raw(tensor):
    """The tensor's values as row-major bytes."""
    dense = torch.empty(tensor.shape, dtype=tensor.dtype) if tensor.is_conj() or tensor.is_neg() else None
    dense = tensor.detach() if dense is None else dense.copy_(tensor.detach())
    if dense.numel() == 0:
        return b""
    if dense.element_size() == 1:
        dense = dense.view(torch.uint8)
    return dense.clone(memory_format=torch.contiguous_format).reshape(-1).view(torch.uint8).numpy().tobytes()


def assert_same_tensors(actual, expected):
    """Two flat mappings hold the same names, dtypes, shapes and bits."""
    assert sorted(actual) == sorted(expected)
    for name, tensor in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (tensor.dtype, tensor.shape), name
        assert raw(actual[name]) == raw(tensor), name


def assert_same_object(actual, expected, path="object"):
    """Equal in type, order and value all the way down, with NaN equal to NaN."""
    assert type(actual) is type(expected), path
    if isinstance(expected, torch.Tensor):
        assert_same_tensors({path: actual}, {path: expected})
        assert actual.requires_grad == expected.requires_grad, path
    elif isinstance(expected, dict):
        assert_same_object(list(actual), list(expected), f"keys of {path}")
        assert getattr(actual, "__dict__", None) == getattr(expected, "__dict__", None), path
        for key in expected:
            assert_same_object(actual[key], expected[key], f"{path}[{key!r}]")
    elif isinstance(expected, list | tuple):
        assert len(actual) == len(expected), path
        for index, (one, other) in enumerate(zip(actual, expected, strict=True)):
            assert_same_object(one, other, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert actual.hex() == expected.hex() or (math.isnan(actual) and math.isnan(expected)), path
    else:
        assert actual == expected, path
