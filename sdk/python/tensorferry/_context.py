"""Plugins, policy, locations and limits."""

import contextlib
import ctypes
import enum
import functools
import logging
import os
import sys
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

from . import _dtypes, _native, _tensor
from ._errors import FerryWarning, InvalidArgumentError, UnsupportedError
from ._options import Path, Size, path_text, size_of
from ._tensor import Tensor

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_LOG = logging.getLogger("tensorferry")


class Verdict(enum.IntEnum):
    """What may be done with a global in a pickle. No verdict lets it run."""

    ALLOW = 1
    INERT = 2
    DENY = 3
    CODE = 4


@dataclass(frozen=True, slots=True)
class Extension:
    kind: str
    name: str
    priority: int
    summary: str
    suffixes: tuple[str, ...]
    reads: bool
    writes: bool


class Source:
    """The bytes of a tensor, which `Location.restore` is given. Valid during that call."""

    size: int

    def __init__(self, size: int, read: Callable[[int, Tensor], None]) -> None:
        self.size = size
        self._read: Callable[[int, Tensor], None] | None = read

    def read_into(self, target: object, offset: int = 0) -> None:
        """Fill contiguous memory on the host. Taking all the bytes in one call is fastest."""
        memory = Tensor(target)
        if self._read is None:
            raise InvalidArgumentError("the source was used after its tensor was restored")
        if memory.readonly or not memory.is_on_host:
            raise InvalidArgumentError("the target is not writable memory on the host")
        self._read(offset, memory)


class Location:
    """A place for tensors. Override `restore` to load to it, and `tag` to have saved tensors record it."""

    def restore(self, tag: str, source: Source) -> object | None:
        """If the tag is this location's, return the bytes in anything that offers DLPack or the buffer protocol.

        It may be called from several threads at once.
        """
        return None

    def tag(self, address: int) -> str | None:
        """The tag of the memory at this address, if it is this location's."""
        return None

    def read(self, address: int, offset: int, target: memoryview) -> None:
        """Copy tagged memory to the host. Override it if the host cannot address that memory."""
        target[:] = ctypes.string_at(address + offset, len(target))


class _TorchDevices(Location):
    """Any device of a torch that the program has imported, through torch's own allocator."""

    def restore(self, tag: str, source: Source) -> Any:
        torch = sys.modules.get("torch")
        if torch is None:
            return None
        try:
            device = torch.device(tag)
        except RuntimeError:
            return None
        try:
            torch.empty(0, device=device)
        except (AssertionError, ImportError, RuntimeError) as error:
            raise UnsupportedError(f"torch cannot use the device {tag!r}: {error}", "load with device='cpu'") from error
        staged = torch.empty(source.size, dtype=torch.uint8, device="cpu")
        source.read_into(staged)
        return staged.to(device)


class _LocationAdapter:
    def __init__(self, location: Location, restored: "weakref.WeakValueDictionary[tuple[str, int], Tensor]") -> None:
        self._location = location
        self._restored = restored

    def tag(self, address: int) -> str:
        return self._location.tag(address) or ""

    def read(self, address: int, offset: int, target: memoryview) -> None:
        with target:
            self._location.read(address, offset, target)

    def restore(self, tag: str, size: int, read: Callable[[int, Tensor], None]) -> Tensor | None:
        source = Source(size, read)
        try:
            memory = self._location.restore(tag, source)
        finally:
            source._read = None
        if memory is None:
            return None
        tensor = Tensor(memory, _dtypes.BYTE, [size])
        self._restored[tag, tensor.address] = tensor
        return tensor


class Context:
    """Plugins, policy and limits. Contexts share nothing. Add plugins, locations and policies before using it."""

    def __init__(
        self, *, threads: int = 0, memory: Size = 0, strict: bool = False, limits: Mapping[str, Size] | None = None
    ) -> None:
        """0 means a thread for each processor, up to 8, and 48 MiB for tensor data in flight."""
        self._notices = _native.Notices()
        self._restored = weakref.WeakValueDictionary[tuple[str, int], Tensor]()
        self._native = self._call(_native.Context, threads, size_of(memory), self._notices)
        self.set_strict(strict)
        for name, value in (limits or {}).items():
            self._native.set_limit(name, size_of(value))
        self.add_location("torch", _TorchDevices(), priority=115)

    def _call(
        self, work: Callable[Parameters, Result], /, *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> Result:
        """Call the library, and pass on its notices."""
        try:
            return work(*args, **kwargs)
        finally:
            for is_warning, text in self._notices.take():
                if is_warning:
                    warnings.warn(text, FerryWarning, stacklevel=_callers_level())
                else:
                    _LOG.info("%s", text)

    def _wrap(self, buffer: _native.Buffer, info: _tensor.TensorInfo, tag: str) -> Tensor:
        restored = self._restored.get((tag, buffer.address)) if self._restored else None
        if restored is None:
            tensor = Tensor.at(buffer.address, buffer, info.dtype, info.shape, tag)
        else:
            tensor = restored.recast(info.dtype, info.shape)
            _tensor.hand_to_current_stream(restored)
        tensor.location, tensor._name = tag, info.name
        return tensor

    def load_plugins(self, path: Path) -> None:
        """Load a shared object, or all in a folder."""
        self._call(self._native.load_plugins, path_text(path))

    def extensions(self) -> list[Extension]:
        """By kind, then priority."""
        return [Extension(*row[:4], tuple(row[4].split()), *row[5:]) for row in self._native.extensions()]

    def add_location(self, name: str, location: Location, *, priority: int = 50) -> None:
        """Locations are asked from the lowest priority number up. The built-in ones have 100 and more."""
        self._call(self._native.add_location, name, priority, _LocationAdapter(location, self._restored))

    def add_policy(self, name: str, judge: Callable[[str, str], Verdict | None], *, priority: int = 50) -> None:
        """`judge` gets the module and name of each global in a pickle. None leaves it to the next policy."""

        def verdict_on(module: str, global_name: str) -> int:
            verdict = judge(module, global_name)
            if verdict is not None and not isinstance(verdict, Verdict):
                raise TypeError(f"policy {name!r} returned {verdict!r}, not a Verdict or None")
            return verdict or 0

        self._call(self._native.add_policy, name, priority, verdict_on)

    def set_strict(self, strict: bool) -> None:
        """Whether unknown globals are refused, as with torch.load(weights_only=True), or kept as plain data."""
        self._native.set_strict(strict)
        self._is_strict = strict

    def allow_globals(self, *classes: str | type) -> None:
        """Have these read without a warning and written back as themselves. They are still never called."""
        for name in map(_global_name, classes):
            self._native.allow_global(name)

    @contextlib.contextmanager
    def allowing(self, *classes: str | type) -> Iterator[None]:
        """As `allow_globals`, for the length of a with statement."""
        with contextlib.ExitStack() as scope:
            for name in map(_global_name, classes):
                self._native.allow_global(name)
                scope.callback(self._native.disallow_global, name)
            yield

    def allowed_globals(self) -> list[str]:
        return self._native.allowed_globals()

    def clear_allowed_globals(self) -> None:
        self._native.clear_allowed_globals()


def _global_name(given: str | type) -> str:
    return given if isinstance(given, str) else f"{given.__module__}.{given.__qualname__}"


def _callers_level() -> int:
    """The stack level of the first frame outside this package, for a warning from the function that asks."""
    folder = os.path.dirname(__file__) + os.sep
    level = 1
    frame: Any = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(folder):
        level, frame = level + 1, frame.f_back
    return level


@functools.cache
def default_context() -> Context:
    """The context of every call that is given none."""
    return Context()
