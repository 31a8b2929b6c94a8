"""Whatever needs a quantised weight's values gets the real ones."""

import json
from pathlib import Path

import pytest
import tensorferry as tf
import torch
from harness import assert_same_tensors, convert, ferry, inspect, refusal
from packing import E2M1, SCHEMES, save_packed
from safetensors.torch import load_file, save_file

SHAPES = {"layers.0.up": (48, 256), "layers.1.up": (1040, 384)}
PARAMETERS = 48 * 256 + 1040 * 384 + 8
NAMES = {"nf4": "NF4", "mxfp4": "MXFP4", "w4a16": "compressed-tensors", "gptq": "GPTQ", "awq": "AWQ", "fp8": "FP8"}


@pytest.fixture(params=SCHEMES)
def scheme(request):
    return request.param


@pytest.fixture
def plain(scheme):
    torch.manual_seed(0)
    weights = {name: values() for name, values in save_packed(scheme, "packed", SHAPES).items()}
    weights["norm.weight"] = torch.ones(8)
    save_file(weights, "plain.safetensors")
    return weights


def change_tensors(change):
    tensors = {name: tensor.clone() for name, tensor in load_file("packed/model.safetensors").items()}
    change(tensors)
    Path("packed/model.safetensors").unlink()
    save_file(tensors, "packed/model.safetensors")


def scale_in(tensors):
    return next(name for name in tensors if name.endswith(("absmax", "scales", "weight_scale")))


@pytest.mark.parametrize("budget", [[], ["--threads", "3", "--memory", "64KiB"]])
def test_a_cast_rounds_the_real_values_once(plain, budget):
    convert("packed", "out/", "--dtype", "bf16", *budget)
    expected = {name: weight.bfloat16() for name, weight in plain.items()}
    torch.testing.assert_close(load_file("out/model.safetensors"), expected, rtol=0, atol=0)
    assert "quantization_config" not in json.loads(Path("out/config.json").read_text())


def test_without_its_scale_a_weight_is_refused_and_still_listed(plain):
    change_tensors(lambda tensors: tensors.pop(scale_in(tensors)))
    refusal("packed", "out/", "--dtype", "bf16")
    assert not Path("out").exists()
    assert "as they are stored" in ferry("inspect", "packed").stderr


def test_inspect_names_the_scheme_and_counts_real_parameters(scheme, plain):
    listed = inspect("packed", "--tree")
    assert listed["parameters"] == PARAMETERS
    assert sum(node["parameters"] for node in listed["name_tree"]) == PARAMETERS
    (named,) = listed["schemes"]
    assert NAMES[scheme] in named
    shapes = {one["quantised"]["name"]: one["quantised"]["shape"] for one in listed["tensors"] if "quantised" in one}
    assert shapes | {"norm.weight": [8]} == {name: list(weight.shape) for name, weight in plain.items()}
    assert f"quantised: {named}" in ferry("inspect", "packed").stdout

    inspection = tf.inspect("packed")
    assert inspection.parameters == PARAMETERS
    assert {one.name: list(one.shape) for one in inspection.quantised.values()} == shapes


def test_diff_compares_real_values(plain):
    for sides in [("packed", "plain.safetensors"), ("plain.safetensors", "packed")]:
        assert "same: 3 tensors" in ferry("diff", *sides, "--atol", "0").stdout
        ferry("diff", *sides, status=1)

    name = next(iter(plain))
    plain[name].view(-1)[5] += 0.25
    save_file(plain, "changed.safetensors")
    (found,) = tf.diff("packed", "changed.safetensors", ignore_dtypes=True)
    assert (found.name, found.differing_count) == (name, 1)
    assert found.absolute_error == pytest.approx(0.25)
    assert (
        f"1 of {plain[name].numel():,} values"
        in ferry("diff", "packed", "changed.safetensors", "--atol=0", status=1).stdout
    )


def test_diff_sees_a_change_to_any_stored_tensor(plain):
    convert("packed", "copy/")
    ferry("diff", "packed", "copy")
    for name, tensor in load_file("copy/model.safetensors").items():
        if name.startswith("layers.0") and tensor.dtype in (torch.float32, torch.float16, torch.bfloat16):
            change_tensors(lambda tensors, name=name: tensors[name].mul_(2))
            ferry("diff", "packed", "copy", status=1)
            ferry("diff", "packed", "copy", "--atol", "0", status=1)
            change_tensors(lambda tensors, name=name: tensors[name].div_(2))
    ferry("diff", "packed", "copy", "--atol", "0")


def test_finite_looks_at_real_values(scheme, plain):
    assert "no NaN" in ferry("verify", "packed", "--finite").stdout

    def spoil(tensors):
        # In E8M0, 255 is NaN.
        tensors[scale_in(tensors)].view(-1)[0] = 255 if scheme == "mxfp4" else torch.nan

    change_tensors(spoil)
    assert f"'{next(iter(plain))}' has" in ferry("verify", "packed", "--finite", status=1).stdout


def test_nf4_bytes_that_are_labelled_as_floats_are_no_nans():
    plain = save_packed("nf4", "packed", SHAPES)

    def relabel(tensors):
        for name in plain:
            tensors[name] = tensors[name].view(-1).view(torch.bfloat16)[:, None]
        assert any(tensors[name].isnan().any() for name in plain)

    change_tensors(relabel)
    ferry("verify", "packed", "--finite")
    assert inspect("packed")["parameters"] == PARAMETERS


def test_statistics_are_of_real_values(plain):
    name, weight = next(iter(plain.items()))
    (stored,) = (stored for stored, one in tf.inspect("packed").quantised.items() if one.name == name)
    found = tf.statistics("packed")[stored]
    assert (found.least, found.most) == (weight.min().item(), weight.max().item())
    assert sum(found.histogram) == weight.numel()


def test_a_merge_takes_real_values(plain):
    ferry("merge", "packed", "plain.safetensors", "out.safetensors", "--dtype", "f32")
    # Beside BF16 norms, the plain model is taken to be BF16.
    torch.testing.assert_close(load_file("out.safetensors"), plain, rtol=2**-8, atol=0)


@pytest.mark.parametrize("budget", [[], ["--threads", "3", "--memory", "64KiB"]])
def test_mxfp4_is_exact_for_every_code_and_scale(budget):
    save_packed("mxfp4", "packed", {"layers.0.up": (2, 32)})
    codes = torch.arange(32, dtype=torch.uint8).remainder(16).expand(1, 255, 3, 32)
    exponents = torch.stack([torch.arange(255).roll(70 * group) for group in range(3)], 1)[None].to(torch.uint8)
    stored = {"w_blocks": codes[..., ::2] | codes[..., 1::2] << 4, "w_scales": exponents}
    change_tensors(lambda tensors: tensors.update(stored))
    convert("packed", "out/", "--dtype", "bf16", *budget)
    expected = torch.tensor(E2M1).double()[codes.int()] * 2 ** (exponents.double() - 127)[..., None]
    assert_same_tensors({"w": load_file("out/model.safetensors")["w"]}, {"w": expected.flatten(2).mT.bfloat16()})
