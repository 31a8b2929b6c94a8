"""Running llama.cpp's own programs. conda-forge's build is installed once, into a folder of the cache."""

import fcntl
import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

BUILD = "9222"


@functools.cache
def installed():
    """The folder that holds bin/ and lib/. The test is skipped where llama.cpp cannot be installed."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tensorferry"
    folder = cache / f"llama.cpp-{BUILD}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "llama.cpp.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed.txt").exists():
            if shutil.which("micromamba") is None:
                pytest.skip("llama.cpp is installed with micromamba, which is not on the PATH")
            shutil.rmtree(folder, ignore_errors=True)
            package = f"llama.cpp={BUILD}=cpu*"
            subprocess.run(["micromamba", "create", "-q", "-y", "-p", folder, "-c", "conda-forge", package], check=True)
            (folder / "installed.txt").write_text(package)
    return folder


def program(name):
    """The path of a program, such as "llama-quantize"."""
    return installed() / "bin" / name


def run(name, *arguments, check=True):
    """Run a program to its end. The result has its `stdout` and `stderr` as text."""
    command = [program(name), *map(str, arguments)]
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=900, check=False
    )
    assert result.returncode == 0 or not check, result.stderr[-5000:]
    return result
