"""Models that come to a merge with an adapter."""

import shutil
from pathlib import Path

import pytest
import torch
from harness import assert_same_tensors, convert, ferry
from safetensors.torch import load_file
from tiny_models import add_adapter, tiny_llama


@pytest.fixture(autouse=True)
def base_and_adapter():
    tiny_llama().bfloat16().save_pretrained("base")
    add_adapter(tiny_llama(), "adapter")


def weights(folder):
    return load_file(f"{folder}/model.safetensors")


def test_a_fold_is_not_rounded_before_it_is_merged():
    convert("base", "folded/", "--lora", "adapter", "--dtype", "f32")
    said = ferry("merge", "base+adapter", "base", "merged/", "--dtype", "f32").stderr
    assert "erases" not in said
    expected = {name: (tensor + weights("base")[name]) / 2 for name, tensor in weights("folded").items()}
    torch.testing.assert_close(weights("merged"), expected, atol=0, rtol=1e-6)


def test_the_options_of_a_fold_reach_it():
    shutil.copy("adapter/adapter_model.safetensors", "lone.safetensors")
    assert "-o lora-alpha=" in ferry("merge", "base+lone.safetensors", "base", "out/", status=2).stderr
    assert "warning" not in ferry("merge", "base+lone.safetensors", "base", "out/", "-o", "lora-alpha=8").stderr
    ferry("merge", "base+adapter", "base", "expected/")
    assert_same_tensors(weights("out"), weights("expected"))


@pytest.fixture
def both():
    shutil.copytree("base", "both")
    for path in Path("adapter").glob("adapter_*"):
        shutil.copy(path, "both")


@pytest.mark.usefixtures("both")
def test_a_folder_with_a_model_and_an_adapter_must_say_which_is_meant():
    for models in (["both", "base"], ["base", "both"]):
        said = ferry("merge", *models, "out/", status=2).stderr
        assert "FOLDER+FOLDER" in said and "-i adapter=ignore" in said
    ferry("merge", "base", "both+both", "tuned/")
    ferry("merge", "base", "base+adapter", "expected/")
    assert_same_tensors(weights("tuned"), weights("expected"))
    assert "warning" not in ferry("merge", "base", "both", "untuned/", "-i", "adapter=ignore").stderr
    assert_same_tensors(weights("untuned"), weights("base"))


@pytest.mark.usefixtures("both")
def test_such_a_folder_in_an_archive_gives_its_adapter():
    archive = shutil.make_archive("both", "tar", base_dir="both")
    convert(archive, "tuned/", "--lora", archive)
    convert("base", "expected/", "--lora", "adapter")
    assert_same_tensors(weights("tuned"), weights("expected"))
    assert not Path("tuned/adapter_config.json").exists()
