"""Running a peer that is kept out of the common environment, where transformers would import it.

Its packages are pinned in packages/NAME.txt, and installed once into a folder of the cache.
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
FIXTURES = HERE.parent / "fixtures"


def installed(name):
    pins = HERE / "packages" / f"{name}.txt"
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tensorferry"
    key = hashlib.sha256(pins.read_bytes()).hexdigest()[:8]
    folder = cache / f"{name}-{sys.implementation.cache_tag}-{key}"
    if not (folder / "installed.txt").exists():
        python("-m", "pip", "install", "--no-deps", "--no-compile", "--upgrade", "--target", folder, "-r", pins)
        (folder / "installed.txt").write_bytes(pins.read_bytes())
    return folder


def python(*arguments, packages=None):
    """Run another interpreter, which also sees those packages."""
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    if packages:
        environment["PYTHONPATH"] = os.pathsep.join(map(str, [installed(packages), FIXTURES]))
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900, check=False)
    assert result.returncode == 0, result.stderr[-5000:]
