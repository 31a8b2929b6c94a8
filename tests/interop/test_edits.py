"""Dequantising, overflow and ties, against torch and transformers."""

import json
from pathlib import Path

import pytest
import torch
from harness import assert_same_object, assert_same_tensors, convert, refusal
from safetensors.torch import load_file, save_file

TARGETS = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}
FP8 = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]


def codes(*shape):
    return torch.randn(shape).mul(50).to(torch.float8_e4m3fn)


def in_blocks(weight, scale, rows, columns):
    spread = scale.float().repeat_interleave(rows, -2).repeat_interleave(columns, -1)
    return weight.float() * spread[..., : weight.shape[-2], : weight.shape[-1]]


@pytest.mark.parametrize("dtype", FP8)
def test_every_fp8_code_has_torchs_value(dtype):
    weight = torch.arange(256, dtype=torch.uint8).view(dtype)
    # Long runs with one scale take another path than short ones.
    stored = {"weight": weight, "weight_scale": torch.tensor(0.3)}
    save_file(stored | {"short": weight.clone(), "short_scale": torch.full((256,), 0.3)}, "in.safetensors")
    convert("in.safetensors", "out.safetensors", "--dtype", "f32")
    loaded, expected = load_file("out.safetensors")["weight"], weight.float() * 0.3
    assert_same_tensors({"w": load_file("out.safetensors")["short"]}, {"w": loaded})
    assert torch.equal(loaded.isnan(), expected.isnan())
    assert_same_tensors({"w": loaded[~loaded.isnan()]}, {"w": expected[~expected.isnan()]})


@pytest.mark.parametrize("target", TARGETS)
def test_fp8_scales_of_every_kind_are_multiplied_in_as_torch_does(target):
    torch.manual_seed(0)
    stored, expected = {}, {}

    def add(name, scale_name, weight, scale, product):
        stored.update({name: weight, scale_name: scale})
        expected[name] = product(weight, scale).to(TARGETS[target])

    def plain(weight, scale):
        return weight.float() * scale.float()

    def by_row(weight, scale):
        return weight.float() * scale.float().reshape(-1, *[1] * (weight.ndim - 1))

    def blocks(rows, columns):
        return lambda weight, scale: in_blocks(weight, scale, rows, columns)

    powers = torch.randint(118, 130, (70, 9), dtype=torch.uint8).view(torch.float8_e8m0fnu)
    add("scalar.weight", "scalar.weight_scale", codes(33, 65), torch.rand(()), plain)
    add("comfy.weight", "comfy.scale_weight", codes(8, 8), torch.rand(1).half(), plain)
    add("square.weight", "square.weight_scale", codes(40, 40), torch.rand(40), by_row)
    add("rows.weight", "rows.weight_scale", codes(3000, 37), torch.rand(3000, 1).bfloat16(), plain)
    add("columns.weight", "columns.weight_scale", codes(5, 3000), torch.rand(1, 3000), plain)
    add("conv.weight", "conv.weight_scale", codes(6, 4, 3, 3), torch.rand(6), by_row)
    add("edges.weight", "edges.weight_scale_inv", codes(576, 300), torch.rand(5, 3), blocks(128, 128))
    add("experts.up", "experts.up_scale_inv", codes(3, 192, 256), torch.rand(3, 2, 2), blocks(128, 128))
    add("mx.weight", "mx.scale", codes(70, 288), powers, blocks(1, 32))
    add("bytes.weight", "bytes.weight_scale", codes(70, 288), powers, blocks(1, 32))
    stored["bytes.weight_scale"] = powers.view(torch.uint8).clone()
    stored |= {"scalar.input_scale": torch.rand(()), "scaled_fp8": codes(0)}
    save_file(stored, "in.safetensors")
    assert "no config gives the size" in convert("in.safetensors", "out.safetensors", "--dtype", target)
    assert_same_tensors(load_file("out.safetensors"), expected)


def test_an_fp8_folder_takes_its_block_size_from_the_config_and_loses_its_quantization_config():
    weight, scale, bias = codes(192, 100), torch.rand(2, 2), torch.rand(4)
    save_file({"a.weight": weight, "gate.bias": bias, "a.weight_scale_inv": scale}, "in.safetensors")
    convert("in.safetensors", "fp8/", "--max-shard-size", "1KB")
    config = {"model_type": "x", "quantization_config": {"quant_method": "fp8", "weight_block_size": [96, 96]}}
    Path("fp8/config.json").write_text(json.dumps(config))
    convert("fp8", "out/", "--dtype", "bf16")
    expected = {"a.weight": in_blocks(weight, scale, 96, 96).bfloat16(), "gate.bias": bias}
    assert_same_tensors(load_file("out/model.safetensors"), expected)
    assert "quantization_config" not in json.loads(Path("out/config.json").read_text())
    convert("fp8", "same/")
    assert json.loads(Path("same/config.json").read_text()) == config


@pytest.mark.parametrize("shape", [(3, 3), (256, 3), (2,), (1, 256, 256), (0,)])
def test_a_scale_that_fits_no_blocks_is_refused(shape):
    save_file({"weight": codes(256, 256), "weight_scale": torch.ones(shape)}, "in.safetensors")
    assert "does not fit" in refusal("in.safetensors", "out.safetensors", "--dtype", "bf16")


@pytest.mark.parametrize("target", ["f16", "bf16"])
def test_overflow_gives_what_torch_gives_with_and_without_a_clamp(target):
    torch.manual_seed(0)
    limits = torch.finfo(torch.float32)
    values = torch.cat([torch.randn(100_000) * 1e5, torch.tensor([limits.min, limits.max, torch.inf, -torch.inf])])
    save_file({"w": values}, "in.safetensors")
    assert "--on-overflow" in refusal("in.safetensors", "out.safetensors", "--dtype", target)
    largest = torch.finfo(TARGETS[target]).max
    clamped = torch.where(values.isinf(), values, values.clamp(-largest, largest))
    for policy, expected in (("inf", values), ("saturate", clamped)):
        convert("in.safetensors", f"{policy}.safetensors", "--dtype", target, "--on-overflow", policy)
        assert_same_tensors(load_file(f"{policy}.safetensors"), {"w": expected.to(TARGETS[target])})


def test_shared_storage_is_saved_with_views_dense_and_one_name_for_a_tie():
    buffer = torch.randn(24)
    embedding = buffer[:12].view(4, 3)
    state = {"lm_head.weight": embedding, "wte.weight": embedding, "a": buffer[12:18], "b": buffer[18:].view(2, 3).T}
    torch.save({"model": state, "step": 3}, "in.pt")
    convert("in.pt", "out.safetensors", "--tied", "drop", "--with-values")
    kept = {f"model.{name}": tensor for name, tensor in state.items() if name != "lm_head.weight"}
    assert_same_tensors(load_file("out.safetensors"), kept)
    convert("out.safetensors", "back.pt")
    back = torch.load("back.pt")
    assert_same_object(back, {"model": state, "step": 3})
    assert back["model"]["lm_head.weight"].data_ptr() == back["model"]["wte.weight"].data_ptr()


def test_renaming_reaches_the_keys_that_torch_loads():
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    torch.save({"net": torch.nn.DataParallel(model).state_dict(), "epoch": 1}, "in.pt")
    convert("in.pt", "nested.pt", "--rename", r"module\.=")
    convert("in.pt", "flat.pt", "--root", "net", "--strip-prefix", "module.")
    for state in (torch.load("nested.pt")["net"], torch.load("flat.pt")):
        assert list(state) == list(model.state_dict())
        assert_same_tensors(state, model.state_dict())


@pytest.mark.parametrize("family", ["Llama", "Bert", "T5"])
def test_tied_drop_keeps_the_names_that_transformers_saves(family):
    import transformers

    sizes = {"vocab_size": 16, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = getattr(transformers, f"{family}Config")(**sizes, intermediate_size=8, tie_word_embeddings=True)
    task = {"Llama": "CausalLM", "Bert": "MaskedLM", "T5": "ConditionalGeneration"}[family]
    model = getattr(transformers, f"{family}For{task}")(config)
    model.save_pretrained("theirs", save_original_format=False)
    torch.save(dict(reversed(model.state_dict().items())), "in.pt")
    convert("in.pt", "ours.safetensors", "--tied", "drop")
    assert_same_tensors(load_file("ours.safetensors"), load_file("theirs/model.safetensors"))
