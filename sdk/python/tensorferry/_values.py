"""Trees and metadata as Python objects, and back. No class that a file names is ever imported or called."""

import collections
import contextlib
import copyreg
import enum
import functools
import importlib.util
import struct
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

from . import _dtypes, _tensor
from ._errors import UnsupportedError
from ._rows import Node
from ._tensor import Framework, Tensor

# The kinds and flags of ferry_value in base.h.
NULL, BOOL, INT, UINT, BIG_INT, FLOAT, STRING, BYTES, LIST, TUPLE, SET, DICT, TENSOR, SYMBOL, OBJECT = range(15)
_REQUIRES_GRAD, _PARAMETER, _NUMPY = 1, 2, 4
_INCIDENTAL, _NEW = 1, 2

_DOUBLE = struct.Struct("<d")
_ORDERED_DICT = "collections.OrderedDict"


@dataclass(frozen=True)
class Symbol:
    """A class, function or constant that a file names."""

    name: str


@dataclass
class Object:
    """An instance of a class that a file names, as plain data. Saving it writes the same instance again."""

    name: str
    arguments: tuple[Any, ...] = ()
    state: Any = None
    contents: list[Any] | dict[Any, Any] | None = None
    is_new: bool = False
    """The arguments are for the class's __new__, not for a call."""

    def __hash__(self) -> int:
        return hash(self.name)


class _Typed:
    """A number or an empty list in metadata, which remembers its stored type: readers of GGUF insist on it.

    Users' pickles name its subclasses and hold its node, so neither may change.
    """

    node: Node


class _TypedInt(int, _Typed): ...


class _TypedFloat(float, _Typed): ...


class _TypedList(list[Any], _Typed): ...


def _node(kind: int, *, width: int = 0, bits: int = 0, text: str = "", items: Iterable[Node] = ()) -> Node:
    return kind, width, bits, text.encode("utf-8", "surrogateescape"), list(items)


def _text(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogateescape")


class Decoder:
    def __init__(self, framework: Framework, tensors: Mapping[str, Tensor] | None = None, typed: bool = False) -> None:
        """Without `tensors`, a tensor gives its name."""
        self._framework = framework
        self._tensors = tensors
        self._typed = typed
        self._made: dict[tuple[int, int], Any] = {}

    def decode(self, node: Node) -> Any:
        value = self._plain(node)
        if self._typed and (node[1] or (node[0] == LIST and node[3] and not value)):
            kind = {int: _TypedInt, float: _TypedFloat, list: _TypedList}.get(type(value))
            if kind is not None:
                value = kind(value)
                value.node = node
        return value

    def _plain(self, node: Node) -> Any:
        kind, _, bits, text, items = node
        if kind == STRING:
            return _text(text)
        if kind in (INT, UINT):
            return bits - (1 << 64) if kind == INT and bits >> 63 else bits
        if kind == FLOAT:
            return _DOUBLE.unpack(bits.to_bytes(8, "little"))[0]
        if kind == TENSOR:
            return _text(text) if self._tensors is None else self.tensor(self._tensors[_text(text)], bits)
        if kind == DICT:
            return {
                _hashable(self.decode(key)): self.decode(value)
                for key, value in zip(items[::2], items[1::2], strict=True)
            }
        if kind in (LIST, TUPLE, SET):
            values = [self.decode(item) for item in items]
            return values if kind == LIST else tuple(values) if kind == TUPLE else set(map(_hashable, values))
        if kind == OBJECT:
            arguments, state, contents = map(self.decode, items)
            return self._object(Object(_text(text), arguments, state, contents, bool(bits & _NEW)))
        if kind == SYMBOL:
            return self._symbol(_text(text))
        return None if kind == NULL else bool(bits) if kind == BOOL else int(text, 16) if kind == BIG_INT else text

    def tensor(self, tensor: Tensor, roles: int = 0) -> Any:
        """Tied tensors give one object, or share a storage if their roles differ."""
        key = id(tensor), roles
        if key not in self._made:
            self._made[key] = self._in_role(tensor, roles)
        return self._made[key]

    def _in_role(self, tensor: Tensor, roles: int) -> Any:
        if self._framework != "torch" or not roles:
            return tensor.to(self._framework)
        if roles & _NUMPY and tensor.is_on_host and importlib.util.find_spec("numpy"):
            with contextlib.suppress(UnsupportedError):  # It was cast to a type that NumPy lacks.
                return tensor.numpy()
        plain = self.tensor(tensor).detach()
        requires_grad = bool(roles & _REQUIRES_GRAD) and (plain.is_floating_point() or plain.is_complex())
        if roles & _PARAMETER:
            return sys.modules["torch"].nn.Parameter(plain, requires_grad)
        return plain.requires_grad_(requires_grad)

    @functools.cached_property
    def _torch(self) -> Any:
        return (
            importlib.import_module("torch")
            if self._framework == "torch" and importlib.util.find_spec("torch")
            else None
        )

    def _symbol(self, name: str) -> Any:
        is_dtype = any(name == f"torch.{row.name}" for row in _dtypes.STANDARD.values())
        return getattr(self._torch, name.removeprefix("torch."), Symbol(name)) if is_dtype else Symbol(name)

    def _object(self, made: Object) -> Any:
        """The few classes that are only data are rebuilt, if the arguments are what they are always written with."""
        match made:
            case Object("collections.OrderedDict", (), None | {} as state, dict(contents)):
                mapping = collections.OrderedDict(contents)
                # Any other attribute could hide a method.
                if not state or list(state) == ["_metadata"]:
                    vars(mapping).update(state or {})
                    return mapping
            case Object("collections.Counter", (), None, dict(contents)):
                return collections.Counter(contents)
            case Object("builtins.frozenset", (list(items),), None, None):
                return frozenset(map(_hashable, items))
            case Object("builtins.bytearray", (bytes(data),), None, None):
                return bytearray(data)
            case Object("builtins.complex", (float(real), float(imaginary)), None, None):
                return complex(real, imaginary)
            case Object("torch.Size" | "torch.device", tuple(arguments), None, None) if self._torch:
                with contextlib.suppress(TypeError, ValueError, RuntimeError):
                    return getattr(self._torch, made.name.removeprefix("torch."))(*arguments)
        return made


def _hashable(key: Any) -> Any:
    """Only a tree that was made by hand has other keys."""
    try:
        hash(key)
    except TypeError:
        return repr(key)
    return key


def _dotted_name(value: Any) -> str:
    return f"{value.__module__}.{value.__qualname__}"


def _object_of(value: Any) -> Object | Symbol:
    """What pickle would store for it."""
    if isinstance(value, bytearray):
        return Object("builtins.bytearray", (bytes(value),))
    if type(value) is collections.Counter:
        return Object("collections.Counter", contents=dict(value))
    if callable(value) and hasattr(value, "__qualname__"):
        return Symbol(_dotted_name(value))
    reduce: Any = copyreg.dispatch_table.get(type(value))
    reduced = reduce(value) if reduce else value.__reduce_ex__(2)
    if isinstance(reduced, str):
        return Symbol(f"{type(value).__module__}.{reduced}")
    maker, arguments, *rest = reduced
    state, items, entries = (*rest, None, None, None)[:3]
    is_new = maker is vars(copyreg)["__newobj__"]
    if is_new:
        maker, arguments = arguments[0], arguments[1:]
    contents = dict(entries) if entries is not None else list(items) if items is not None else None
    return Object(_dotted_name(maker), tuple(arguments), state, contents, is_new)


def _holds_only_versions(state: Any) -> bool:
    modules = state.get("_metadata") if isinstance(state, dict) and len(state) == 1 else None
    return state is None or (
        isinstance(modules, dict) and all(list(entry) == ["version"] for entry in modules.values())
    )


def _below(path: str | None, key: object) -> str:
    return str(key) if path is None else f"{path}.{key}"


class Encoder:
    def __init__(self, add: Callable[[str, Any], None], is_leaf: Callable[[object], bool] = _tensor.is_tensor) -> None:
        """`add` gets each tensor under its dotted name."""
        self._add = add
        self._is_leaf = is_leaf

    def encode(self, value: Any, path: str | None = None) -> Node:
        if (scalar := _scalar_node(value)) is not None:
            return scalar
        if self._is_leaf(value):
            return self._tensor(value, "tensor" if path is None else path)
        if _tensor.is_a(value, "torch.nn", "Module"):
            return self.encode(value.state_dict(), path)
        if type(value) is dict or (isinstance(value, Mapping) and not isinstance(value, dict)):
            pairs = ((encode_plain(key), self.encode(item, _below(path, key))) for key, item in value.items())
            return _node(DICT, items=[node for pair in pairs for node in pair])
        if type(value) in (list, tuple, set, _TypedList):
            return self._sequence(value, path, count())
        described = value if isinstance(value, Object | Symbol) else _object_of(value)
        if isinstance(described, Symbol):
            return _node(SYMBOL, text=described.name)
        return self._object(described, path)

    def _tensor(self, value: Any, name: str) -> Node:
        self._add(name, value)
        is_parameter = _tensor.is_a(value, "torch.nn", "Parameter")
        roles = _REQUIRES_GRAD * getattr(value, "requires_grad", False) | _PARAMETER * is_parameter
        return _node(TENSOR, bits=roles, text=name)

    def _sequence(self, values: Any, path: str | None, indices: Iterator[int]) -> Node:
        kind = LIST if isinstance(values, list) else TUPLE if isinstance(values, tuple) else SET
        return _node(kind, items=[self.encode(item, _below(path, next(indices))) for item in values])

    def _object(self, value: Object, path: str | None) -> Node:
        """Tensors inside it are named as for_each_child in tree.hpp says."""
        indices = count()
        parts = [
            self._sequence(part, path, indices)
            if type(part) in (list, tuple)
            else self.encode(part, path if type(part) is dict else _below(path, "state"))
            for part in (value.arguments, value.state, value.contents)
        ]
        is_incidental = value.name == _ORDERED_DICT and _holds_only_versions(value.state)
        return _node(OBJECT, bits=_INCIDENTAL * is_incidental | _NEW * value.is_new, text=value.name, items=parts)


def _scalar_node(value: Any) -> Node | None:
    if isinstance(value, _Typed) and not (isinstance(value, list) and value):
        return value.node
    width = 0
    if _tensor.is_a(value, "numpy", "generic"):
        width = 8 * value.itemsize if value.dtype.kind in "iuf" else 0
        if value.dtype.kind == "u":
            return _node(UINT, width=width, bits=int(value))
        value = value.item()
    if isinstance(value, enum.Enum):
        return None
    if isinstance(value, str):
        return _node(STRING, text=value)
    if isinstance(value, bool):
        return _node(BOOL, bits=int(value))
    if isinstance(value, int):
        fits = -(1 << 63) <= value < 1 << 63
        return _node(INT, width=width, bits=value % (1 << 64)) if fits else _node(BIG_INT, text=f"{value:x}")
    if isinstance(value, float):
        return _node(FLOAT, width=width, bits=int.from_bytes(_DOUBLE.pack(value), "little"))
    if isinstance(value, bytes):
        return BYTES, 0, 0, value, []
    return _node(NULL) if value is None else None


def _refuse_tensor(_name: str, _tensor: object) -> None:
    raise UnsupportedError("a tensor cannot be a key or a part of the metadata")


def encode_plain(value: Any) -> Node:
    return Encoder(_refuse_tensor).encode(value)
