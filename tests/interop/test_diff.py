"""diff and --hash, against what torch and hashlib work out."""

import hashlib
import json
import math
import re

import pytest
import torch
from harness import ROOT, convert, ferry, inspect, raw
from safetensors.torch import save_file

FIXTURES = ROOT / "tests/fixtures"
FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
EIGHT_BITS = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]
INTEGERS = [torch.bool, torch.uint8, torch.int8, torch.uint16, torch.int16, torch.uint32, torch.int32, torch.int64]


def diff(a, b, *options, status=1):
    for path, content in (("a.pt", a), ("b.pt", b)):
        torch.save(content, path)
    result = json.loads(ferry("diff", "a.pt", "b.pt", "--json", *options, status=status).stdout)
    return {entry["name"]: entry for entry in result["tensors"]}


@pytest.mark.parametrize("budget", [[], ["--threads", 3, "--memory", "64KiB"]])
def test_errors_and_counts_are_torchs(budget):
    torch.manual_seed(0)
    a, b = {}, {}
    for first in [*FLOATS, *EIGHT_BITS, *INTEGERS, torch.complex64, torch.complex128]:
        for second in (first, torch.float32):
            values = torch.rand(37, 301, dtype=torch.complex128 if first.is_complex else torch.float64) * 100 + 2
            name = f"{first} {second}"
            a[name] = values.to(first).T.contiguous().T
            b[name] = ((values if second.is_complex else values.real) * (1 + torch.rand(37, 301) / 10)).to(second)
    found = diff(a, b, "--atol", 0.5, "--rtol", 0.03, *budget)
    for name in a:
        one, other = a[name].to(torch.complex128), b[name].to(torch.complex128)
        error = (one - other).abs()
        assert found[name]["differing_count"] == (~torch.isclose(one, other, 0.03, 0.5)).sum(), name
        assert found[name]["absolute_error"] == pytest.approx(error.max().item(), rel=1e-12), name
        assert found[name]["relative_error"] == pytest.approx((error / other.abs()).max().item(), rel=1e-12), name


def test_every_8_bit_code_has_torchs_value():
    codes = {str(kind): torch.arange(256, dtype=torch.uint8).view(kind) for kind in [*EIGHT_BITS, torch.float8_e8m0fnu]}
    diff(codes, {name: tensor.float() for name, tensor in codes.items()}, "--atol", 0, status=0)


def test_nan_infinity_zero_and_large_integers():
    nan, inf = math.nan, math.inf
    pairs = {
        "same": ([nan, inf, -inf, 0.0, 1.0], [-nan, inf, -inf, -0.0, 1.0]),
        "odd": ([nan, 1.0, inf, inf, 2.0], [1.0, nan, -inf, 5.0, 2.5]),
        "zero": ([1e-9], [0.0]),
        "huge": ([1.5e308], [-1.5e308]),
    }
    a, b = ({name: torch.tensor(pair[i], dtype=torch.float64) for name, pair in pairs.items()} for i in (0, 1))
    a["int"], b["int"] = torch.tensor([2**62]), torch.tensor([2**62 + 1])
    found = diff(a, b, "--atol", 0.75)
    assert [name for name in found if found[name]["matches"]] == ["same", "zero"]
    assert [found["odd"][key] for key in ("differing_count", "not_finite_count", "absolute_error")] == [4, 4, 0.5]
    assert found["zero"]["relative_error"] == "inf"
    assert found["int"]["absolute_error"] == 1
    assert not diff(a, b, "--rtol", 1.5)["huge"]["matches"]


def test_all_mismatches_are_reported_together():
    one, shared = torch.ones(2, 3), torch.ones(4)
    a = {"gone": one, "shape": one, "dtype": one, "values": one, "meta": one, "tied": shared, "twin": shared}
    b = {"new": one, "shape": one.T, "dtype": one.half(), "values": one.triu(), "meta": one.to("meta")}
    found = diff(a, b | {"tied": shared, "twin": shared.clone()})
    assert {name: entry["differences"] for name, entry in found.items()} == {
        "gone": ["only_in_a"],
        "shape": ["shape"],
        "dtype": ["dtype"],
        "values": ["values"],
        "meta": ["data"],
        "tied": [],
        "twin": [],
        "new": ["only_in_b"],
    }
    assert ferry("diff", "a.pt", "b.pt", status=1).stdout == (
        "NAME    ABSOLUTE  RELATIVE  NORM    COSINE  DIFFERENCE\n"
        "gone                                        only in A\n"
        "shape                                       shape [2, 3] vs [3, 2]\n"
        "dtype          0         0     0  1.000000  dtype F32 vs F16\n"
        "values         1       inf     1  0.912871  1 of 6 values\n"
        "meta                                        no data in B\n"
        "new                                         only in B\n"
        "\ndifferent: 6 of 8 tensors\n"
        "largest absolute error: 1 in 'values'\nlargest relative error: inf in 'values'\n"
    )


def test_roots_tolerances_and_errors():
    weights = {"w": torch.linspace(1, 2, 1000)}
    torch.save({"state_dict": weights, "epoch": 3}, "last.ckpt")
    convert("last.ckpt", "half/", "--root", "state_dict", "--dtype", "bf16")
    assert "try --root-a state_dict" in ferry("diff", "last.ckpt", "half", status=1).stderr
    assert "close: 1 tensor" in ferry("diff", "half", "last.ckpt", "--root-b", "state_dict", "--rtol", 2**-8).stdout
    ferry("diff", "half", "last.ckpt", "--root-b", "state_dict", "--rtol", 2**-10, status=1)
    assert "not a tolerance" in ferry("diff", "half", "half", "--atol=-1", status=2).stderr
    with open("last.ckpt", "rb") as sound, open("bad.ckpt", "wb") as damaged:
        damaged.write(sound.read().replace(raw(weights["w"]), raw(-weights["w"])))
    for command in (["diff", "last.ckpt", "bad.ckpt"], ["inspect", "--hash", "bad.ckpt"]):
        assert re.search("'bad.ckpt'.*CRC-32", ferry(*command, status=2).stderr)


def test_blocks_are_dequantised_and_other_types_compared_as_bytes():
    ferry("diff", FIXTURES / "quantised.gguf", FIXTURES / "quantised_as_f32.gguf", status=1)
    ferry("diff", FIXTURES / "quantised.gguf", FIXTURES / "quantised_as_f32.gguf", "--atol", 0)
    packed = [torch.tensor(data, dtype=torch.uint8).view(torch.float4_e2m1fn_x2) for data in ([1, 2, 3], [1, 2, 4])]
    found = diff({"w": packed[0], "x": packed[0]}, {"w": packed[1], "x": torch.zeros(6)}, "--atol", 100)
    assert [found["w"][key] for key in ("compared", "differing_count", "absolute_error")] == ["bytes", 1, None]
    assert (found["x"]["matches"], found["x"]["compared"]) == (False, None)


def test_the_hash_is_as_documented_in_every_format_order_and_sharding():
    torch.manual_seed(0)
    matrix = torch.randn(300, 700)
    tensors = {"é": matrix.T, "b": matrix, "tied": matrix, "B": torch.tensor(3), "a.0": torch.ones(0, 2).half()}
    torch.save(tensors, "model.pt")
    save_file({name: tensor.clone().contiguous() for name, tensor in tensors.items()}, "model.safetensors")
    documented = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/internals/records.md").read_text(), re.S)[1], documented)
    names = {torch.float32: "F32", torch.float16: "F16", torch.int64: "I64"}
    expected = documented["ferry_hash"]({k: (names[v.dtype], v.shape, raw(v)) for k, v in tensors.items()})

    convert("model.pt", "shards/", "--max-shard-size", "1MB")
    convert("model.pt", "model.mega", "-o", "compression=zstd")
    convert("model.pt", "model.npz")
    for source in ("model.pt", "model.safetensors", "shards", "model.mega", "model.npz"):
        listed = inspect(source, "--hash", "--memory", "100KiB")
        assert listed["hash"] == expected, source
        for tensor in listed["tensors"]:
            assert tensor["sha256"] == hashlib.sha256(raw(tensors[tensor["name"]])).hexdigest()
    assert ferry("inspect", "--hash", "model.pt").stdout.endswith(f"hash: {expected}\n")
