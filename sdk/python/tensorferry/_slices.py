"""Indexing a stored tensor, which reads only the box that the index spans."""

import operator
from collections.abc import Callable
from typing import Any

from ._dtypes import BYTE
from ._errors import UnsupportedError
from ._tensor import Box, Framework, Tensor, TensorInfo


def _selects_by_array(item: object) -> bool:
    """An array of one element would pass for an integer, but keeps its axis; one of a truth value is a mask."""
    return (
        isinstance(item, list | tuple | range)
        or getattr(item, "ndim", 0) > 0
        or "bool" in str(getattr(item, "dtype", ""))
    )


class Slice:
    """Index it with integers, slices, None and an ellipsis."""

    def __init__(self, info: TensorInfo, load: Callable[[Box], Tensor], framework: Framework) -> None:
        self._info = info
        self._load = load
        self._framework = framework

    def get_shape(self) -> list[int]:
        return list(self._info.shape)

    def get_dtype(self) -> str:
        return str(self._info.dtype)

    def __getitem__(self, index: Any) -> Any:
        origin: list[int] = []
        extent: list[int] = []
        shape: list[int] = []
        steps: list[int] = []
        for item in self._spelled_out(index):
            if item is None:
                shape.append(1)
                steps.append(1)
                continue
            length = self._info.shape[len(origin)]
            if isinstance(item, slice):
                taken = range(length)[item]
                origin.append(min(taken[0], taken[-1]) if taken else 0)
                extent.append(abs(taken[-1] - taken[0]) + 1 if taken else 0)
                shape.append(extent[-1])
                steps.append(taken.step if len(taken) > 1 else 1)
            elif -length <= operator.index(item) < length:
                origin.append(operator.index(item) % length)
                extent.append(1)
            else:
                raise IndexError(
                    f"index {item} is outside axis {len(origin)} of {self._info.name!r} {self.get_shape()}"
                )
        return self._stepped(self._load(Box(origin, extent)).recast(self._info.dtype, shape), steps)

    def _spelled_out(self, index: Any) -> list[Any]:
        items = list(index) if isinstance(index, tuple) else [index]
        if any(map(_selects_by_array, items)):
            raise IndexError(f"a slice of {self._info.name!r} takes no list, array or mask; index the result of [...]")
        ellipses = [at for at, item in enumerate(items) if item is ...]
        missing = len(self._info.shape) - sum(item is not None and item is not ... for item in items)
        if missing < 0 or len(ellipses) > 1 or any(isinstance(item, bool) for item in items):
            raise IndexError(f"{index} is no index into {self._info.name!r} {self.get_shape()}")
        at = ellipses[0] if ellipses else len(items)
        return [*items[:at], *[slice(None)] * missing, *items[at + 1 :]]

    def _stepped(self, spanned: Tensor, steps: list[int]) -> Any:
        values = spanned.to(self._framework)
        if all(step == 1 for step in steps):
            return values
        if self._framework == "raw" or spanned.dtype.block_elements > 1:
            raise UnsupportedError("a slice with a step needs torch or NumPy, and a dtype that is not packed")
        if self._framework == "numpy":
            return values[tuple(slice(None, None, step) for step in steps)].copy()
        # The box begins and ends with a wanted element. torch has no negative steps, and flips only some dtypes.
        element_bytes = spanned.recast(BYTE, [*spanned.shape, spanned.dtype.block_bytes]).torch()
        taken = element_bytes[tuple(slice(None, None, abs(step)) for step in steps)]
        backwards = [axis for axis, step in enumerate(steps) if step < 0]
        return taken.flip(backwards).contiguous().view(values.dtype).squeeze(-1)
