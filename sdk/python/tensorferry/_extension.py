"""Loads the extension before any other module does, to explain a missing system library."""

import re

# By the start of a library's file name. Debian names the package after the library's own version.
_PACKAGES = {"libre2": "libre2-{}", "libdeflate": "libdeflate{}", "libz": "zlib1g", "libstdc++": "libstdc++{}"}

try:
    from . import _native
except ImportError as error:
    missing = re.match(r"((lib[\w+]+)\.so\.(\d+)): cannot open shared object file", str(error))
    if missing is None or missing[2] not in _PACKAGES:
        raise
    raise ImportError(
        f"TensorFerry needs the system library {missing[1]}, which is not installed. On Debian or Ubuntu, run:\n"
        f"  sudo apt-get install {_PACKAGES[missing[2]].format(missing[3])}\n"
        "If there is no such package, this wheel was built for another system: install the one from './dev package'",
        name=error.name,
        path=error.path,
    ) from None

version = _native.version
