"""A bare installation of this machine's Debian or Ubuntu release in a folder, to try packages in."""

import os
import platform
import subprocess
from dataclasses import dataclass
from pathlib import Path

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin"


def run(*command: str | Path, status: int = 0, environment: dict[str, str] | None = None) -> str:
    """Return all that the command printed."""
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment)
    assert result.returncode == status, result.stdout
    return result.stdout


@dataclass
class Root:
    folder: Path

    @classmethod
    def bootstrap(cls, folder: Path) -> "Root":
        release = platform.freedesktop_os_release()
        # Ubuntu keeps some of the libraries in universe.
        components = "main,universe" if release["ID"] == "ubuntu" else "main"
        options = ["--variant=minbase", f"--components={components}"]
        # In a namespace of its own, whatever it mounts goes away with it.
        run("unshare", "--mount", "debootstrap", *options, release["VERSION_CODENAME"], folder)
        (folder / "work").mkdir()
        return cls(folder)

    @property
    def work(self) -> Path:
        """Where commands start. They see it as /work."""
        return self.folder / "work"

    def copy(self, folder: Path) -> "Root":
        run("cp", "--archive", "--no-target-directory", self.folder, folder)
        return Root(folder)

    def run(self, *command: str, status: int = 0, **variables: str) -> str:
        """The command shares this machine's network, but none of its files or variables."""
        entering = ["unshare", "--pid", "--kill-child", "--mount-proc", f"--root={self.folder}", "--wd=/work"]
        return run(*entering, *command, status=status, environment={"PATH": SYSTEM_PATH, "HOME": "/root"} | variables)

    def install(self, *packages: str) -> None:
        proxies = {name: value for name, value in os.environ.items() if name.endswith("_proxy")}
        apt = ["apt-get", "install", "--yes", "--no-install-recommends"]
        self.run(*apt, *packages, DEBIAN_FRONTEND="noninteractive", **proxies)
