"""FP8 folders: what is spared, and how far the codes are from the weights."""

import json
import re
from pathlib import Path

import pytest
import tensorferry as tf
import torch
import transformers
from harness import assert_same_tensors, convert, refusal
from packing import SCHEMES
from safetensors.torch import load_file, save_file
from tiny_models import tiny_llama, tiny_qwen2


def test_each_row_is_scaled_to_the_largest_code_and_kept_layers_are_listed():
    model = tiny_qwen2(layers=1)
    model.save_pretrained("model")
    convert("model", "out/", "--quantize", "fp8", "--keep", "*.down_proj.weight")
    written = load_file("out/model.safetensors")

    name = "model.layers.0.mlp.up_proj.weight"
    weight = model.state_dict()[name]
    scale = weight.abs().amax(dim=1, keepdim=True) / 448
    torch.testing.assert_close(written[name + "_scale"], scale)
    assert torch.equal(written[name].float(), (weight / scale).to(torch.float8_e4m3fn).float())

    spared = json.loads(Path("out/config.json").read_text())["quantization_config"]["ignore"]
    for module in ("lm_head", "model.layers.0.mlp.down_proj"):
        assert module in spared
        assert written[module + ".weight"].dtype == torch.float32

    tf.convert("model", "again/", quantize="fp8", keep=["*.down_proj.weight"])
    assert Path("again/model.safetensors").read_bytes() == Path("out/model.safetensors").read_bytes()


def test_layers_are_spared_when_a_model_is_quantised_anew():
    tiny_llama().bfloat16().save_pretrained("model")
    convert("model", "all/", "--quantize", "fp8")
    convert("all", "expanded/", "--dtype", "bf16")
    sparing = ["--quantize", "fp8", "--keep", "*.down_proj.weight"]
    convert("expanded", "expected/", *sparing)
    convert("all", "out/", "--dtype", "bf16", *sparing)
    tf.convert("all", "python/", dtype="bf16", quantize="fp8", keep=["*.down_proj.weight"])
    for folder in ("out", "python"):
        assert Path(folder, "model.safetensors").read_bytes() == Path("expected/model.safetensors").read_bytes()


def test_only_the_globs_that_the_quantiser_spares_may_be_dequantised():
    tiny_llama().bfloat16().save_pretrained("model")
    convert("model", "all/", "--quantize", "fp8")
    other = {"quantize": "*.up_proj.weight=keep"}
    with tf.open("all") as quantised, pytest.raises(tf.InvalidArgumentError, match="which --dtype dequantises"):
        quantised.edit(dtype="bf16", keep=["*.down_proj.weight"], write_options=other)


def test_a_packed_model_is_quantised_anew_in_one_pass():
    tiny_llama(hidden_size=128, intermediate_size=256).save_pretrained("packed")
    tensors = {name: one.clone() for name, one in load_file("packed/model.safetensors").items()}
    pack, declared = SCHEMES["gptq"]
    for name in [name for name in tensors if name.endswith("_proj.weight")]:
        stored, _, _ = pack(*tensors.pop(name).shape)
        tensors |= {name.removesuffix("weight") + leaf: one for leaf, one in stored.items()}
    save_file(tensors, "packed/model.safetensors")
    config = json.loads(Path("packed/config.json").read_text())
    Path("packed/config.json").write_text(json.dumps(config | {"quantization_config": declared}))

    assert "--dtype bf16" in refusal("packed", "out/", "--quantize", "fp8")
    convert("packed", "out/", "--quantize", "fp8", "--dtype", "bf16")
    convert("packed", "plain/", "--dtype", "bf16")
    convert("plain", "in-two-steps/", "--quantize", "fp8")
    assert_same_tensors(load_file("out/model.safetensors"), load_file("in-two-steps/model.safetensors"))
    assert "lacks" in refusal("packed", "part/", "--quantize", "fp8", "--dtype", "bf16", "--exclude", "*.1.mlp.*")


SMALL_MIXTURE = {
    "vocab_size": 64,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "num_local_experts": 4,
}


def test_stacked_experts_are_left_unquantised_only_on_request():
    transformers.GptOssForCausalLM(transformers.GptOssConfig(**SMALL_MIXTURE)).save_pretrained("model")
    glob = re.search(r"--keep '(.*)'", refusal("model", "out/", "--quantize", "fp8"))[1]
    convert("model", "out/", "--quantize", "fp8", "--keep", glob)
    written = load_file("out/model.safetensors")
    assert written["model.layers.1.mlp.experts.down_proj"].dtype == torch.float32
    assert written["model.layers.1.self_attn.q_proj.weight"].dtype == torch.float8_e4m3fn


def test_llama_4_is_refused_since_transformers_would_not_load_it():
    config = transformers.Llama4TextConfig(intermediate_size_mlp=32, **SMALL_MIXTURE)
    transformers.Llama4ForCausalLM(config).save_pretrained("model")
    assert "for each expert" in refusal("model", "out/", "--quantize", "fp8", "--keep", "*.experts.*")


def test_weights_must_be_quantised_where_their_config_says():
    tiny_llama().save_pretrained("model")
    tiny_llama(seed=1).save_pretrained("twin")
    convert("model", "all/", "--quantize", "fp8")
    convert("twin", "all-twin/", "--quantize", "fp8")
    convert("model", "part/", "--quantize", "fp8", "--keep", "*.0.mlp.*")
    convert("all-twin", "sound/", "--companions", "all")

    assert "layers.0.mlp.down_proj" in refusal("all", "out/", "--companions", "part")
    assert "layers.0.mlp.down_proj" in refusal("part", "out/", "--companions", "all")
    second_alone = ["--exclude", "*.layers.0.*", "--rename", "layers.1=layers.0", "--config", "num_hidden_layers=1"]
    assert "layers.0.mlp.down_proj" in refusal("part", "out/", *second_alone)
    convert("all", "one-layer/", *second_alone)
    assert "lack their scales" in refusal("all", "out/", "--exclude", "*_scale")
