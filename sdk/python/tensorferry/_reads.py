"""Load plans: which box of which tensor goes to which of the caller's tensors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from . import _dtypes, _tensor, _values
from ._errors import InvalidArgumentError
from ._rows import Node
from ._tensor import Box, Framework, Tensor, TensorInfo


@dataclass(frozen=True, slots=True)
class Read:
    name: str
    into: Any = None
    """A tensor of the box's dtype and shape, or as many bytes. None leaves the choice to the planner."""
    box: Box | None = None


class LoadPlanner:
    """Takes part in a load, on the calling thread."""

    def choose(self, read: Read, info: TensorInfo) -> Any:
        """Return the target of a read that has none, when it is due. `info` has the shape of the box."""
        raise InvalidArgumentError(f"the read of {read.name!r} has no target")

    def commit(self, read: Read, target: Any) -> None:
        """The target is complete. Called in the order of the reads."""

    def receive(self, name: str, value: Any) -> None:
        """Gets each value of the tree that holds no tensor, under its dotted name, before any read."""


def with_box(info: TensorInfo, box: Box | None) -> TensorInfo:
    if box is None:
        return info
    fits = len(box.origin) == len(box.extent) == len(info.shape) and all(
        0 <= start <= start + length <= end
        for start, length, end in zip(box.origin, box.extent, info.shape, strict=True)
    )
    if not fits:
        part = f"a box of shape {list(box.extent)} at {list(box.origin)}"
        raise InvalidArgumentError(f"tensor {info.name!r}: {part} is not within {list(info.shape)}")
    return replace(info, shape=tuple(box.extent))


def _direct_view(target: Any, info: TensorInfo) -> Tensor | None:
    """The target's own memory, if the library can write to it."""
    view = _tensor.view_of(target)
    dtype, shape = (view.dtype, view.shape) if view else (_dtypes.dtype_of(target.dtype), tuple(target.shape))
    is_bytes = view is not None and view.is_on_host and (dtype, shape) == (_dtypes.BYTE, (info.nbytes,))
    if (dtype, shape) != (info.dtype, info.shape) and not is_bytes:
        raise InvalidArgumentError(
            f"tensor {info.name!r} gives {info.dtype} {list(info.shape)}, but its target is {dtype} {list(shape)}"
        )
    if view is not None and (view.readonly or not view.has_data):
        raise InvalidArgumentError(f"the target of tensor {info.name!r} is read-only or has no memory")
    return view if view is not None and view.is_on_host else None


class ReadJob:
    """The planner that the library sees. A target that is strided or on a device is filled through a copy."""

    def __init__(
        self, reads: Sequence[Read], infos: Sequence[TensorInfo], planner: LoadPlanner | None, framework: Framework
    ) -> None:
        self._reads = reads
        self._infos = [with_box(info, read.box) for read, info in zip(reads, infos, strict=True)]
        self._planner = planner
        self._framework = framework
        self._targets = [read.into for read in reads]
        self._staged: dict[int, Tensor] = {}
        self.memory = [
            None if read.into is None else _direct_view(read.into, info)
            for read, info in zip(reads, self._infos, strict=True)
        ]

    def choose(self, index: int) -> Tensor:
        info = self._infos[index]
        if self._targets[index] is None:
            self._targets[index] = (self._planner or LoadPlanner()).choose(self._reads[index], info)
            self.memory[index] = _direct_view(self._targets[index], info)
        return self.memory[index] or self._staged.setdefault(
            index, Tensor(bytearray(info.nbytes), info.dtype, info.shape)
        )

    def commit(self, index: int) -> None:
        target, self._targets[index], self.memory[index] = self._targets[index], None, None
        if index in self._staged:
            _tensor.assign(target, self._staged.pop(index))
        if self._planner is not None:
            self._planner.commit(self._reads[index], target)

    def receive(self, name: str, node: Node) -> None:
        if self._planner is not None:
            self._planner.receive(name, _values.Decoder(self._framework).decode(node))
