"""Element types, as the library, DLPack, torch and NumPy spell them."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

from ._errors import InvalidArgumentError


class Dtype(str):
    """A type's name ("F32", "Q4_K"). Its elements lie in blocks, so packed and quantised types have a size too."""

    block_elements: int
    block_bytes: int

    def __new__(cls, name: str, block_elements: int, block_bytes: int) -> Self:
        dtype = super().__new__(cls, name)
        dtype.block_elements = block_elements
        dtype.block_bytes = block_bytes
        return dtype

    def __reduce__(self) -> tuple[type[Self], tuple[str, int, int]]:
        return type(self), (str(self), self.block_elements, self.block_bytes)

    def size_of(self, shape: Sequence[int]) -> int:
        """The bytes of a dense tensor."""
        blocks, rest = divmod(math.prod(shape), self.block_elements)
        if rest or min(shape, default=0) < 0:
            raise InvalidArgumentError(f"shape {list(shape)} is not made of whole {self} blocks")
        return blocks * self.block_bytes


shared = functools.lru_cache(Dtype)
"""As Dtype, but a model's many tensors get one object for each type."""


class Standard(NamedTuple):
    dtype: Dtype
    dlpack_code: int | None
    # torch, NumPy and ml_dtypes agree on the names of the types that they have.
    name: str


INT, UINT, FLOAT, BFLOAT, COMPLEX, BOOL = 0, 1, 2, 4, 5, 6

STANDARD: dict[str, Standard] = {
    row.dtype: row
    for row in [
        Standard(Dtype("BOOL", 1, 1), BOOL, "bool"),
        *(Standard(Dtype(f"I{bits}", 1, bits // 8), INT, f"int{bits}") for bits in (8, 16, 32, 64)),
        *(Standard(Dtype(f"U{bits}", 1, bits // 8), UINT, f"uint{bits}") for bits in (8, 16, 32, 64)),
        *(Standard(Dtype(f"F{bits}", 1, bits // 8), FLOAT, f"float{bits}") for bits in (16, 32, 64)),
        *(Standard(Dtype(f"C{bits}", 1, bits // 8), COMPLEX, f"complex{bits}") for bits in (32, 64, 128)),
        Standard(Dtype("BF16", 1, 2), BFLOAT, "bfloat16"),
        Standard(Dtype("F8_E4M3", 1, 1), 10, "float8_e4m3fn"),
        Standard(Dtype("F8_E4M3FNUZ", 1, 1), 11, "float8_e4m3fnuz"),
        Standard(Dtype("F8_E5M2", 1, 1), 12, "float8_e5m2"),
        Standard(Dtype("F8_E5M2FNUZ", 1, 1), 13, "float8_e5m2fnuz"),
        Standard(Dtype("F8_E8M0", 1, 1), 14, "float8_e8m0fnu"),
        Standard(Dtype("F4", 2, 1), None, "float4_e2m1fn_x2"),
    ]
}
BYTE = STANDARD["U8"].dtype
_BY_NAME = {row.name: row.dtype for row in STANDARD.values()} | {
    key.lower(): row.dtype for key, row in STANDARD.items()
}


def name_of(dtype: object) -> str:
    """The library's name for a standard dtype, however it is given. Other names are left to the library to judge."""
    name = getattr(dtype, "__name__", None) or getattr(dtype, "name", None) or str(dtype).removeprefix("torch.")
    return _BY_NAME.get(name.lower(), name)


def dtype_of(dtype: object) -> Dtype:
    """From a Dtype, a name, or a dtype of torch or NumPy."""
    name = dtype if isinstance(dtype, Dtype) else name_of(dtype)
    if not isinstance(name, Dtype):
        raise InvalidArgumentError(f"{dtype} is no standard dtype", "describe it with tensorferry.Dtype")
    return name


def from_dlpack(code: int, bits: int) -> Dtype:
    for row in STANDARD.values():
        if (row.dlpack_code, 8 * row.dtype.block_bytes) == (code, bits):
            return row.dtype
    raise InvalidArgumentError(f"DLPack's type {code} of {bits} bits is no standard dtype")
