"""What of a release's promises takes a parser to check. The rest is in tests/frozen."""

import json
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import FERRY, ROOT

KEPT = ROOT / "tests/frozen/1.0"
CURRENT = ROOT / "sdk/include"
DECLARATIONS = {"FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "VarDecl", "TypeAliasDecl", "EnumConstantDecl"}
SCOPES = {"NamespaceDecl", "CXXRecordDecl", "EnumDecl"}

needs_clang = pytest.mark.skipif(not shutil.which("clang"), reason="clang parses the headers")


def clang(include, pattern, *options):
    source = "".join(f'#include "ferry/{header.name}"\n' for header in sorted((KEPT / "include/ferry").glob(pattern)))
    # nlohmann_json would take longer to parse than all the rest.
    source = source.replace('#include "ferry/json.hpp"\n', "")
    command = ["clang", "-fsyntax-only", f"-I{include}", *options, "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout


def public_parts(node, scope):
    """Fields are numbered, since a program may initialise them in order."""
    access = "private" if node.get("tagUsed") == "class" else "public"
    fields = 0
    for child in node.get("inner", []):
        kind, name = child.get("kind"), f"{scope}::{child.get('name')}"
        access = child["access"] if kind == "AccessSpecDecl" else access
        if access != "public" or child.get("isImplicit") or name == "ferry::detail":
            continue
        if kind == "FunctionTemplateDecl":
            yield f"template {name}"
        elif kind in SCOPES:
            yield from public_parts(child, name)
        elif kind == "FieldDecl":
            fields += 1
            yield f"field {fields} {name} {child['type']['qualType']}"
        elif kind in DECLARATIONS:
            yield f"{'pure ' if child.get('pure') else ''}{name} {child['type']['qualType']}"


def cpp_interface(include):
    dump = clang(
        include, "*.hpp", "-xc++", "-std=c++20", "-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=ferry"
    )
    nodes = json.loads("[" + dump.replace("\n}\n{", "\n},\n{") + "]")
    return {part for node in nodes if node.get("name") == "ferry" for part in public_parts(node, "ferry")}


@needs_clang
def test_the_cpp_interface_has_all_that_it_had_and_asks_nothing_new_of_a_plugin():
    then, now = cpp_interface(KEPT / "include"), cpp_interface(CURRENT)
    assert any("ferry::Context::open " in part for part in then)
    assert then - now == set()
    old_classes = {part.split()[1].rpartition("::")[0] for part in then if part.startswith("pure ")}
    new_duties = {part for part in now - then if part.startswith("pure ")}
    assert {part for part in new_duties if part.split()[1].rpartition("::")[0] in old_classes} == set()


def layouts(include):
    """Each struct's size, and its members' offsets."""
    dump = clang(include, "*.h", "-xc", "-Xclang", "-fdump-record-layouts-complete")
    return {
        name: (int(size), {member: int(at) for at, member in re.findall(r"(\d+) \|   \S.* (\w+)$", body, re.MULTILINE)})
        for name, body, size in re.findall(r"0 \| struct (ferry_\w+)\n(.*?)\[sizeof=(\d+)", dump, re.DOTALL)
    }


@needs_clang
def test_no_struct_has_gained_a_member_in_its_old_padding():
    then, now = layouts(KEPT / "include"), layouts(CURRENT)
    assert then["ferry_str"] == (16, {"data": 0, "size": 8})
    for name, (size, members) in then.items():
        assert {member for member, offset in now[name][1].items() if offset < size} == set(members), name


def test_commands_end_as_they_did_and_print_the_members_that_they_did():
    outcomes = runpy.run_path(str(KEPT.parent / "freeze.py"))["outcomes"]
    kept = set((KEPT / "outcomes.txt").read_text().splitlines())
    assert kept
    assert kept - set(outcomes(Path(FERRY), KEPT / "stored")) == set()
