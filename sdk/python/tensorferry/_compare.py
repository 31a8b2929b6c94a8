"""Comparing and hashing checkpoints, whatever their formats."""

from dataclasses import dataclass

from . import _loading, _native
from ._checkpoint import Checkpoint
from ._context import Context
from ._options import Progress
from ._tensor import TensorInfo


@dataclass(frozen=True, slots=True)
class Difference:
    name: str
    first: TensorInfo | None
    second: TensorInfo | None
    differing_count: int
    """Of elements, or of bytes for a dtype that nothing computes on. 0 if the two could not be compared."""
    absolute_error: float
    relative_error: float


@dataclass(frozen=True, slots=True)
class Digest:
    """SHA-256 in hexadecimal. The checkpoint's does not depend on format, order or sharding."""

    checkpoint: str
    tensors: dict[str, str]


def _opened(source: Checkpoint | _loading.Input, context: Context | None) -> Checkpoint:
    return source if isinstance(source, Checkpoint) else _loading.open(source, context=context)


def _info_in(checkpoint: Checkpoint, name: str) -> TensorInfo | None:
    return checkpoint.info(name) if name in checkpoint else None


def diff(
    first: Checkpoint | _loading.Input,
    second: Checkpoint | _loading.Input,
    *,
    atol: float = 0,
    rtol: float = 0,
    ignore_dtypes: bool = False,
    progress: Progress | None = None,
    context: Context | None = None,
) -> list[Difference]:
    """The tensors that do not match. Elements agree if |first - second| <= atol + rtol * |second|, or both are NaN."""
    one, other = _opened(first, context), _opened(second, context)
    held = other._held
    rows = one._call(_native.compare, held[0], atol, rtol, bool(ignore_dtypes), progress)
    return [Difference(name, _info_in(one, name), _info_in(other, name), *found) for name, *found in rows]


def digest(
    source: Checkpoint | _loading.Input, *, progress: Progress | None = None, context: Context | None = None
) -> Digest:
    """Read every tensor, and hash it."""
    checkpoint = _opened(source, context)
    whole, tensors = checkpoint._call(_native.hash, progress)
    return Digest(whole, dict(zip(checkpoint, tensors, strict=True)))
