"""Casts are bit-equal to torch's, NaN payloads aside."""

import numpy as np
import pytest
import torch
from harness import assert_same_tensors, convert, refusal
from safetensors.torch import load_file, save_file

NAMES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}


def check_cast(values, name):
    expected = values.to(NAMES[name])
    fits = expected.isfinite() | ~values.isfinite()
    save_file({"w": values[fits], "ids": torch.arange(3)}, "in.safetensors")
    convert("in.safetensors", "out.safetensors", "--dtype", name, "--force")
    loaded, expected = load_file("out.safetensors"), expected[fits]
    assert torch.equal(loaded["w"].isnan(), expected.isnan())
    loaded["w"] = loaded["w"][~expected.isnan()]
    assert_same_tensors(loaded, {"w": expected[~expected.isnan()], "ids": torch.arange(3)})
    return values[~fits]


@pytest.mark.parametrize("source", ["f16", "bf16", "f32"])
@pytest.mark.parametrize("target", NAMES)
def test_bit_equal_to_torch(source, target):
    if source == "f32":
        torch.manual_seed(0)
        bits = torch.randint(-(2**31), 2**31, (2_000_000,), dtype=torch.int32)
        values = torch.cat([bits, bits & ~0x7FFF, bits & ~0xFFF]).view(torch.float32)
    else:
        values = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(NAMES[source])
    too_large = check_cast(values, target)
    if too_large.numel():
        save_file({"huge": too_large.abs().min()}, "in.safetensors")
        assert "tensor 'huge'" in refusal("in.safetensors", "new.safetensors", "--dtype", target)


def test_doubles_are_rounded_once_as_numpy_rounds_them():
    halves = np.arange(0x7BFF, dtype="u2").view("f2").astype("f8")
    middles = (halves[:-1] + halves[1:]) / 2
    values = np.concatenate([middles, np.nextafter(middles, 0), -np.nextafter(middles, np.inf)])
    save_file({"w": torch.from_numpy(values)}, "in.safetensors")
    for name, code in (("f16", "f2"), ("f32", "f4")):
        convert("in.safetensors", f"{name}.safetensors", "--dtype", name)
        assert_same_tensors(load_file(f"{name}.safetensors"), {"w": torch.from_numpy(values.astype(code))})


@pytest.mark.full
@pytest.mark.parametrize("target", ["f16", "bf16"])
def test_every_f32_exponent_with_every_rounding_bit(target):
    for sign_and_exponent in range(0, 512, 16):
        high = torch.arange(sign_and_exponent << 10, (sign_and_exponent + 16) << 10) << 13
        low = torch.tensor([0, 1, 0xFFF, 0x1000, 0x1001, 0x1FFF])
        check_cast((high[:, None] | low).flatten().to(torch.int32).view(torch.float32), target)
