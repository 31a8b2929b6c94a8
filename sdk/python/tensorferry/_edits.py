"""Edits in their form for the library."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple, SupportsFloat

from ._errors import InvalidArgumentError
from ._options import Edits, Pairs, dtype_text, pairs_of, path_text
from ._rows import Operand

_ON_OVERFLOW = ("error", "saturate", "inf")


def _is_pair(item: object) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[1], SupportsFloat)


def _operand(adapter: Any, strength: float) -> Operand:
    if isinstance(adapter, str | os.PathLike):
        return path_text(adapter), strength, None, None
    if not hasattr(type(adapter), "_held"):
        raise InvalidArgumentError(
            f"an adapter is a path or a Checkpoint, not {type(adapter).__name__!r}",
            "open bytes or a file object with tensorferry.open, and give a strength in a tuple: (adapter, 0.8)",
        )
    native, kept = adapter._held
    return "", strength, native, kept


def operands_of(given: Any) -> list[Operand]:
    """From an adapter, a pair of one and its strength, or a list of either."""
    items = given if isinstance(given, list | tuple) and not _is_pair(given) else [] if given is None else [given]
    return [_operand(item[0], float(item[1])) if _is_pair(item) else _operand(item, 1.0) for item in items]


def texts_of(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


class Editing(NamedTuple):
    includes: list[str]
    excludes: list[str]
    stripped_prefixes: list[str]
    renames: Pairs
    added_prefix: str
    adapters: list[Operand]
    steps: list[tuple[str, list[Operand]]]
    drop_ties: bool
    dtype: str
    kept: list[str]
    cast_all: bool
    on_overflow: int
    settings: Pairs
    layout: str
    from_layout: str
    map: str
    from_map: str

    @staticmethod
    def of(edits: Edits) -> "Editing":
        on_overflow = edits.get("on_overflow", "error")
        if on_overflow not in _ON_OVERFLOW:
            raise InvalidArgumentError(f"on_overflow is {on_overflow!r}, not one of {', '.join(_ON_OVERFLOW)}")
        includes = texts_of(edits.get("include", ()))
        if "include" in edits and not includes:
            raise InvalidArgumentError("include is empty, so no tensor would be left", "leave it out to take them all")
        skipping = {"lora-unmatched": "skip"} if edits.get("skip_unmatched") else {}
        return Editing(
            includes,
            texts_of(edits.get("exclude", ())),
            texts_of(edits.get("strip_prefix", ())),
            pairs_of(edits.get("rename")),
            edits.get("add_prefix", ""),
            operands_of(edits.get("lora")),
            [(name, operands_of(operands)) for name, operands in edits.get("transforms", {}).items()],
            bool(edits.get("drop_ties")),
            dtype_text(edits.get("dtype")),
            texts_of(edits.get("keep", ())),
            bool(edits.get("cast_all")),
            _ON_OVERFLOW.index(on_overflow),
            pairs_of({**skipping, **(edits.get("write_options") or {})}),
            edits.get("layout", ""),
            edits.get("from_layout", ""),
            path_text(edits["map"]) if "map" in edits else "",
            path_text(edits["from_map"]) if "from_map" in edits else "",
        )
