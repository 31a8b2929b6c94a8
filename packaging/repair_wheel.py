"""Turn a wheel that uses this system's libraries into a manylinux wheel that carries its own.

usage: repair_wheel.py WHEEL OUTPUT_FOLDER

auditwheel copies the libraries in and chooses the tag. This script runs it, and does the three things that it does not:
bundle expat, keep the libraries' symbols apart from the host program's, and add their licences.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

BUNDLED_LIBRARIES = "tensorferry.libs"
LICENSES = "tensorferry/share/doc/tensorferry/licenses"
# MPI has to be the one that belongs to the cluster's mpirun. Its plugin is loaded only for --executor mpi.
LEFT_TO_THE_SYSTEM = "libmpi*"
# The symbol versions of the libraries that every manylinux system provides.
SYSTEM_VERSION = re.compile(r"(GLIBC|GLIBCXX|CXXABI|GCC|ZLIB)_")


def run(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def make_one(folder: Path, *command: str | Path) -> Path:
    """Run a command whose last argument is a new folder, and return the one thing that it puts there."""
    folder.mkdir()
    run(*command, folder)
    (made,) = folder.iterdir()
    return made


def binaries_in(tree: Path) -> list[Path]:
    return [path for path in sorted(tree.rglob("*")) if path.is_file() and path.read_bytes().startswith(b"\x7fELF")]


def require_expat_by_file_name(tree: Path) -> None:
    """auditwheel counts on every system to have libexpat.so.1, but slim container images lack it.

    Under the name of its file, such as libexpat.so.1.8.10, it is bundled like any other library.
    """
    for binary in binaries_in(tree):
        if found := re.search(r"(libexpat\.so\.1) => (/\S+)", run("ldd", binary)):
            run("patchelf", "--replace-needed", found[1], Path(found[2]).resolve().name, binary)


def dynamic_symbols(binary: Path, *options: str) -> list[tuple[str, str]]:
    """Each symbol's name and version. The entries that only declare a version, of kind A, are left out."""
    listing = run("nm", "--dynamic", "--format=posix", *options, binary)
    return re.findall(r"^([^@ ]+)@*(\S*) [^A]", listing, re.MULTILINE)


def prefix_bundled_symbols(tree: Path, renames: Path) -> None:
    """Rename what the bundled libraries define, both there and wherever it is used.

    auditwheel gives each library a file name of its own, but the loader looks for a symbol in the host program's global
    libraries first. A host with another libcurl or RE2 would get some of our calls, with objects of the wrong layout.
    """
    binaries, libraries = binaries_in(tree), binaries_in(tree / BUNDLED_LIBRARIES)
    bundled = {name for library in libraries for name, _ in dynamic_symbols(library, "--defined-only")}
    # A library may have its own copy of a function that other binaries take from the system.
    system = {name for binary in binaries for name, version in dynamic_symbols(binary) if SYSTEM_VERSION.match(version)}
    renames.write_text("".join(f"{name} tensorferry_{name}\n" for name in sorted(bundled - system)))
    for binary in binaries:
        run("patchelf", "--rename-dynamic-symbols", renames, binary)


def find_license(name: str, file_name: str) -> Path:
    variable = "FERRY_LICENSE_" + re.sub(r"\W", "_", name)
    if variable in os.environ:
        return Path(os.environ[variable])
    if shutil.which("dpkg-query"):
        owners = subprocess.run(["dpkg-query", "--search", f"*/{file_name}"], capture_output=True, text=True).stdout
        notice = Path("/usr/share/doc", owners.partition(":")[0], "copyright")
        if owners and notice.exists():
            return notice
    sys.exit(f"The wheel needs the licence of {file_name}, which no Debian package has. Name its file in {variable}.")


def add_licenses(tree: Path) -> None:
    folder = tree / LICENSES
    for library in (tree / BUNDLED_LIBRARIES).iterdir():
        # auditwheel has put a hash before the first dot: libcurl-0a1b2c3d.so.4.8.0
        stem, _, suffix = library.name.partition(".")
        name = stem.rpartition("-")[0]
        notice = find_license(name, f"{name}.{suffix}").read_bytes()
        (folder / f"{name}.txt").write_bytes(notice)
        # Debian's notices do not repeat the long licences, but point to the system's copies.
        for common in Path("/usr/share/common-licenses").glob("*"):
            if f"common-licenses/{common.name}".encode() in notice:
                (folder / "common-licenses").mkdir(exist_ok=True)
                shutil.copy(common, folder / "common-licenses")


def repair(wheel: Path, work: Path) -> Path:
    tree = make_one(work / "plain", "wheel", "unpack", wheel, "--dest")
    require_expat_by_file_name(tree)
    wheel = make_one(work / "prepared", "wheel", "pack", tree, "--dest-dir")
    # It is unpacked again at once, so compressing it would be wasted.
    options = ["--exclude", LEFT_TO_THE_SYSTEM, "--zip-compression-level", "0"]
    wheel = make_one(work / "audited", "auditwheel", "repair", wheel, *options, "--wheel-dir")
    tree = make_one(work / "bundled", "wheel", "unpack", wheel, "--dest")
    prefix_bundled_symbols(tree, work / "renames.txt")
    add_licenses(tree)
    return make_one(work / "finished", "wheel", "pack", tree, "--dest-dir")


def main() -> None:
    wheel, output_folder = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as work:
        print("Made", shutil.copy(repair(wheel, Path(work)), output_folder))


if __name__ == "__main__":
    main()
