"""Keep what a release promises: its headers, its flags and output, and one of each file that it stores.

usage: freeze.py VERSION BUILD_FOLDER    (needs clang, openssl, and the targets `keep_files` and `keep_models` built)
"""

import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
HEADERS = HERE.parents[1] / "sdk/include/ferry"
LIMITS = ["header-bytes=99999", "tensors=9", "rank=9", "depth=9", "objects=9999", "expansion=9"]
# Run in a copy of the stored files.
COMMANDS = [
    "inspect tree-shards --hash --pieces --tree",
    f"inspect tree.safetensors --limit {' --limit '.join(LIMITS)}",
    "inspect missing.pt",
    "convert plain.pt a.safetensors --dtype bf16 --tied drop --on-overflow saturate --dry-run",
    "convert plain.pt b.safetensors --dtype f16 --tied keep --on-overflow inf --exclude *.head --dry-run",
    "convert plain.pt c/ --dtype f64 --on-overflow error --max-shard-size 1.5GiB --memory 1MB",
    "diff plain.pt dcp",
    "diff plain.pt dcp --root-a model --atol 0",
    "verify compressed.mega --finite",
    "verify interrupted/files",
    "scan plain.pt",
    "plugins",
    "verify signed.mega --trust signer.pem",
    "verify signed.mega --trust new.pem",
    "sign tree.mega --key new.key --cert new.pem",
    "scan runs_a_command.pkl",
    "plugins check missing.so",
]
# Release 1.0 stored no models, and had no such verbs and flags.
COMMANDS_ON_MODELS = [
    "inspect models/base --stats --include *.norm.*",
    "inspect models/fp8",
    "inspect models/megatron",
    "inspect models/run.pt",
    "convert models/base d.gguf --quantize Q8_0 --dry-run",
    "convert models/torchtitan e/ --companions models/base --dry-run",
    "convert models/base f/ --exclude lm_head.*",
    "convert plain.pt models/run.pt --into h",
    "merge models/base models/tuned i/",
    "merge models/base models/tuned j/ --method slerp --set t=0.5 --dry-run",
    "diff models/base models/tuned --by-layer",
    "verify models/base missing.pt",
    "scan plain.pt runs_a_command.pkl",
]


def output_of(*command: str | Path, given: str = "") -> str:
    return subprocess.run(command, input=given, capture_output=True, text=True, check=True).stdout


def make_signer(folder: Path) -> None:
    output_of(
        *("openssl", "req", "-config", "/dev/null", "-x509", "-noenc", "-days", "36500", "-subj", "/CN=kept"),
        *(
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-keyout",
            folder / "new.key",
            "-out",
            folder / "new.pem",
        ),
        *("-addext", "keyUsage=digitalSignature", "-addext", "extendedKeyUsage=codeSigning"),
    )


def keep_signed_file(ferry: Path, stored: Path) -> None:
    """The key is not kept."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_signer(folder)
        shutil.copy(folder / "new.pem", stored / "signer.pem")
        shutil.copy(stored / "compressed.mega", stored / "signed.mega")
        output_of(ferry, "sign", stored / "signed.mega", "--key", folder / "new.key", "--cert", folder / "new.pem")


def keep_interrupted_switch(build: Path, stored: Path) -> None:
    """Kill a conversion at each rename in turn, until it has just turned the links from the old files to the new."""
    ferry, folder = build / "bin/ferry", (stored / "switch").resolve()
    fault = {
        "LD_PRELOAD": str((build / "test-plugins/file_faults.so").resolve()),
        "FAULT_FOLDER": str(folder),
        "FAULT_CALLS": " renameat2 ",
        "FAULT_SIGNAL": str(signal.SIGKILL.value),
        "FAULT_PLAIN": "1",
    }
    for number in itertools.count(1):
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(stored / "models/base", folder / "out")
        command: list[str | Path] = [ferry, "convert", stored / "models/tuned", folder / "out"]
        command += ["--force", "--max-shard-size", "8KiB"]
        environment = os.environ | fault | {"FAULT_AT": str(number)}
        if subprocess.run(command, env=environment, capture_output=True, check=False).returncode != -signal.SIGKILL:
            sys.exit("the conversion was never killed with its switch turned")
        if (folder / "out/.ferry-switch/current").resolve().name == "new":
            return


def facts_of(node: dict[str, Any]) -> Iterator[str]:
    name = node.get("name", "")
    inner = [child for child in node.get("inner", []) if "name" in child]
    if node["kind"] == "RecordDecl" and name.startswith("ferry_") and inner:
        yield f"{'GROWING' if inner[0]['name'] == 'struct_size' else 'FIXED'}({name})"
        yield from (f"MEMBER({name}, {member['name']})" for member in inner)
    elif node["kind"] == "EnumDecl":
        yield from (f"CONSTANT({one['name']})" for one in inner if one["name"].startswith("FERRY_"))
    elif node["kind"] == "FunctionDecl" and name.startswith("ferry_") and node.get("storageClass") != "static":
        yield f"FUNCTION({name})"


def declarations(include: Path) -> Iterator[str]:
    headers = sorted((include / "ferry").glob("*.h"))
    source = "".join(f'#include "ferry/{header.name}"\n' for header in headers)
    dump = output_of("clang", "-xc", "-fsyntax-only", "-Xclang", "-ast-dump=json", f"-I{include}", "-", given=source)
    for node in json.loads(dump)["inner"]:
        yield from facts_of(node)
    for header in headers:
        macros = re.findall(r'^#define (FERRY_\w+) (?!__attribute__)("?)', header.read_text(), re.MULTILINE)
        yield from (f"{'TEXT' if quote else 'CONSTANT'}({name})" for name, quote in macros)


def flags(ferry: Path) -> Iterator[str]:
    """One that takes a value ends in an equals sign."""
    verbs = output_of(ferry, "--help").partition("Subcommands:\n")[2].partition("\n\n")[0]
    for verb in [[], ["plugins", "check"], *([name] for name in re.findall(r"^  (\S+)", verbs, re.MULTILINE))]:
        for spellings, value in re.findall(r"^  (-\S+)( \S)?", output_of(ferry, *verb, "--help"), re.MULTILINE):
            yield from (" ".join([*verb, flag + ("=" if value else "")]) for flag in spellings.split(","))


def options(ferry: Path) -> Iterator[str]:
    for plugin in json.loads(output_of(ferry, "plugins", "--json"))["plugins"]:
        # These are built only where their libraries are found.
        if plugin["name"] in ("mpi", "cuda"):
            continue
        yield f"{plugin['kind']} {plugin['name']}"
        for option in plugin["options"]:
            choices = option["values"].split("|") if "|" in option["values"] else [""]
            flag = "-i" if option["read"] else "-o"
            yield from (f"{plugin['kind']} {plugin['name']} {flag} {option['name']}={choice}" for choice in choices)


def members(value: Any, path: str) -> Iterator[str]:
    yield f"{path} {'number' if type(value) in (int, float) else type(value).__name__}"
    if isinstance(value, dict):
        for key, member in value.items():
            yield from members(member, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from members(item, f"{path}[]")


def outcomes(ferry: Path, stored: Path) -> Iterator[str]:
    """Each command's exit status, and the members of its JSON with their types. Commands go by their number."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(stored, folder, symlinks=True, dirs_exist_ok=True)
        make_signer(Path(folder))
        Path(folder, "runs_a_command.pkl").write_bytes(b"\x80\x02cos\nsystem\n.")
        for number, command in enumerate(COMMANDS + (COMMANDS_ON_MODELS if (stored / "models").exists() else [])):
            arguments: list[str | Path] = [ferry.resolve(), *command.split(), "--json"]
            result = subprocess.run(arguments, cwd=folder, capture_output=True, check=False)
            label = f"{number}:{command.split()[0]}"
            yield f"{label} exits {result.returncode}"
            yield from sorted(set(members(json.loads(result.stdout or "null"), label)))


def main() -> None:
    kept, build = HERE / sys.argv[1], Path(sys.argv[2])
    shutil.copytree(HEADERS, kept / "include/ferry")
    for program in ("keep_files", "keep_models"):
        output_of(build / "tests/frozen" / program, kept / "stored")
    keep_interrupted_switch(build, kept / "stored")
    keep_signed_file(build / "bin/ferry", kept / "stored")
    lists = {
        "declarations.def": declarations(kept / "include"),
        "flags.txt": flags(build / "bin/ferry"),
        "outcomes.txt": outcomes(build / "bin/ferry", kept / "stored"),
        "options.txt": options(build / "bin/ferry"),
    }
    for name, lines in lists.items():
        (kept / name).write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    main()
