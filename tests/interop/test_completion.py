"""The completion scripts in the shells themselves, and the manual page in groff."""

import os
import pty
import select
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import ferry

CASES = {
    "ferry conv": "convert",
    "ferry plugins ch": "check",
    "ferry plugins check --time": "--timeout",
    "ferry diff --rt": "--rtol",
    "ferry convert --force --dtype b": "bf16",
    "ferry convert a b --to torch-z": "torch-zip",
    "ferry inspect -i connec": "connections=",
    "ferry completion z": "zsh",
    "ferry inspect --tree wei": "weights.pt",
}


def typed_into(command, keys):
    """What an interactive shell shows until it exits."""
    terminal, shell_side = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), shell_side)
    environment = {"PATH": os.environ["PATH"], "HOME": os.getcwd(), "TERM": "dumb"}
    shown = b""
    with subprocess.Popen(command, env=environment, start_new_session=True, **streams) as shell:
        os.write(terminal, keys.encode())
        while b"<end>" not in shown and select.select([terminal], [], [], 30)[0]:
            shown += os.read(terminal, 65536)
        shell.kill()
    os.close(terminal)
    os.close(shell_side)
    return shown.decode()


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_a_tab_completes(shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    Path("weights.pt").touch()
    Path("script").write_text(ferry("completion", shell).stdout)
    if shell == "fish":
        for typed, expected in CASES.items():
            command = ["fish", "--no-config", "-c", f"source script; complete -C '{typed}'"]
            assert subprocess.check_output(command, text=True).split()[0] == expected
        return
    command = ["bash", "--norc", "-i"] if shell == "bash" else ["zsh", "-f", "-i"]
    start = "" if shell == "bash" else "autoload compinit; compinit -u -D\n"
    start += '. ./script; ferry() { echo "ferry $*" >>ran; }\n'
    shown = typed_into(command, start + "".join(f"{typed}\t\n" for typed in CASES) + "echo '<'end'>'\n")
    completed = [f"{typed.rpartition(' ')[0]} {expected}" for typed, expected in CASES.items()]
    assert Path("ran").read_text().splitlines() == completed, shown


@pytest.mark.skipif(not shutil.which("groff"), reason="groff is not installed")
def test_groff_sets_the_manual_without_a_warning():
    command = ["groff", "-man", "-ww", "-Tutf8", "-P-cbou"]
    result = subprocess.run(command, input=ferry("manual").stdout, capture_output=True, text=True, check=True)
    assert result.stderr == ""
    assert "ferry convert last.ckpt model.safetensors --root state_dict --dtype bf16\n" in result.stdout
