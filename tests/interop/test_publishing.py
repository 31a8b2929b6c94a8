"""Wherever a conversion is killed, transformers loads the old model or the whole new one."""

import itertools
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import FERRY, ROOT, assert_same_tensors, convert
from tiny_models import load_whole, tiny_llama

SHARDS = ("--max-shard-size", "40kB")


@pytest.fixture(scope="module")
def file_faults(tmp_path_factory):
    library = tmp_path_factory.mktemp("faults") / "file_faults.so"
    subprocess.run(["cc", "-shared", "-fPIC", ROOT / "tests/plugins/file_faults.c", "-ldl", "-o", library], check=True)
    return library


@pytest.mark.parametrize(("before", "after"), [(SHARDS, SHARDS), ((), SHARDS), (SHARDS, ("--to", "pt"))])
def test_a_kill_at_any_rename_leaves_one_whole_model_where_folders_cannot_be_exchanged(file_faults, before, after):
    # The configs differ in what changes no shape, so only this test would notice one beside the other's weights.
    models = {epsilon: tiny_llama(seed=seed, rms_norm_eps=epsilon) for seed, epsilon in enumerate((0.25, 0.5))}
    for name, model in zip(("old", "new"), models.values(), strict=True):
        model.save_pretrained(name)
    faults = {
        "LD_PRELOAD": str(file_faults),
        "FAULT_FOLDER": str(Path.cwd()),
        "FAULT_CALLS": " renameat2 unlink ",
        "FAULT_SIGNAL": str(int(signal.SIGKILL)),
        "FAULT_PLAIN": "1",
    }
    seen = []
    for call in itertools.count(1):
        shutil.rmtree("out", ignore_errors=True)
        convert("old", "out", *before)
        command = [FERRY, "convert", "new", Path("out").absolute(), "--force", "--quiet", *after]
        status = subprocess.run(command, env=os.environ | faults | {"FAULT_AT": str(call)}, check=False).returncode
        if status == 0:
            break
        assert status == -signal.SIGKILL
        loaded = load_whole("out")
        assert_same_tensors(loaded.state_dict(), models[loaded.config.rms_norm_eps].state_dict())
        seen.append(loaded.config.rms_norm_eps)
    assert seen == sorted(seen)
    assert set(seen) == set(models)
