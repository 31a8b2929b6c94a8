"""Writing a checkpoint whose tensors are never all in memory at once."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, Unpack

from . import _native, _options, _saving, _tensor
from ._checkpoint import Checkpoint, SaveResult, result_of
from ._context import Context, default_context
from ._errors import InvalidArgumentError
from ._options import Path, Saving, WriteOptions
from ._reads import with_box
from ._tensor import Box, Tensor, TensorInfo


class Writer:
    """Safe from many threads. A with statement finishes it, unless it is left by an exception."""

    result: SaveResult | None
    """Once it is finished."""

    def __init__(
        self,
        destination: Path,
        *,
        metadata: Mapping[str, Any] | None = None,
        like: Checkpoint | None = None,
        context: Context | None = None,
        **options: Unpack[WriteOptions],
    ) -> None:
        """`like` passes on its metadata, tree and companion files."""
        _options.check_keys(options, WriteOptions)
        self._context = context or (default_context() if like is None else like.context)
        path = _options.path_text(destination)
        self._native = self._context._call(_native.Writer.create, self._context._native, path, Saving.of(options))
        self._declared: dict[str, TensorInfo] = {}
        self._like = None if like is None else like._held
        self._is_open = True
        self.result = None
        try:
            if self._like is not None:
                self._context._call(self._native.inherit, self._like[0])
            _saving.set_metadata(self._native, metadata)
        except BaseException:
            self.abandon()
            raise

    def append(self, name: str, tensor: Any) -> None:
        """Add a tensor that was not known in advance. It may be changed or dropped when this returns."""
        data = _with_data(name, tensor)
        self._context._call(self._native.append, _saving.described(name, data), data)

    def declare(self, name: str, dtype: object, shape: Sequence[int]) -> None:
        """Announce a tensor, which `fill` then writes straight into its place. Not after the first fill."""
        info = _tensor.announced(name, dtype, shape)
        self._context._call(self._native.declare, info)
        self._declared[name] = info

    def tie(self, name: str, existing: str) -> None:
        """Add another name for a tensor."""
        self._context._call(self._native.tie, name, existing)
        if existing in self._declared:
            self._declared[name] = self._declared[existing]

    def fill(self, name: str, tensor: Any, origin: Sequence[int] | None = None) -> None:
        """Write a declared tensor, or the box of it that starts at `origin`."""
        data = _with_data(name, tensor)
        box = None if origin is None else Box(origin, data.shape)
        if name in self._declared:
            wanted = with_box(self._declared[name], box)
            if (data.dtype, data.shape) != (wanted.dtype, wanted.shape):
                raise InvalidArgumentError(
                    f"tensor {name!r} was declared as {wanted.dtype} {list(wanted.shape)}, not {data}"
                )
        self._context._call(self._native.fill, name, data, box)

    def finish(self) -> SaveResult:
        """Publish the checkpoint."""
        self.result = result_of(self._context._call(self._native.finish))
        self.abandon()
        return self.result

    def abandon(self) -> None:
        """Remove what was written, unless it is published."""
        self._is_open = False
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None and self._is_open:
                self.finish()
        finally:
            self.abandon()


def _with_data(name: str, value: object) -> Tensor:
    tensor = _tensor.dense(value)
    if not tensor.has_data:
        raise InvalidArgumentError(f"tensor {name!r} has no data")
    return tensor
