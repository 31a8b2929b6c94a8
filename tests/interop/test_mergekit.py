"""Unmodified mergekit on our I/O and on its own, and the C++ merger sample beside it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import tensorferry as tf
import torch
import transformers
from harness import ROOT, assert_same_tensors, ferry

MERGEKIT = "mergekit==0.1.5"
LIBRARY = ROOT / "build/release/lib"

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def environment():
    """mergekit's own, which sees this one's torch."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    folder = cache / "tensorferry" / f"{MERGEKIT.replace('==', '-')}-torch-{torch.__version__}"
    if not (folder / "bin/mergekit-yaml").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        site = next(folder.glob("lib/python*/site-packages"))
        (site / "peers.pth").write_text(str(Path(torch.__file__).parents[1]))
        subprocess.run([folder / "bin/pip", "install", "-q", MERGEKIT, f"torch=={torch.__version__}"], check=True)
    return folder


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Two of 140 MB, one of them in shards."""
    folder = tmp_path_factory.mktemp("models")
    config = transformers.LlamaConfig(
        vocab_size=8000, hidden_size=512, intermediate_size=1536, num_hidden_layers=8, num_attention_heads=8
    )
    for seed, (name, size) in enumerate([("first", "1GB"), ("second", "50MB")]):
        torch.manual_seed(seed)
        transformers.LlamaForCausalLM(config).save_pretrained(folder / name, max_shard_size=size)
    return folder


def recipe(method, first, second):
    common = {"merge_method": method, "dtype": "float32"}
    if method == "slerp":
        return common | {"base_model": first, "models": [{"model": first}, {"model": second}], "parameters": {"t": 0.3}}
    return common | {
        "models": [{"model": first, "parameters": {"weight": 1}}, {"model": second, "parameters": {"weight": 3}}]
    }


def merge(command, method, first, second, out, *options):
    """Return the peak memory in MiB."""
    Path("recipe.yml").write_text(json.dumps(recipe(method, str(first), str(second))))
    timed = ["time", "--format=%M", "--output=peak", *command, "recipe.yml", out, "--no-copy-tokenizer", *options]
    variables = os.environ | {"PYTHONPATH": str(Path(tf.__file__).parents[1])}
    result = subprocess.run(timed, env=variables, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return int(Path("peak").read_text()) // 1024


def tensors_in(folder):
    shards = map(safetensors.torch.load_file, Path(folder).glob("*.safetensors"))
    return {name: tensor for shard in shards for name, tensor in shard.items()}


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    program = tmp_path_factory.mktemp("sample") / "merge"
    sources = (ROOT / "samples/merge").glob("*.cpp")
    linking = [f"-L{LIBRARY}", f"-Wl,-rpath,{LIBRARY}", "-lferry", "-pthread"]
    subprocess.run(["c++", "-std=c++20", f"-I{ROOT}/sdk/include", *sources, *linking, "-o", program], check=True)
    return program


def assert_close_to_mergekits(folder):
    torch.testing.assert_close(tensors_in(folder), tensors_in("theirs"), rtol=1e-5, atol=1e-6)


def test_a_linear_merge_is_the_same_in_less_memory(environment, models, sample):
    first, second = models / "first", models / "second"
    theirs = merge([environment / "bin/mergekit-yaml"], "linear", first, second, "theirs")
    ours = merge([environment / "bin/python", "-m", "tensorferry.mergekit"], "linear", first, second, "ours")
    print(f"peak memory: {ours} MiB on our I/O, {theirs} MiB on mergekit's")
    assert len(tensors_in("ours")) == 75
    assert_same_tensors(tensors_in("ours"), tensors_in("theirs"))
    assert ours < theirs
    subprocess.run([sample, "linear", "sample/", f"{first}:1", f"{second}:3"], check=True)
    assert_close_to_mergekits("sample")


def test_a_slerp_of_formats_that_mergekit_cannot_read_is_the_same(environment, models, sample):
    first, second = models / "first", models / "second"
    for source, destination in [(first, "first/model.mega"), (second, "second/model.npz")]:
        os.mkdir(source.name)
        tf.convert(source, destination)
        shutil.copy(source / "config.json", source.name)
    sharded = ["--out-shard-size", "60M"]
    merge([environment / "bin/mergekit-yaml"], "slerp", first, second, "theirs", *sharded)
    command = [environment / "bin/python", "-m", "tensorferry.mergekit", "mergekit-yaml"]
    merge(command, "slerp", "./first", "./second", "ours", *sharded)
    assert sorted(os.listdir("ours")) == sorted(os.listdir("theirs"))
    loaded, info = transformers.LlamaForCausalLM.from_pretrained("ours", output_loading_info=True)
    assert not any(info.values()), info
    assert_same_tensors(loaded.state_dict(), tensors_in("theirs"))
    subprocess.run([sample, "slerp", "sample/", first, second, "--t", "0.3"], check=True)
    assert_close_to_mergekits("sample")


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    """A small base and three fine-tunes of it."""
    folder = tmp_path_factory.mktemp("family")
    config = transformers.LlamaConfig(
        vocab_size=96, hidden_size=64, intermediate_size=96, num_hidden_layers=3, num_attention_heads=4
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder / "base")
    for name in "abc":
        model = transformers.LlamaForCausalLM.from_pretrained(folder / "base")
        for parameter in model.parameters():
            parameter.data += 0.01 * torch.randn_like(parameter)
        model.save_pretrained(folder / name)
    return folder


@pytest.mark.parametrize(
    ("method", "count", "of_models", "of_all"),
    [
        ("task_arithmetic", 3, {"weight": [0.2, 0.7]}, {}),
        ("slerp", 1, {}, {"t": [{"filter": "mlp", "value": [0, 0.5, 1]}, {"value": 0.3}]}),
        ("ties", 3, {"weight": 0.5, "density": 0.4}, {}),
        ("breadcrumbs_ties", 2, {"weight": 0.5, "density": 0.6, "gamma": 0.05}, {}),
        ("model_stock", 3, {}, {}),
        ("nuslerp", 2, {"weight": 1}, {}),
        ("multislerp", 3, {"weight": 1}, {}),
        ("nearswap", 1, {}, {"t": 0.005}),
        ("sce", 3, {}, {"select_topk": 0.5}),
    ],
)
def test_the_merge_verb_agrees_with_mergekit(environment, family, method, count, of_models, of_all):
    models = [{"model": str(family / name), "parameters": of_models} for name in "abc"[:count]]
    described = {"merge_method": method, "base_model": str(family / "base"), "dtype": "float32"}
    Path("recipe.yml").write_text(json.dumps(described | {"models": models, "parameters": of_all}))
    subprocess.run([environment / "bin/mergekit-yaml", "recipe.yml", "theirs", "--no-copy-tokenizer"], check=True)
    ferry("merge", "recipe.yml", "ours/", "--no-copy-tokenizer")
    ours, theirs = tensors_in("ours"), tensors_in("theirs")
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        # Values of equal magnitude at a threshold may go either way.
        assert (~torch.isclose(ours[name], expected, rtol=1e-4, atol=1e-6)).sum() <= 2, name
