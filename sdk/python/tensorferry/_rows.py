"""The tuples that cross to and from the extension."""

from typing import Any

# A ferry_value: kind, width, bits, text, and a list of further nodes.
Node = tuple[int, int, int, bytes, list[Any]]
# Name, dtype, shape, location, whether it has data, and the index that it is tied to.
TensorRow = tuple[str, tuple[str, int, int], list[int], str, bool, int | None]
# The fields of SaveResult, with the report as text.
ResultRow = tuple[str, int, int, int, int, str]
# Path, strength, the extension's checkpoint or None, and what keeps that checkpoint's memory alive.
Operand = tuple[str, float, object, object]
