"""Keep what a release promises: its C headers, their declarations, its flags, and one of each file that it stores.

usage: freeze.py VERSION BUILD_FOLDER    (needs clang, and the targets `product` and `keep_files` built)
"""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
HEADERS = HERE.parents[1] / "sdk/include/ferry"


def output_of(*command: str | Path, given: str = "") -> str:
    return subprocess.run(command, input=given, capture_output=True, text=True, check=True).stdout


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
        names = re.findall(r"^#define (FERRY_\w+) (?!__attribute__)", header.read_text(), re.MULTILINE)
        yield from (f"CONSTANT({name})" for name in names)


def flags(ferry: Path) -> Iterator[str]:
    verbs = output_of(ferry, "--help").partition("Subcommands:\n")[2].partition("\n\n")[0]
    for verb in re.findall(r"^  (\S+)", verbs, re.MULTILINE):
        for spellings in re.findall(r"^  (-\S+)", output_of(ferry, verb, "--help"), re.MULTILINE):
            yield from (f"{verb} {flag}" for flag in spellings.split(","))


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


def main() -> None:
    kept, build = HERE / sys.argv[1], Path(sys.argv[2])
    (kept / "include/ferry").mkdir(parents=True)
    for header in HEADERS.glob("*.h"):
        shutil.copy(header, kept / "include/ferry")
    lists = {
        "declarations.def": declarations(kept / "include"),
        "flags.txt": flags(build / "bin/ferry"),
        "options.txt": options(build / "bin/ferry"),
    }
    for name, lines in lists.items():
        (kept / name).write_text("".join(f"{line}\n" for line in lines))
    output_of(build / "tests/frozen/keep_files", kept / "stored")


if __name__ == "__main__":
    main()
