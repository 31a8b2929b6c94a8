"""The Python package in its process: imports, signals, threads and the GIL."""

import ast
import io
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import safetensors.torch
import tensorferry as tf
import torch
from harness import assert_same_tensors

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(tf.__file__).parents[1])}


def bare_python(code, **options):
    """Without site packages, so that neither torch nor NumPy can be imported."""
    command = [sys.executable, "-S", "-c", "import tensorferry as tf\n" + textwrap.dedent(code)]
    return subprocess.Popen(
        command, env=ENVIRONMENT, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options
    )


def output_of(process):
    try:
        output, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    assert (process.returncode, errors) == (0, "")
    return output


def write_zeros(path, count, size):
    """A sparse file, which takes no disk."""
    header = {
        f"w{at}": {"dtype": "U8", "shape": [size], "data_offsets": [at * size, (at + 1) * size]} for at in range(count)
    }
    text = json.dumps(header).encode()
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + count * size)


def test_it_works_without_torch_and_numpy():
    torch.save({"w": torch.tensor([1.0, 2]), "step": 3}, "a.pt")
    code = """
        state = tf.load("a.pt", framework="raw")
        state["w"].data.cast("f")[0] = 5
        tf.save_async(state, "b.pt")
        try:
            tf.load("a.pt")
        except ImportError as error:
            print(error.name, *error.__notes__)
    """
    assert output_of(bare_python(code)).startswith("torch Install torch")
    assert torch.load("b.pt")["w"].tolist() == [5, 2]


def test_importing_it_imports_no_framework():
    code = "import sys, tensorferry.mergekit; print({'torch', 'numpy', 'mergekit'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], env=ENVIRONMENT, text=True) == "set()\n"


def test_the_stub_names_all_that_the_extension_has():
    def declared(body):
        return {getattr(node, "name", None) or node.target.id: node for node in body if isinstance(node, kinds)}

    def public(names):
        return {name for name in names if not name.startswith("_")}

    kinds = ast.ClassDef | ast.FunctionDef | ast.AnnAssign
    stub = declared(ast.parse(Path(tf.__file__).with_name("_native.pyi").read_text()).body)
    assert public(stub) == public(vars(tf._native))
    for name, node in stub.items():
        if isinstance(node, ast.ClassDef):
            assert public(declared(node.body)) == public(vars(getattr(tf._native, name))), name


def test_the_module_runs_the_command():
    printed = subprocess.check_output([sys.executable, "-m", "tensorferry", "--version"], env=ENVIRONMENT, text=True)
    assert tf.__version__ in printed


@pytest.mark.parametrize(
    "call",
    [
        "tf.convert('a.safetensors', 'b.pt')",
        "tf.load('a.safetensors', framework='raw')",
        "tf.open('a.safetensors', framework='raw')['w0']",
    ],
)
def test_ctrl_c_stops_the_work_and_leaves_nothing(call):
    size = 2 << 30
    write_zeros("a.safetensors", 1, size)
    # The second thread can run only because the GIL is released. It sends the signal once the work is under way.
    code = f"""
        import os, signal, threading, time

        def bytes_read():
            with open("/proc/self/io") as counts:
                return int(counts.readline().split()[1])

        def interrupt():
            while bytes_read() < 16 << 20:
                time.sleep(0.001)
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt).start()
        try:
            {call}
        except KeyboardInterrupt:
            print(bytes_read())
    """
    assert int(output_of(bare_python(code))) < size
    assert os.listdir() == ["a.safetensors"]


def test_ctrl_c_stops_waiting_for_a_server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"""
            import os, signal
            signal.signal(signal.SIGINT, signal.default_int_handler)
            os.environ["no_proxy"] = "127.0.0.1"
            try:
                tf.open("http://127.0.0.1:{server.getsockname()[1]}/a.safetensors")
            except KeyboardInterrupt:
                print("interrupted")
        """
        process = bare_python(code)
        server.settimeout(60)
        with server.accept()[0] as connection:
            connection.recv(1)
            process.send_signal(signal.SIGINT)
            assert output_of(process) == "interrupted\n"


def test_ctrl_c_in_a_file_object_is_no_other_error():
    class Interrupted(io.BytesIO):
        def readinto(self, target):
            signal.default_int_handler(signal.SIGINT, None)

    with pytest.raises(KeyboardInterrupt):
        tf.open(Interrupted(bytes(100)))


def test_progress_counts_up_and_its_exception_cancels():
    def stop(done, total):
        raise LookupError("enough")

    write_zeros("a.safetensors", 20, 1 << 20)
    for call in (
        lambda progress: tf.load("a.safetensors", progress=progress),
        lambda progress: tf.load(
            "a.safetensors", device=lambda info: "cpu" if info.name < "w5" else "cpu:0", progress=progress
        ),
        lambda progress: tf.convert("a.safetensors", "b.npz", progress=progress),
    ):
        with pytest.raises(LookupError, match="enough"):
            call(stop)
        assert os.listdir() == ["a.safetensors"]
        seen = []
        call(lambda done, total, seen=seen: seen.append((done, total, threading.get_ident())))
        assert seen == sorted(seen)
        assert seen[-1][0] == seen[-1][1] >= 20 << 20
        assert {thread for _, _, thread in seen} == {threading.get_ident()}


def test_a_background_save_has_the_values_of_its_start():
    released = threading.Event()
    weight = torch.ones(1000)
    task = tf.save_async({"w": weight, "tied": weight}, "a.pt", progress=lambda *_: released.wait())
    weight.zero_()
    assert not task.done()
    released.set()
    assert task.result().tensor_count == 2
    loaded = torch.load("a.pt")
    assert loaded["w"].sum() == 1000
    assert loaded["w"].data_ptr() == loaded["tied"].data_ptr()


def test_a_background_save_that_is_stopped_or_fails_publishes_nothing():
    released = threading.Event()
    task = tf.save_async({"w": torch.ones(1 << 22)}, "a.pt", copy=False, progress=lambda *_: released.wait())
    task.stop()
    released.set()
    assert isinstance(task.exception(), tf.CancelledError)
    with pytest.raises(tf.CastOverflowError):
        tf.save_async({"w": torch.full((2,), 1e30)}, "a.pt", dtype="f16").result()
    assert os.listdir() == []


@pytest.mark.parametrize("source", [lambda: "a.pt", lambda: io.BytesIO(Path("a.pt").read_bytes())])
def test_threads_share_a_checkpoint(source):
    tensors = {f"w{number}": torch.randn(300, 300 + number) for number in range(8)}
    torch.save(tensors, "a.pt")
    checkpoint = tf.open(source(), context=tf.Context(threads=3))

    def work(number):
        name = f"w{number % 8}"
        assert torch.equal(checkpoint[name], tensors[name])
        assert torch.equal(checkpoint.slice(name)[:, 5:9], tensors[name][:, 5:9])
        checkpoint.save(f"{number}.safetensors", include=name)
        assert_same_tensors(safetensors.torch.load_file(f"{number}.safetensors"), {name: tensors[name]})

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(16)))


@pytest.mark.parametrize("by_path", [True, False])
def test_a_checkpoint_is_not_read_on_after_torch_has_saved_over_it(by_path):
    torch.save({"a": torch.ones(1000), "b": torch.ones(1000)}, "a.pt")
    os.utime("a.pt", (0, 0))
    with open("a.pt", "rb") as file, tf.open("a.pt" if by_path else file, verify=False) as checkpoint:
        os.chmod("a.pt", 0o600)
        assert checkpoint["a"].sum() == 1000
        torch.save({"a": torch.zeros(1000), "b": torch.zeros(1000)}, "a.pt")
        for read in (lambda: checkpoint["b"], lambda: checkpoint.slice("b")[:5]):
            with pytest.raises(tf.StorageError, match="changed while it was in use"):
                read()


def test_a_file_on_standard_input_is_not_read_on_after_it_is_rewritten():
    write_zeros("a.safetensors", 2, 100)
    os.utime("a.safetensors", (0, 0))
    code = """
        checkpoint = tf.open("-", framework="raw")
        print(len(checkpoint["w0"].data))
        with open("a.safetensors", "r+b") as file:
            file.seek(-1, 2)
            file.write(b"x")
        try:
            checkpoint["w1"]
        except tf.StorageError as error:
            print(error)
    """
    with open("a.safetensors", "rb") as file:
        size, message = output_of(bare_python(code, stdin=file)).split("\n", 1)
    assert size == "100" and "changed while it was in use" in message


def run_script(script):
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=120, check=True)


def test_the_interpreter_exits_while_a_prefetch_reads_a_file_object():
    tf.save({f"blocks.{number}.w": torch.ones(2) for number in range(3)}, "a.safetensors")
    script = """
import io, time, tensorferry as tf
class Slow(io.FileIO):
    def readinto(self, target):
        time.sleep(0.05)
        return super().readinto(target)
blocks = tf.BlockReader(tf.open(Slow("a.safetensors"), framework="raw"), prefetch=True)
print(len(blocks[0]))
"""
    assert run_script(script).stdout == "1\n"


def test_a_failed_background_save_is_logged_unless_its_result_was_asked_for():
    Path("a.pt").touch()
    script = "import tensorferry as tf; task = tf.save_async({'w': tf.Tensor(bytes(4))}, 'a.pt')"
    assert "already exists" in run_script(script).stderr
    at_once = "; import gc, os, threading; gc.disable(); del task; "
    at_once += "[one.join() for one in threading.enumerate() if one.name == 'tensorferry']; os._exit(0)"
    assert "already exists" in run_script(script + at_once).stderr
    assert run_script(script + "; task.exception()").stderr == ""
