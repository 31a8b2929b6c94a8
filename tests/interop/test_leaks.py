"""Nothing private gets into an output: from Python, from a URL, or from a cache that huggingface_hub laid out."""

import argparse
from pathlib import Path

import pytest
import safetensors.torch
import tensorferry as tf
import torch
from harness import convert
from huggingface_hub.utils import _shared_blobs
from web_server import Hub, Server

COMMIT = "a" * 40


def write_model(folder):
    Path(folder).mkdir(parents=True)
    safetensors.torch.save_file({"w": torch.ones(2)}, f"{folder}/model.safetensors")
    Path(folder, "config.json").write_text('{"model_type": "toy"}')


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


def test_python_follows_a_link_out_of_the_folder_only_on_request():
    write_model("m")
    Path("secret").write_text("private")
    Path("m/LICENSE").symlink_to("../secret")
    with pytest.raises(tf.DeniedError, match="the link 'LICENSE'"):
        tf.convert("m", "out/")
    with tf.open("m") as checkpoint, pytest.raises(tf.DeniedError):
        checkpoint.companion("LICENSE")
    result = tf.convert("m", "out/", follow_links=True, report=True)
    assert result.report["companions"] == ["LICENSE", "config.json"]
    assert Path("out/LICENSE").read_text() == "private"


def test_python_carries_the_values_of_a_file_only_on_request():
    weights = {"w": torch.ones(2)}
    torch.save(weights | {"args": argparse.Namespace(token="hf_DUMMY"), "epoch": 3}, "last.ckpt")
    assert tf.inspect("last.ckpt").values == {"args.token": "hf_DUMMY", "epoch": 3}
    assert list(tf.load("last.ckpt", exclude="args")) == ["w", "epoch"]

    tf.convert("last.ckpt", "bare.safetensors", dtype="f16")
    assert tf.inspect("bare.safetensors").values == {}
    tf.convert("last.ckpt", "full.safetensors", dtype="f16", with_values=True)
    assert tf.inspect("full.safetensors").values == tf.inspect("last.ckpt").values
    tf.save(weights | {"epoch": 3}, "given.safetensors")
    assert tf.load("given.safetensors")["epoch"] == 3


def test_hidden_files_of_a_repository_are_left_out(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write_model(f"site/{COMMIT}")
    Path(f"site/{COMMIT}/docs").mkdir()
    for name in (".env", "docs/.netrc", ".gitattributes", "docs/guide.md"):
        Path(f"site/{COMMIT}", name).write_text("text")
    with Server("site") as server, Hub("site", server) as hub:
        hub.branches = {"main": COMMIT}
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        assert "left out hidden files: '.env', 'docs/.netrc'" in convert("hf://owner/repo", "out/")
    assert files_in("out") == [".gitattributes", "config.json", "docs/guide.md", "model.safetensors"]


def test_a_blob_in_the_shared_store_of_a_cache_is_followed(tmp_path):
    repository = tmp_path / "hub/models--org--model"
    snapshot = repository / "snapshots" / COMMIT
    write_model(snapshot)
    blob = repository / "blobs" / ("b" * 64)
    blob.parent.mkdir()
    blob.write_text("tokens")
    _shared_blobs.publish_blob_to_shared_store(
        blob_path=str(blob), xet_hash="c" * 64, cache_dir=tmp_path / "hub", expected_size=6
    )
    assert blob.is_symlink()
    (snapshot / "tokenizer.json").symlink_to(f"../../blobs/{blob.name}")
    convert(snapshot, "out/")
    assert Path("out/tokenizer.json").read_text() == "tokens"
