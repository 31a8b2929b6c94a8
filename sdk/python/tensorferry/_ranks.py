"""Saving from several ranks. Plans and results are JSON text, which the program carries between them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, Unpack

from . import _native, _options, _saving, _tensor, _values
from ._checkpoint import SaveResult, result_of
from ._context import Context, default_context
from ._errors import InvalidArgumentError
from ._options import Path, Progress, Saving, WriteOptions
from ._reads import with_box
from ._tasks import Task
from ._tensor import Box, Tensor, TensorInfo


@dataclass(frozen=True)
class Deferred:
    """A tensor that is made when it is due, and only if this rank is to write it."""

    make: Callable[[], Any]
    dtype: object
    shape: Sequence[int]


@dataclass(frozen=True)
class Piece:
    """This rank's box of a larger tensor."""

    tensor: Any
    shape: Sequence[int]
    """Of the whole."""
    origin: Sequence[int]


class Rank:
    """What one rank holds: an object as for `save`, in which a Piece or a Deferred may stand for a tensor."""

    def __init__(
        self,
        number: int,
        value: Any,
        *,
        metadata: Mapping[str, Any] | None = None,
        copy: bool = False,
        context: Context | None = None,
    ) -> None:
        """With `copy` the tensors may change as soon as this returns; else not until they are written."""
        self._context = context or default_context()
        self._native = _native.Rank(self._context._native, number)
        self._tensors = _saving.DenseTensors(copy)
        self._items: list[tuple[TensorInfo, Deferred | None]] = []
        encoder = _values.Encoder(self._add, lambda leaf: isinstance(leaf, Piece | Deferred) or _tensor.is_tensor(leaf))
        self._native.set_tree(encoder.encode(value))
        _saving.set_metadata(self._native, metadata)

    def _add(self, name: str, leaf: Any) -> None:
        held = leaf.tensor if isinstance(leaf, Piece) else leaf
        if isinstance(held, Deferred):
            info, address = _tensor.announced(name, held.dtype, held.shape), 0
        else:
            tensor = self._tensors.of(name, held)
            if not tensor.has_data:
                raise InvalidArgumentError(f"tensor {name!r} has no data")
            info, address = _saving.described(name, tensor), tensor.address
        whole, box = (
            (replace(info, shape=tuple(leaf.shape)), Box(leaf.origin, info.shape)) if held is not leaf else (info, None)
        )
        with_box(whole, box)
        self._context._call(self._native.add, whole, box, address)
        self._items.append((info, held if isinstance(held, Deferred) else None))

    def _supply(self, item: int) -> Tensor:
        info, deferred = self._items[item]
        tensor = _tensor.dense(deferred.make()) if deferred else None
        if tensor is None or not tensor.has_data or (tensor.dtype, tensor.shape) != (info.dtype, info.shape):
            raise InvalidArgumentError(f"tensor {info.name!r} was to be {info.dtype} {list(info.shape)}, not {tensor}")
        return tensor

    def plan(self) -> str:
        """The local plan, for the coordinator."""
        return self._native.plan()

    def write(self, plan: str, *, progress: Progress | None = None) -> str:
        """Write this rank's share of the global plan, and return the result for the coordinator."""
        return self._context._call(self._native.write, plan, self._supply, progress)

    def write_async(self, plan: str, *, progress: Progress | None = None) -> Task[str]:
        return Task(lambda report: self.write(plan, progress=report), progress)


class JointSave:
    """The coordinator's side. Leaving a with statement before `finish` removes what the ranks wrote."""

    def __init__(
        self,
        plans: Sequence[str],
        folder: Path,
        *,
        consolidate: Path | None = None,
        consolidate_options: WriteOptions | None = None,
        context: Context | None = None,
        **options: Unpack[WriteOptions],
    ) -> None:
        """`to` is "hf-shards" or "dcp". With `consolidate`, the finish also saves the whole checkpoint there."""
        _options.check_keys(options, WriteOptions)
        _options.check_keys(consolidate_options or {}, WriteOptions)
        if consolidate_options and consolidate is None:
            raise InvalidArgumentError("consolidate_options has no effect without consolidate")
        self._context = context or default_context()
        self._native = self._context._call(
            _native.Joint.begin,
            self._context._native,
            list(plans),
            _options.path_text(folder),
            Saving.of(options),
            None if consolidate is None else _options.path_text(consolidate),
            Saving.of(consolidate_options or {}),
        )

    def plan(self) -> str:
        """The global plan, for every rank."""
        return self._native.plan()

    def finish(self, results: Sequence[str]) -> SaveResult:
        """Publish, given a result from every rank."""
        return result_of(self._context._call(self._native.finish, list(results)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._native.close()
