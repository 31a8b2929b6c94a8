"""The commands of docs/recipes.md run as they stand, and do what the page says."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import diffusers
import torch
from harness import FERRY, ROOT, assert_same_tensors
from safetensors.torch import load_file, save_file
from tiny_models import add_adapter, load_whole, tiny_llama, tiny_pipeline, train_one_step
from web_server import Hub, Server


def cast(tensors, dtype):
    return {name: tensor.to(dtype) for name, tensor in tensors.items()}


def save_as_fp8(tensors, folder):
    """Return the values that it stands for."""
    stored, values = dict(tensors), dict(tensors)
    for name in (name for name in tensors if name.endswith("proj.weight")):
        scale = tensors[name].abs().max().reshape(1, 1) / 448
        stored[name], stored[name + "_scale_inv"] = (tensors[name] / scale).to(torch.float8_e4m3fn), scale
        values[name] = stored[name].float() * scale
    config = json.loads(Path("base/config.json").read_text())
    config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    Path(folder).mkdir()
    Path(folder, "config.json").write_text(json.dumps(config))
    save_file(stored, Path(folder, "model.safetensors"), {"format": "pt"})
    return values


def run_page():
    recipes = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.DOTALL)
    assert len(recipes) == 10
    shutil.copytree("base", "site/" + "a" * 40)
    with Server("site") as store, Hub("site", store) as hub:
        hub.branches = {"main": "a" * 40}
        environment = os.environ | {"HF_ENDPOINT": hub.url, "PATH": f"{Path(FERRY).parent}:{os.environ['PATH']}"}
        for recipe in recipes:
            result = subprocess.run(["sh", "-ec", recipe], env=environment, capture_output=True, text=True, check=False)
            assert result.returncode == 0, recipe + result.stdout + result.stderr
            assert "warning:" not in result.stderr, recipe + result.stderr


def test_the_recipes_run_as_written():
    tiny_llama().save_pretrained("base")
    base = tiny_llama().state_dict()
    torch.save({"epoch": 3, "state_dict": {"module." + name: tensor for name, tensor in base.items()}}, "last.ckpt")
    trained = tiny_llama()
    train_one_step(trained, "run/step-900")
    merged = add_adapter(tiny_llama(), "adapter").merge_and_unload()
    dequantised = save_as_fp8(base, "base-fp8")
    pipeline = tiny_pipeline()
    pipeline.save_pretrained("pipeline")

    run_page()

    assert_same_tensors(load_file("weights.safetensors"), base)
    assert_same_tensors(load_whole("base-bf16").state_dict(), cast(base, torch.bfloat16))
    assert_same_tensors(load_whole("tuned").state_dict(), cast(trained.state_dict(), torch.bfloat16))
    torch.testing.assert_close(load_whole("merged").state_dict(), merged.state_dict(), rtol=0, atol=1e-7)
    assert_same_tensors(load_whole("dequantised").state_dict(), cast(dequantised, torch.bfloat16))
    halved = diffusers.DiffusionPipeline.from_pretrained("pipeline-f16", tokenizer=None, dtype=torch.float32)
    assert_same_tensors(halved.unet.state_dict(), cast(cast(pipeline.unet.state_dict(), torch.float16), torch.float32))
    assert_same_tensors(halved.vae.state_dict(), pipeline.vae.state_dict())
    attention = {
        name.replace("model.layers.", "blocks."): tensor for name, tensor in base.items() if "self_attn" in name
    }
    assert_same_tensors(load_file("attention.safetensors"), attention)
    assert all(name in Path("report.json").read_text() for name in base)
    assert_same_tensors(load_whole("local").state_dict(), base)
