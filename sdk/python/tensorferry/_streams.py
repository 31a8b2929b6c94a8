"""File objects as the library's streams. They stay open, and belong to the caller."""

import io
import os
import stat
import threading
import weakref
from collections.abc import Callable
from typing import IO, Any

from ._errors import StorageError, TruncatedError

# By the process's and the file's id. Checkpoints on one file object share its position, so they must take turns.
_turns: weakref.WeakValueDictionary[tuple[int, int], Any] = weakref.WeakValueDictionary()
_turns_lock = threading.Lock()


def _descriptor_of(file: object) -> int | None:
    """Return the descriptor of a regular file as `open` gives it. A subclass or wrapper may read other bytes."""
    raw = file.raw if type(file) is io.BufferedReader or type(file) is io.BufferedRandom else file
    if type(raw) is io.FileIO and raw.readable() and stat.S_ISREG(os.fstat(raw.fileno()).st_mode):
        return raw.fileno()
    return None


def _stamp_of(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_size, status.st_mtime_ns


class Reader:
    """The checkpoint starts at the file's position, which is then left anywhere."""

    def __init__(self, file: IO[bytes]) -> None:
        if isinstance(file, io.TextIOBase) or not hasattr(file, "read"):
            raise TypeError(f"expected a path, bytes or a file opened with 'rb', not {type(file).__name__}")
        self._file: Any = file
        self._start = 0
        self.size: int | None = None
        descriptor = _descriptor_of(file)
        self._is_on_disk = descriptor is not None
        # The owner of a file that is open for writing too may add to it.
        self._stamp = None if descriptor is None or file.writable() else _stamp_of(descriptor)
        self._process: int | None = None
        if hasattr(file, "seekable") and file.seekable():
            with self._turn():
                self._start = file.tell()
                file.seek(0, io.SEEK_END)
                self.size = max(file.tell() - self._start, 0)

    def _turn(self) -> Any:
        """Return the file's lock. A forked child takes a new one, since the parent's may have been held."""
        if self._process != os.getpid():
            with _turns_lock:
                self._lock = _turns.setdefault((os.getpid(), id(self._file)), threading.Lock())
            self._process = os.getpid()
        return self._lock

    def __call__(self, offset: int | None, target: memoryview) -> int:
        """Read what comes next, or exactly the bytes at an offset."""
        if offset is not None and self._is_on_disk:
            with target:
                return self._read_from_disk(offset, target)
        with target, self._turn():
            if offset is None:
                return self._read_some(target)
            self._file.seek(self._start + offset)
            return self._fill(offset, target, lambda rest, _: self._read_some(rest))

    def _read_from_disk(self, offset: int, target: memoryview) -> int:
        """Read without the file's position, which forked processes share and would move under each other."""
        descriptor = self._file.fileno()
        count = self._fill(offset, target, lambda rest, at: os.preadv(descriptor, [rest], self._start + at))
        if self._stamp is not None and _stamp_of(descriptor) != self._stamp:
            raise StorageError(f"the file {self._file.name!r} changed while it was in use")
        return count

    def _fill(self, offset: int, target: memoryview, read: Callable[[memoryview, int], int]) -> int:
        done = 0
        while done < len(target):
            with target[done:] as rest:
                count = read(rest, offset + done)
            if count == 0:
                raise TruncatedError(f"the file object ends at {offset + done}, but it had {self.size} bytes")
            done += count
        return done

    def _read_some(self, target: memoryview) -> int:
        # RawIOBase has a readinto that a subclass with only `read` leaves unimplemented.
        if getattr(type(self._file), "readinto", io.RawIOBase.readinto) is not io.RawIOBase.readinto:
            count: int | None = self._file.readinto(target)
        elif (data := self._file.read(len(target))) is not None:
            count = len(data)
            target[:count] = data
        else:
            count = None
        if count is None:
            raise StorageError("the file object does not block, and has no bytes ready")
        return count


def writer_to(file: IO[bytes]) -> Callable[[memoryview], None]:
    if isinstance(file, io.TextIOBase) or not hasattr(file, "write"):
        raise TypeError(f"expected a path or a file opened with 'wb', not {type(file).__name__}")

    def write(view: memoryview) -> None:
        # Only the standard classes promise not to keep what they are given.
        with view:
            data = view if isinstance(file, io.BufferedWriter | io.BytesIO) else bytes(view)
            count: int | None = file.write(data)
            while isinstance(file, io.RawIOBase) and count != len(data):
                if not count:
                    raise StorageError("the file object takes no more bytes")
                data = data[count:]
                count = file.write(data)

    return write
