"""Files that are sound in themselves, but are not all of a checkpoint, or are more than one."""

import io
import os
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from harness import ROOT, convert, ferry, refusal

FIXTURES = ROOT / "tests/fixtures"


def saved(value):
    file = io.BytesIO()
    torch.save(value, file)
    return file.getvalue()


@pytest.mark.parametrize("second_size", [3, 500])
def test_two_saves_on_one_file_are_refused(second_size):
    Path("a.pt").write_bytes(saved({"w": torch.ones(3)}) + saved({"w": torch.zeros(second_size)}))
    assert "several zip archives" in refusal("a.pt", "out.safetensors")


def test_other_bytes_after_an_archive_get_a_warning():
    Path("a.pt").write_bytes(saved({"w": torch.ones(3)}) + bytes(100))
    assert "100 bytes follow" in convert("a.pt", "out.safetensors")


def test_a_scan_does_not_pass_an_archive_that_hides_in_a_comment():
    hidden = io.BytesIO()
    np.savez(hidden, hidden=np.ones(1))
    np.savez("a.npz", shown=np.ones(1))
    with zipfile.ZipFile("a.npz", "a") as archive:
        archive.comment = hidden.getvalue()
    assert list(np.load("a.npz")) == ["hidden"]
    result = ferry("scan", "a.npz", status=2)
    assert "may hold another archive" in result.stdout + result.stderr


@pytest.mark.parametrize("pattern", ["zero_*_model_states.pt", "*_optim_states.pt"])
def test_one_zero_rank_gets_a_warning(pattern):
    rank = min((FIXTURES / "zero/stage3").rglob(pattern))
    assert "one rank's file of a ZeRO checkpoint" in ferry("inspect", rank).stderr
    assert "one rank's file" not in ferry("inspect", FIXTURES / "zero/stage3").stderr


def test_one_paddle_rank_gets_a_warning():
    os.mkdir("step")
    safetensors.torch.save_file({"w": torch.ones(3)}, "step/1_0.safetensors")
    for source in ("step", "step/1_0.safetensors"):
        assert "one rank's file of a Paddle checkpoint" in ferry("inspect", source).stderr
    safetensors.torch.save_file({"w": torch.ones(3)}, "step/1_0.safetensors", metadata={"format": "pt"})
    for source in ("step", "step/1_0.safetensors"):
        assert ferry("inspect", source).stderr == ""


@pytest.mark.parametrize("to", ["safetensors", "pt", "mega"])
def test_one_shard_gets_a_note(to):
    convert(FIXTURES / "small.safetensors", "m/", "--to", to, "--max-shard-size", "32")
    shard = min(Path("m").glob("*-00001-of-*"))
    assert "one shard of several" in ferry("inspect", shard).stderr
    shutil.copy(shard, "fold-1-of-5" + shard.suffix)
    for whole in ("m", "fold-1-of-5" + shard.suffix, FIXTURES / "split-00001-of-00003.gguf"):
        assert "one shard" not in ferry("inspect", whole).stderr


@pytest.mark.parametrize(("dtype", "warns"), [(np.longdouble, True), ("f4,i2", True), ("U3", False), (object, False)])
def test_a_pickled_array_that_cannot_be_a_tensor_gets_a_warning(dtype, warns):
    Path("a.pkl").write_bytes(pickle.dumps({"w": np.ones(2), "other": np.zeros(2, dtype)}))
    assert ("stay plain data" in convert("a.pkl", "out.safetensors")) == warns
