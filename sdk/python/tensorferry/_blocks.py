"""Reading models and LoRA adapters one transformer block at a time."""

import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import _native, _tensor
from ._checkpoint import Checkpoint, placed, tag_of
from ._context import Context, default_context
from ._edits import operands_of, texts_of
from ._errors import InvalidArgumentError, MissingTensorError
from ._tensor import Framework, TensorInfo


@dataclass(frozen=True, slots=True)
class BlockInfo:
    stack: str
    """"blocks", "encoder.layer"; empty for the peripheral tensors."""
    number: int
    nbytes: int
    tensors: dict[str, TensorInfo]
    """By key, which is the name without wrapper prefixes."""


class _Options(NamedTuple):
    pattern: str
    prefixes: list[str] | None
    prefetch: bool
    location: str


def _empty(reference: weakref.ref[Any]) -> None:
    if (reader := reference()) is not None:
        vars(reader).clear()


class _Blocks:
    """Blocks are indexed from 0, stack after stack and by number. None stands for the tensors that are in no block."""

    def __init__(self, native: _native.Blocks, context: Context, framework: Framework, location: str) -> None:
        self._native = native
        self._context = context
        self._framework = _tensor.checked_framework(framework)
        self._location = location
        self._ending: object = None

    def _end_at_exit(self) -> None:
        """A prefetch must end while it can still call Python, which is before the interpreter drops its objects."""
        self._ending = self._ending or weakref.finalize(self, _empty, weakref.ref(self))

    def __len__(self) -> int:
        return self._native.size()

    def _position(self, index: int | None) -> int:
        return _native.peripheral if index is None else range(len(self))[index]

    def info(self, index: int | None) -> BlockInfo:
        stack, number, nbytes, rows = self._native.block(self._position(index))
        return BlockInfo(stack, number, nbytes, {key: _tensor.info_of(row, tied_to) for key, row, tied_to in rows})

    def index(self, number: int, stack: str = "") -> int:
        """The index of the block with that number in its name. The stack may be left out if there is only one."""
        return self._native.find_block(number, stack)

    def prefetch(self, index: int | None) -> None:
        """Start to load a block on another thread."""
        self._end_at_exit()
        self._native.prefetch(self._position(index))

    def _load(self, index: int | None) -> dict[str, Any]:
        buffers = self._context._call(self._native.load, self._position(index))
        return {
            key: self._context._wrap(buffer, info, placed(info, self._location or None)).to(self._framework)
            for (key, info), buffer in zip(self.info(index).tensors.items(), buffers, strict=True)
        }


class BlockReader(_Blocks):
    """A model's tensors by block. It is safe from many threads."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        *,
        pattern: str = "",
        prefixes: str | Iterable[str] | None = None,
        prefetch: bool = False,
    ) -> None:
        """With `prefetch`, loading a block starts to load the next."""
        device = checkpoint.device
        if callable(device) or hasattr(device, "keys"):
            raise InvalidArgumentError("a block reader takes one device, not a table or a function")
        options = _Options(
            pattern,
            None if prefixes is None else texts_of(prefixes),
            prefetch,
            "" if device is None else tag_of(device),
        )
        super().__init__(
            checkpoint._call(_native.open_blocks, options), checkpoint.context, checkpoint.framework, options.location
        )
        self._checkpoint = Checkpoint(
            checkpoint._open, checkpoint.context, checkpoint.framework, device, checkpoint._held
        )
        if prefetch:
            self._end_at_exit()

    def __getitem__(self, index: int) -> dict[str, Any]:
        """Read a block's tensors in parallel, by key."""
        return self._load(index)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self._load, range(len(self)))

    def peripheral(self) -> dict[str, Any]:
        """Read the tensors that are in no block."""
        return self._load(None)

    def name_of(self, key: str) -> str | None:
        """A tensor's name in the checkpoint, from that name, its key, or its key under any wrapper prefixes."""
        index = self._native.find(key)
        return None if index is None else self._checkpoint._open.tensor(index)[0]

    def tensor(self, key: str) -> Any:
        """Read one tensor, found as by `name_of`."""
        name = self.name_of(key)
        if name is None:
            raise MissingTensorError(f"there is no tensor {key!r}")
        return self._checkpoint[name]


@dataclass(frozen=True, slots=True)
class LoraEntry:
    """What one adapter does to one weight and the bias beside it. A tensor that it does not have is None.

    weight += strength * (scale * b @ a + diff)      bias += strength * (scale * b_bias + diff_b)
    """

    key: str
    adapter: int
    strength: float
    rank: int
    alpha: float
    scale: float
    is_transposed: bool
    """The weight takes the transpose of b @ a: an embedding, or fan_in_fan_out."""
    a: Any
    b: Any
    b_bias: Any
    diff: Any
    diff_b: Any
    magnitude: Any
    """DoRA: the length of each output unit after the sum."""
    weight: Any
    """This and the bias were saved whole, and replace the base's first."""
    bias: Any


class LoraReader(_Blocks):
    """Adapters by block, for a program that applies them itself. It is safe from many threads."""

    def __init__(
        self,
        adapters: Any,
        base: BlockReader | None = None,
        *,
        skip_unmatched: bool = False,
        pattern: str = "",
        prefetch: bool = False,
        framework: Framework | None = None,
        device: object = None,
        context: Context | None = None,
    ) -> None:
        """`adapters` are given as for the edit `lora`.

        With a `base`, keys and block indices are that model's, and so are the framework and device unless they are
        given. Without one, those are "torch" and "cpu".
        """
        context = context or (default_context() if base is None else base._context)
        framework = framework or ("torch" if base is None else base._framework)
        location = tag_of(device) if device is not None else "cpu" if base is None else base._location
        options = _Options(pattern, None, prefetch, location)
        operands = operands_of(adapters)
        self._lora = context._call(
            _native.open_lora,
            context._native,
            operands,
            None if base is None else base._native,
            skip_unmatched,
            options,
        )
        super().__init__(self._lora.blocks(), context, framework, options.location)
        self._kept = operands, base
        if prefetch or base is not None:
            self._end_at_exit()

    def _entries(self, index: int | None) -> dict[str, list[LoraEntry]]:
        tensors = list(self._load(index).values())
        entries: dict[str, list[LoraEntry]] = {}
        for facts, positions in self._lora.entries(self._position(index)):
            entry = LoraEntry(*facts, *(None if at is None else tensors[at] for at in positions))
            entries.setdefault(entry.key, []).append(entry)
        return entries

    def __getitem__(self, index: int) -> dict[str, list[LoraEntry]]:
        """Read a block's entries, by the key of their weight."""
        return self._entries(index)

    def __iter__(self) -> Iterator[dict[str, list[LoraEntry]]]:
        return map(self._entries, range(len(self)))

    def peripheral(self) -> dict[str, list[LoraEntry]]:
        """Read the entries for weights that are in no block."""
        return self._entries(None)
