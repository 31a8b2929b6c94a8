"""FP8 folders: what is spared, and how far the codes are from the weights."""

import json
from pathlib import Path

import tensorferry as tf
import torch
from harness import convert
from safetensors.torch import load_file
from tiny_models import tiny_qwen2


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
