"""What of a release's promises takes a parser to check. The rest is in tests/frozen."""

import functools
import json
import re
import runpy
import subprocess
from pathlib import Path

import pytest
from harness import FERRY, ROOT

FROZEN = ROOT / "tests/frozen"
CURRENT = ROOT / "sdk/include"
FUNCTIONS = {"FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "CXXConversionDecl"}
SCOPES = {"NamespaceDecl", "CXXRecordDecl", "EnumDecl"}
# The docs never showed this helper, and nothing writes UTF-16 any more.
REMOVED_SINCE = {"1.0": {"ferry::encode_text"}}


@pytest.fixture(params=sorted(FROZEN.glob("[0-9]*")), ids=lambda folder: folder.name)
def kept(request):
    return request.param


def clang(include, pattern, *options):
    source = "".join(f'#include "ferry/{header.name}"\n' for header in sorted((include / "ferry").glob(pattern)))
    command = ["clang", "-fsyntax-only", f"-I{include}", *options, "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout


def values_in(node):
    """The literals and constants of an initialiser."""
    if "value" in node or "referencedDecl" in node:
        yield str(node["value"] if "value" in node else node["referencedDecl"]["name"])
    for child in node.get("inner", []):
        if not child.get("kind", "").endswith("Comment"):
            yield from values_in(child)


def parts_of_function(node, name):
    signature = f"{name} {node['type']['qualType']}"
    yield signature
    yield from (f"{mark} {signature}" for mark in ("virtual", "pure") if node.get(mark))
    parameters = [child for child in node.get("inner", []) if child.get("kind") == "ParmVarDecl"]
    for place, parameter in enumerate(parameters):
        if "init" in parameter:
            yield f"default {signature} {place} = {list(values_in(parameter))}"


def public_parts(node, scope):
    """Fields and enumerators are numbered, since their order is part of the interface."""
    yield f"scope {scope}"
    yield from (f"base {scope} {base['access']} {base['type']['qualType']}" for base in node.get("bases", []))
    access = "private" if node.get("tagUsed") == "class" else "public"
    place = 0
    for child in node.get("inner", []):
        kind = child.get("kind")
        access = child["access"] if kind == "AccessSpecDecl" else access
        if kind in ("FunctionTemplateDecl", "ClassTemplateDecl", "FriendDecl"):
            child = next((one for one in child.get("inner", []) if one["kind"] in FUNCTIONS | SCOPES), {})
        kind, name = child.get("kind"), f"{scope}::{child.get('name')}"
        if access == "private" or child.get("isImplicit") or name == "ferry::detail":
            continue
        if kind in SCOPES:
            yield from public_parts(child, name)
        elif kind in FUNCTIONS:
            yield from parts_of_function(child, name)
        elif kind in ("FieldDecl", "EnumConstantDecl"):
            place += 1
            yield f"member {place} {name} {child['type']['qualType']} = {list(values_in(child))}"
        elif kind in ("VarDecl", "TypeAliasDecl"):
            yield f"{name} {child['type']['qualType']} = {list(values_in(child))}"


@functools.cache
def cpp_interface(include):
    dump = clang(
        include, "*.hpp", "-xc++", "-std=c++20", "-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=ferry"
    )
    nodes = json.loads("[" + dump.replace("\n}\n{", "\n},\n{") + "]")
    return {part for node in nodes if node.get("name") == "ferry" for part in public_parts(node, "ferry")}


def test_the_cpp_interface_has_all_that_it_had_and_asks_nothing_new_of_a_plugin(kept):
    then, now = cpp_interface(kept / "include"), cpp_interface(CURRENT)
    assert any("ferry::Context::open " in part for part in then)
    assert {part.split()[0] for part in then - now} == REMOVED_SINCE.get(kept.name, set())
    assert any(part.startswith("member") and "OpenOptions::verify bool = ['True']" in part for part in then)
    new_duties = {part.split()[1] for part in now - then if part.startswith("pure ")}
    assert {duty for duty in new_duties if f"scope {duty.rpartition('::')[0]}" in then} == set()


def layouts(include):
    """Each struct's size, and its members' offsets."""
    dump = clang(include, "*.h", "-xc", "-Xclang", "-fdump-record-layouts-complete")
    return {
        name: (int(size), {member: int(at) for at, member in re.findall(r"(\d+) \|   \S.* (\w+)$", body, re.MULTILINE)})
        for name, body, size in re.findall(r"0 \| struct (ferry_\w+)\n(.*?)\[sizeof=(\d+)", dump, re.DOTALL)
    }


def test_no_struct_has_gained_a_member_in_its_old_padding(kept):
    then, now = layouts(kept / "include"), layouts(CURRENT)
    assert then["ferry_str"] == (16, {"data": 0, "size": 8})
    for name, (size, members) in then.items():
        assert {member for member, offset in now[name][1].items() if offset < size} == set(members), name


def test_commands_end_as_they_did_and_print_the_members_that_they_did(kept):
    outcomes = runpy.run_path(str(FROZEN / "freeze.py"))["outcomes"]
    promised = set((kept / "outcomes.txt").read_text().splitlines())
    assert promised
    assert promised - set(outcomes(Path(FERRY), kept / "stored")) == set()
