"""Tensors that belong to no framework, and their way to and from torch and NumPy."""

import contextlib
import importlib
import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from . import _dtypes, _native
from ._dtypes import Dtype
from ._errors import InvalidArgumentError, UnsupportedError
from ._rows import TensorRow

Framework = Literal["torch", "pt", "numpy", "np", "raw"]

# As DLPack numbers devices.
HOST = (1, 0)
_CUDA = 2


class Box(NamedTuple):
    """A part of a tensor: its first corner, and its size along each axis."""

    origin: Sequence[int]
    extent: Sequence[int]


@dataclass(frozen=True, slots=True)
class TensorInfo:
    name: str
    dtype: Dtype
    shape: tuple[int, ...]
    location: str = ""
    """Where it lived when it was saved; empty if that is not recorded."""
    has_data: bool = True
    tied_to: str | None = None
    """The earlier tensor of which this is another name."""

    @property
    def nbytes(self) -> int:
        return self.dtype.size_of(self.shape)


def announced(name: str, dtype: object, shape: Sequence[int]) -> TensorInfo:
    """Of a tensor whose data comes later."""
    info = TensorInfo(name, _dtypes.dtype_of(dtype), tuple(shape))
    info.dtype.size_of(info.shape)
    return info


def info_of(row: TensorRow, tied_to: str | None = None) -> TensorInfo:
    name, dtype, shape, location, has_data, _ = row
    return TensorInfo(name, _dtypes.shared(*dtype), tuple(shape), location, has_data, tied_to)


class Tensor:
    """Dense, row-major memory with a dtype and a shape. It offers DLPack, and copies only to guard read-only memory."""

    dtype: Dtype
    shape: tuple[int, ...]
    nbytes: int
    location: str
    address: int
    """0 for a tensor without data."""
    readonly: bool
    _owner: Any
    _device: tuple[int, int]
    _name = ""

    def __init__(self, data: object, dtype: object = None, shape: Sequence[int] | None = None) -> None:
        """View anything contiguous that offers DLPack or the buffer protocol, if need be as another dtype and shape.

        Without a shape, a dtype of another size gives one axis.
        """
        viewed = view_of(data)
        if viewed is None:
            raise InvalidArgumentError(f"the {type(data).__name__} is not contiguous")
        new_dtype = viewed.dtype if dtype is None else _dtypes.dtype_of(dtype)
        if shape is None:
            is_as_large = (new_dtype.block_bytes, new_dtype.block_elements) == (
                viewed.dtype.block_bytes,
                viewed.dtype.block_elements,
            )
            shape = viewed.shape if is_as_large else [viewed.nbytes // new_dtype.block_bytes * new_dtype.block_elements]
        vars(self).update(vars(viewed.recast(new_dtype, shape)))

    @classmethod
    def at(cls, address: int, owner: object, dtype: Dtype, shape: Sequence[int], location: str = "") -> Self:
        """View the memory at an address, which stays valid as long as `owner` lives."""
        tensor = cls.__new__(cls)
        tensor.address, tensor._owner, tensor.location, tensor.readonly = address, owner, location, False
        tensor.dtype, tensor.shape, tensor.nbytes = dtype, tuple(shape), dtype.size_of(shape)
        kind, _, index = location.partition(":")
        tensor._device = (_CUDA, int(index or 0)) if kind == "cuda" else HOST
        return tensor

    def recast(self, dtype: Dtype, shape: Sequence[int]) -> "Tensor":
        """The same bytes as another dtype and shape."""
        tensor = Tensor.at(self.address, self._owner, dtype, shape, self.location)
        if tensor.nbytes != self.nbytes:
            raise InvalidArgumentError(
                f"{dtype} {list(shape)} takes {tensor.nbytes} bytes, but there are {self.nbytes}"
            )
        tensor.readonly, tensor._device, tensor._name = self.readonly, self._device, self._name
        return tensor

    def __repr__(self) -> str:
        return f"Tensor({self.dtype}, {list(self.shape)}, {self.location or 'cpu'})"

    @property
    def has_data(self) -> bool:
        return self.address != 0 or self.nbytes == 0

    @property
    def is_on_host(self) -> bool:
        return self._device == HOST and self.has_data

    def _lend(self, code: int, element_bytes: int, shape: Sequence[int]) -> Any:
        if not self.has_data:
            raise BufferError("the tensor has no data")
        lend = _native.lend_read_only if self.readonly else _native.lend
        return lend(self, self.address, code, 8 * element_bytes, shape, self._device)

    def _host_copy(self) -> "Tensor":
        return Tensor(bytearray(self.data), self.dtype, self.shape)

    def __dlpack__(self, **options: Any) -> Any:
        """Read-only memory is marked so. torch ignores the mark, so it is also copied, unless `copy=False`."""
        standard = _dtypes.STANDARD.get(self.dtype)
        if standard is None or standard.dlpack_code is None:
            raise BufferError(f"DLPack cannot describe {self.dtype}; take the bytes from .data")
        lent, copy = self, options.get("copy")
        if self.is_on_host and self.nbytes and (copy or (self.readonly and copy is None)):
            lent, options = self._host_copy(), options | {"copy": None}
            # A copy that was not asked for stays marked, since a write to it would be lost.
            lent.readonly = not copy
        elif self.readonly and self.nbytes and (options.get("max_version") or (0, 0))[0] < 1:
            raise BufferError("the tensor is read-only, which DLPack can say only from version 1.0 on")
        return lent._lend(standard.dlpack_code, self.dtype.block_bytes, self.shape).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device

    @property
    def data(self) -> memoryview:
        """Its bytes."""
        view = memoryview(self._lend(_dtypes.UINT, 1, [self.nbytes]) if self.nbytes else bytearray())
        return view.toreadonly() if self.readonly else view

    def __array__(self, dtype: object = None, copy: bool | None = None) -> Any:
        array = self.numpy()
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def _is_all_of_torch_owner(self) -> bool:
        owner = self._owner
        if not _is_torch(owner) or not owner.is_contiguous() or owner.numel() * owner.element_size() != self.nbytes:
            return False
        return bool(owner.is_meta or owner.data_ptr() == self.address)

    def _unsupported(self, framework: str, remedy: str = "") -> UnsupportedError:
        remedy = remedy or "cast it with dtype=, or take its bytes with framework='raw'"
        place = f"tensor {self._name!r}: " if self._name else ""
        return UnsupportedError(f"{place}{framework} cannot hold {self.dtype} {list(self.shape)}", remedy)

    def torch(self) -> Any:
        """A torch.Tensor on the same memory, or on a copy if that is read-only: torch has no read-only tensors."""
        torch = _framework("torch")
        standard = _dtypes.STANDARD.get(self.dtype)
        dtype = getattr(torch, standard.name, None) if standard else None
        shape, packed = self.shape, self.dtype.block_elements
        if standard is None or dtype is None or (packed > 1 and shape[-1] % packed):
            raise self._unsupported("torch")
        if packed > 1:
            shape = (*shape[:-1], shape[-1] // packed)
        if self.nbytes and self._is_all_of_torch_owner():
            return self._owner.detach().reshape(-1).view(torch.uint8).view(dtype).reshape(shape)
        if self.address == 0 or self.nbytes == 0:
            device = self._owner.device if _is_torch(self._owner) else "meta" if self.location == "meta" else "cpu"
            return torch.empty(shape, dtype=dtype, device=device)
        # Only recent versions of torch take types narrower than 16 bits through DLPack.
        if self.dtype.block_bytes == 1 or standard.dlpack_code is None:
            lent = self._lend(_dtypes.UINT, 1, shape)
        else:
            lent = self._lend(standard.dlpack_code, self.dtype.block_bytes, shape)
        tensor = torch.from_dlpack(lent.__dlpack__())
        tensor = tensor.clone() if self.readonly else tensor
        return tensor if tensor.dtype == dtype else tensor.view(dtype)

    def numpy(self) -> Any:
        """A NumPy array on the same memory. BF16 and FP8 need the package ml_dtypes."""
        numpy = _framework("numpy")
        standard = _dtypes.STANDARD.get(self.dtype)
        if standard is None or self.dtype in ("F4", "C32"):
            raise self._unsupported("NumPy")
        if not self.is_on_host:
            raise UnsupportedError(f"NumPy cannot hold a tensor at '{self.location}'", "use framework='torch' or 'raw'")
        dtype = standard.name
        if self.dtype == "BF16" or self.dtype.startswith("F8"):
            try:
                dtype = getattr(importlib.import_module("ml_dtypes"), dtype)
            except ImportError:
                raise self._unsupported("NumPy", "install ml_dtypes, or cast it with dtype='f32'") from None
        return numpy.frombuffer(self.data, dtype).reshape(self.shape)

    def to(self, framework: Framework) -> Any:
        """As that framework's tensor. Unlike torch's `to`, it takes no device or dtype."""
        framework = checked_framework(framework)
        return self if framework == "raw" else self.numpy() if framework == "numpy" else self.torch()


def checked_framework(framework: Framework) -> Framework:
    if framework not in ("torch", "pt", "numpy", "np", "raw"):
        raise InvalidArgumentError(f"there is no framework {framework!r}", "choose 'torch', 'numpy' or 'raw'")
    return "torch" if framework == "pt" else "numpy" if framework == "np" else framework


def _framework(name: str) -> Any:
    try:
        return sys.modules.get(name) or importlib.import_module(name)
    except ModuleNotFoundError as error:
        error.add_note(f"Install {name}, or ask TensorFerry for another framework: 'torch', 'numpy' or 'raw'.")
        raise


def is_a(value: object, module: str, name: str) -> bool:
    """Imports nothing: whoever holds an instance has imported its module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_torch(value: object) -> bool:
    return is_a(value, "torch", "Tensor")


def _is_numpy(value: object) -> bool:
    return is_a(value, "numpy", "ndarray")


def is_tensor(value: object) -> bool:
    return hasattr(type(value), "__dlpack__") or isinstance(value, memoryview)


def _view_of_torch(value: Any) -> Tensor | None:
    torch = _framework("torch")
    is_plain = value.layout == torch.strided and not value.is_nested and not value.is_quantized
    if not is_plain or type(value).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise UnsupportedError(
            f"this {type(value).__name__} is sparse, nested, quantised or distributed, not plain memory",
            "give its dense values, or its parts",
        )
    if not value.is_contiguous() or value.is_conj() or value.is_neg():
        return None
    dtype = _dtypes.dtype_of(value.dtype)
    shape = [*value.shape]
    if dtype.block_elements > 1:
        shape = [*shape[:-1], (shape or [1])[-1] * dtype.block_elements]
    tensor = Tensor.at(0 if value.is_meta else value.data_ptr(), value.detach(), dtype, shape)
    if not value.is_cpu:
        tensor.location = str(value.device)
        tensor._device = HOST if value.is_meta else value.__dlpack_device__()
    return tensor


def _view_of_numpy(value: Any) -> Tensor | None:
    dtype = _dtypes.dtype_of(value.dtype)
    if not value.flags.c_contiguous or not value.dtype.isnative:
        return None
    address, readonly = value.__array_interface__["data"]
    tensor = Tensor.at(address, value, dtype, value.shape)
    tensor.readonly = readonly
    return tensor


def _view_of_foreign(value: Any) -> Tensor | None:
    if hasattr(value, "__dlpack__"):
        readonly = not _native.is_writable(value)
    else:
        value = memoryview(value)
        readonly = value.readonly
    owner, address, code, bits, shape, strides, device = _native.borrow(value)
    step = 1
    for extent, stride in zip(reversed(shape), reversed(strides), strict=True):
        if extent > 1 and stride != step and 0 not in shape:
            return None
        step *= extent
    tensor = Tensor.at(address, owner, _dtypes.from_dlpack(code, bits), shape)
    tensor.readonly, tensor._device = readonly, device
    return tensor


def view_of(value: Any) -> Tensor | None:
    """A framework's tensor where it lies, or None if its values do not lie there dense and as they are."""
    if isinstance(value, Tensor):
        return value
    return (_view_of_torch if _is_torch(value) else _view_of_numpy if _is_numpy(value) else _view_of_foreign)(value)


def dense(value: Any, copy: bool = False) -> Tensor:
    """A framework's tensor as memory that the library can read, copied only if it must be or `copy` says so."""
    viewed = view_of(value)
    if viewed is not None and (not viewed.has_data or (viewed.is_on_host and not copy)):
        return viewed
    if isinstance(value, Tensor) and _is_torch(value._owner):
        value = value.torch()
    if _is_torch(value):
        torch = _framework("torch")
        device = "meta" if value.is_meta else "cpu"
        copied = Tensor(torch.empty(value.shape, dtype=value.dtype, device=device).copy_(value.detach()))
        copied.location = str(value.device)
        return copied
    if _is_numpy(value):
        return Tensor(value.astype(value.dtype.newbyteorder("="), order="C"))
    if viewed is not None and viewed.is_on_host:
        return viewed._host_copy()
    if isinstance(value, Tensor) and value.location and not copy:
        return value  # The location that restored it reads it.
    if isinstance(value, memoryview):
        _, _, code, bits, shape, _, _ = _native.borrow(value)
        return Tensor(value.tobytes(), _dtypes.from_dlpack(code, bits), shape)
    raise UnsupportedError(f"this {type(value).__name__} is strided or not on the host", "copy it there first")


def hand_to_current_stream(tensor: Tensor) -> None:
    """For memory that torch allocated on one of the library's threads, and so on the default stream.

    Once it is dropped, torch would otherwise give it to the next load while the caller's own stream has yet to read it.
    """
    owner = tensor._owner
    if _is_torch(owner) and owner.is_cuda:
        owner.record_stream(_framework("torch").cuda.current_stream(owner.device))


def identity_of(value: Any) -> Hashable:
    """Equal for tensors that show the same memory in the same way, as long as they live."""
    if _is_torch(value) and not value.is_meta:
        with contextlib.suppress(RuntimeError):  # It has no memory of its own, which `dense` reports.
            return (
                value.device,
                value.data_ptr(),
                value.shape,
                value.stride(),
                value.dtype,
                value.is_conj(),
                value.is_neg(),
            )
    if _is_numpy(value):
        return value.__array_interface__["data"][0], value.shape, value.strides, value.dtype
    return id(value)


def assign(target: Any, values: Tensor) -> None:
    """Copy into a tensor that is strided or on a device."""
    if _is_torch(target):
        target.detach().copy_(values.torch())
    elif _is_numpy(target):
        target[...] = values.numpy()
    else:
        raise UnsupportedError(f"cannot read into this {type(target).__name__}: it is strided or not on the host")
