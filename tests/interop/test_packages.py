"""What ./dev package makes works on a system that has nothing else, and the wheel beside other libraries."""

import os
import re
import shutil
import ssl
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

import pytest
import s3_server
from debian_root import SYSTEM_PATH, Root, run
from gguf_families import save_family
from harness import FERRY, ROOT
from tiny_models import tiny_llama
from web_server import Server

pytestmark = pytest.mark.full

PACKAGES = ROOT / "build/packages"
FIXTURES = [
    "checkpoint.pt",
    "frameworks/hdf5/plain.h5",
    "archives/flat.xz",
    "archives/flat.lz4",
    "megatensors_zstd.mega",
]

# Each job's arguments, by the file that it writes.
JOBS = {
    "converted.safetensors": "convert checkpoint.pt {} --root model --dtype bf16 --rename ^=renamed.",
    "Q8_0.gguf": "convert chat {} --quantize Q8_0",
    "Q4_K_M.gguf": "convert chat {} --quantize Q4_K_M",
    "merged.safetensors": "merge recipe.yml {}",
    "hdf5.safetensors": "convert plain.h5 {}",
    "xz.safetensors": "convert flat.xz {}",
    "lz4.safetensors": "convert flat.lz4 {}",
    "zstd.safetensors": "convert megatensors_zstd.mega {}",
}
RECIPE = "merge_method: slerp\nbase_model: base\nmodels: [{model: base}, {model: tuned}]\nparameters: {t: 0.25}\n"


def package_for(python: str) -> None:
    # With the peers on the PATH, CMake would take their libraries for the system's.
    peers = str(Path(sys.executable).parent)
    path = ":".join(folder for folder in os.environ["PATH"].split(":") if folder != peers)
    run(ROOT / "dev", "package", environment=os.environ | {"PATH": path, "PYTHON": python})


def newest(pattern: str) -> Path:
    return max(PACKAGES.glob(pattern), key=lambda path: path.stat().st_mtime)


@pytest.fixture(scope="module")
def scene(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The jobs' inputs, in expected/ what the build makes of them, and a certificate for 127.0.0.1."""
    folder = tmp_path_factory.mktemp("scene")
    for fixture in FIXTURES:
        shutil.copy(ROOT / "tests/fixtures" / fixture, folder)
    save_family("llama", folder / "chat", hidden_size=256, intermediate_size=256)
    tiny_llama(seed=0).save_pretrained(folder / "base")
    tiny_llama(seed=1).save_pretrained(folder / "tuned")
    (folder / "recipe.yml").write_text(RECIPE)
    (folder / "expected").mkdir()
    for output, job in JOBS.items():
        subprocess.run([FERRY, *job.format(f"expected/{output}").split()], cwd=folder, check=True)
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), *names.split()], cwd=folder, check=True)
    return folder


@pytest.fixture
def tls(scene: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(scene / "cert.pem", scene / "key.pem")
    return context


@pytest.fixture
def site(scene: Path, tls: ssl.SSLContext) -> Iterator[str]:
    with Server(scene, tls) as server:
        yield server.url


@pytest.fixture
def bucket(scene: Path, tls: ssl.SSLContext) -> Iterator[dict[str, str]]:
    """The variables that lead to an S3 server, which has s3://bucket/base/."""
    with s3_server.Server(tls) as server:
        server.put_folder(scene / "base", "base/")
        keys = {"AWS_ACCESS_KEY_ID": s3_server.KEY_ID, "AWS_SECRET_ACCESS_KEY": s3_server.SECRET}
        yield keys | {"AWS_ENDPOINT_URL": server.url}


@pytest.fixture(scope="module")
def bare(scene: Path, tmp_path_factory: pytest.TempPathFactory) -> Root:
    """A root with the scene and the three packages in /work, and nothing installed."""
    if os.geteuid() != 0 or not shutil.which("debootstrap"):
        pytest.skip("a bare root takes debootstrap, and root's rights")
    package_for("/usr/bin/python3")
    root = Root.bootstrap(tmp_path_factory.mktemp("bare"))
    shutil.copytree(scene, root.work, dirs_exist_ok=True)
    for pattern in ("*.deb", "*.tar.gz", "*-manylinux_*.whl"):
        shutil.copy(newest(pattern), root.work)
    return root


def file_in(root: Root, pattern: str) -> str:
    (path,) = root.work.glob(pattern)
    return f"./{path.name}"


@pytest.fixture(scope="module")
def with_wheel(bare: Root, tmp_path_factory: pytest.TempPathFactory) -> Root:
    root = bare.copy(tmp_path_factory.mktemp("wheel"))
    root.install("python3-venv")
    root.run("python3", "-m", "venv", "/usr/local")
    root.run("pip", "install", "--no-index", file_in(root, "*.whl"))
    return root


@pytest.fixture(scope="module")
def with_deb(bare: Root, tmp_path_factory: pytest.TempPathFactory) -> Root:
    root = bare.copy(tmp_path_factory.mktemp("deb"))
    root.install(file_in(root, "*.deb"))
    return root


@pytest.fixture(scope="module")
def with_tarball(bare: Root, tmp_path_factory: pytest.TempPathFactory) -> Root:
    """With the libraries that the docs say to install."""
    root = bare.copy(tmp_path_factory.mktemp("tarball"))
    (libraries,) = re.findall(r"apt install (lib(?:.*\\\n)*.*)", (ROOT / "docs/installing.md").read_text())
    root.install(*libraries.replace("\\", "").split())
    root.run("tar", "-xf", file_in(root, "*.tar.gz"), "-C", "/opt")
    (ferry,) = root.folder.glob("opt/*/bin/ferry")
    root.run("ln", "-s", f"/{ferry.relative_to(root.folder)}", "/usr/local/bin")
    return root


@pytest.fixture(params=["wheel", "deb", "tarball"])
def installed(request: pytest.FixtureRequest) -> Root:
    return request.getfixturevalue(f"with_{request.param}")


@pytest.mark.parametrize("output", JOBS)
def test_each_package_writes_what_the_build_writes(installed: Root, output: str) -> None:
    installed.run("ferry", *JOBS[output].format(output).split())
    assert (installed.work / output).read_bytes() == (installed.work / "expected" / output).read_bytes()


def test_each_package_reads_https_and_writes_s3(installed: Root, site: str, bucket: dict[str, str]) -> None:
    source, copy = f"{site}/expected/merged.safetensors", "s3://bucket/copy.safetensors"
    installed.run("ferry", "convert", source, copy, SSL_CERT_FILE="cert.pem", **bucket)
    installed.run("ferry", "diff", "expected/merged.safetensors", copy, SSL_CERT_FILE="cert.pem", **bucket)


def test_each_package_names_the_library_that_mpi_lacks(installed: Root) -> None:
    said = installed.run("ferry", "convert", "base", "shared/", "--executor", "mpi", status=2)
    assert re.search(r"libmpi\.so\.\d+: cannot open", said)


def test_the_wheel_converts_quantises_and_merges_from_python(with_wheel: Root) -> None:
    script = """
import tensorferry as tf
tf.convert("plain.h5", "python-hdf5.safetensors")
tf.convert("chat", "python-Q4_K_M.gguf", quantize="Q4_K_M")
tf.merge("recipe.yml").save("python-merged.safetensors")
"""
    with_wheel.run("python", "-c", script)
    for output in ("hdf5.safetensors", "Q4_K_M.gguf", "merged.safetensors"):
        with_wheel.run("ferry", "diff", f"python-{output}", f"expected/{output}")


def test_the_wheel_takes_only_the_basic_libraries_from_the_system(with_wheel: Root) -> None:
    """Python and apt bring more than these into the root, which would hide a library that the wheel lacks."""
    (package,) = with_wheel.folder.glob("usr/local/lib/python*/site-packages/tensorferry")
    binaries = [package / "bin/ferry", *package.rglob("hdf5-reader"), *package.rglob("*.so")]
    paths = [f"/{path.relative_to(with_wheel.folder)}" for path in binaries if path.name != "mpi.so"]
    linked = with_wheel.run("ldd", "--function-relocs", *paths)
    outside = set(re.findall(r"(\S+)\.so\S* => (?!/usr/local/)", linked))
    assert {"libc"} <= outside <= {"libc", "libm", "libresolv", "libgcc_s", "libstdc++", "libz"}
    assert not re.findall(r"undefined symbol: (?!_?Py)\S+", linked)


def test_the_wheel_has_the_licence_of_each_library(bare: Root) -> None:
    wheel = zipfile.Path(bare.work / file_in(bare, "*.whl"))
    licenses = wheel / "tensorferry/share/doc/tensorferry/licenses"
    libraries = {re.sub(r"-[0-9a-f]{8}\..*", "", path.name) for path in (wheel / "tensorferry.libs").iterdir()}
    assert {"libcurl", "libexpat", "libarchive"} <= libraries
    for name in libraries | {"Highway", "nanobind"}:
        assert re.search(rb"(?i)copyright|licen[cs]e", (licenses / f"{name}.txt").read_bytes()), name
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in (licenses / "common-licenses/LGPL-3").read_text()


@pytest.fixture
def without_certificates(with_wheel: Root) -> Root:
    """As on another distribution, nothing is where Debian's libcurl and OpenSSL look."""
    with_wheel.run("rm", "-rf", "/etc/ssl", "/usr/lib/ssl", "/etc/pki")
    return with_wheel


@pytest.mark.parametrize(
    "place",
    ["etc/ssl/certs/ca-certificates.crt", "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "etc/ssl/ca-bundle.pem"],
    ids=["Debian", "Fedora", "SUSE"],
)
def test_the_wheel_trusts_the_issuers_of_other_distributions(
    without_certificates: Root, place: str, site: str, bucket: dict[str, str]
) -> None:
    root, sources = without_certificates, [f"{site}/checkpoint.pt", "s3://bucket/base/"]
    for source in sources:
        assert "ca-certificates is installed" in root.run("ferry", "inspect", source, status=2, **bucket)
    (root.folder / place).parent.mkdir(parents=True)
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", root.folder / place)
    for source in sources:
        assert "self-signed certificate" in root.run("ferry", "inspect", source, status=2, **bucket)
    shutil.copy(root.work / "cert.pem", root.folder / place)
    for source in sources:
        assert "weight" in root.run("ferry", "inspect", source, **bucket)


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "SSL_CERT_DIR"])
def test_the_wheel_trusts_the_issuers_that_a_variable_names(
    without_certificates: Root, variable: str, bucket: dict[str, str]
) -> None:
    root = without_certificates
    (root.work / "issuers").mkdir(exist_ok=True)
    shutil.copy(root.work / "cert.pem", root.work / "issuers")
    run("openssl", "rehash", root.work / "issuers")
    named = {variable: "issuers" if variable == "SSL_CERT_DIR" else "cert.pem"}
    assert "weight" in root.run("ferry", "inspect", "s3://bucket/base/", **bucket, **named)


USE_EVERY_LIBRARY = """
import tensorferry as tf
assert "/target/" in tf.__file__
tf.convert(f"{site}/flat.xz", "xz.safetensors")
tf.convert(f"{site}/flat.lz4", "lz4.safetensors")
tf.convert(f"{site}/plain.h5", "hdf5.safetensors")
tf.convert(f"{site}/megatensors_zstd.mega", "zstd.safetensors")
tf.convert("s3://bucket/base/", "renamed.safetensors", rename={"^": "renamed."})
tf.merge("recipe.yml").save("merged.safetensors")
"""


@pytest.fixture(scope="module")
def target(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A folder in which the wheel for this Python is installed."""
    package_for(sys.executable)
    wheel = newest("*.whl")
    assert ("-cp312-abi3-manylinux_" in wheel.name) == (sys.version_info >= (3, 12))
    folder = tmp_path_factory.mktemp("target", numbered=False)
    run(sys.executable, "-m", "pip", "install", "--no-index", "--target", folder, wheel)
    return folder


def assert_works_between(before: str, after: str, scene: Path, target: Path, site: str, bucket: dict[str, str]) -> None:
    shutil.copytree(scene, ".", dirs_exist_ok=True)
    variables = {"PATH": SYSTEM_PATH, "HOME": os.getcwd(), "PYTHONPATH": str(target), "SSL_CERT_FILE": "cert.pem"}
    script = "\n".join([f"site = {site!r}", before, USE_EVERY_LIBRARY, after])
    run(sys.executable, "-c", script, environment=variables | bucket)
    for output in ("xz", "lz4", "hdf5", "zstd", "merged"):
        run(FERRY, "diff", f"{output}.safetensors", f"expected/{output}.safetensors")


@pytest.mark.parametrize("before", ["import ssl, torch", ""], ids=["torch first", "torch last"])
def test_the_wheel_works_beside_torch_and_pythons_openssl(
    before: str, scene: Path, target: Path, site: str, bucket: dict[str, str]
) -> None:
    after = """
import io, torch, urllib.request
theirs = torch.load(io.BytesIO(urllib.request.urlopen(f"{site}/checkpoint.pt").read()))["model"]
torch.testing.assert_close(tf.load(f"{site}/checkpoint.pt")["model"], theirs, rtol=0, atol=0)
"""
    assert_works_between(before, after, scene, target, site, bucket)


def test_the_wheel_calls_none_of_the_hosts_copies_of_its_libraries(
    scene: Path, target: Path, site: str, bucket: dict[str, str]
) -> None:
    """The host has a global library that defines all their functions, and aborts if one is called."""
    libraries = ["curl", "ssl", "crypto", "archive", "lzma", "expat", "re2", "yaml-cpp", "zstd", "deflate"]
    files = [run("/usr/bin/c++", f"-print-file-name=lib{name}.so").strip() for name in libraries]
    names = set(re.findall(r" T (\w+)", run("nm", "--dynamic", *files)))
    assert "curl_easy_init" in names
    aliases = "".join(f'void {name}(void) __attribute__((alias("trap")));\n' for name in names)
    Path("decoy.c").write_text("static void trap(void) { __builtin_trap(); }\n" + aliases)
    run("cc", "-shared", "-fPIC", "decoy.c", "-o", "decoy.so")
    before = "import ctypes, hashlib, lzma, ssl; ctypes.CDLL('./decoy.so', ctypes.RTLD_GLOBAL)"
    assert_works_between(before, "", scene, target, site, bucket)
