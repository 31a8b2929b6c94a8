"""Installing the package as a user does."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import tensorferry as tf
import torch
from harness import ROOT, assert_same_tensors, ferry


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_build_names_the_missing_debian_packages():
    nowhere = ["-DCMAKE_FIND_ROOT_PATH=" + os.getcwd(), "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    result = subprocess.run(["cmake", "-S", ROOT, "-B", "build", *nowhere], capture_output=True, text=True, check=False)
    assert result.returncode != 0
    assert "sudo apt-get install libboost-dev libcli11-dev" in result.stderr
    assert "mpi" not in result.stderr


def test_the_package_the_command_and_the_build_have_one_version():
    assert f"project(TensorFerry VERSION {tf.__version__} " in (ROOT / "CMakeLists.txt").read_text()
    assert ferry("--version").stdout == f"ferry {tf.__version__}\n"


def test_a_missing_system_library_is_named_with_its_package():
    package = Path(tf.__file__).parent
    shutil.copytree(package, "tensorferry", ignore=shutil.ignore_patterns("bin", "__pycache__"))
    (extension,) = Path("tensorferry").glob("_native.*.so")
    extension.write_bytes(extension.read_bytes().replace(b"libferry.so.1\0", b"libre2.so.999\0"))
    result = subprocess.run([sys.executable, "-c", "import tensorferry"], capture_output=True, text=True, check=False)
    assert "ImportError: TensorFerry needs the system library libre2.so.999" in result.stderr
    assert "sudo apt-get install libre2-999\n" in result.stderr


@pytest.mark.full
@pytest.mark.parametrize("requirement", [".", f"git+file://{ROOT}"], ids=["folder", "git"])
def test_pip_installs_the_package_and_the_command(requirement, tmp_path):
    for name in run("git", "-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")[:-1]:
        Path("source", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, Path("source", name), follow_symlinks=False)
    run(sys.executable, "-m", "venv", "environment")
    programs = tmp_path / "environment/bin"
    # Unoptimised and without MPI, which shortens the build.
    defines = ["CMAKE_CXX_FLAGS_RELEASE=-O0", "CMAKE_DISABLE_FIND_PACKAGE_MPI=ON"]
    settings = [f"--config-settings=cmake.define.{one}" for one in defines]
    variables = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    run(programs / "pip", "install", *settings, requirement, cwd="source", env=variables | {"TMPDIR": str(tmp_path)})
    shutil.rmtree("source")

    tensors = {"w": torch.randn(3, 4)}
    torch.save(tensors, "a.pt")
    run(
        programs / "python",
        "-c",
        "import tensorferry; tensorferry.convert('a.pt', 'python.safetensors')",
        env=variables,
    )
    run(programs / "ferry", "convert", "a.pt", "command.safetensors", env=variables)
    for name in ("python", "command"):
        assert_same_tensors(safetensors.torch.load_file(f"{name}.safetensors"), tensors)
    (package,) = Path("environment").glob("lib/python*/site-packages/tensorferry")
    assert {"py.typed", "_native.pyi"} <= set(os.listdir(package))
    assert [path.name for path in package.glob("lib/libferry*")] == ["libferry.so"]
    assert {"Highway.txt", "nanobind.txt"} <= set(os.listdir(package / "share/doc/tensorferry/licenses"))
    assert (programs / "ferry-mergekit").exists()
