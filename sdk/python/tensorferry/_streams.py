"""File objects as the library's streams. They stay open, and belong to the caller."""

import io
import threading
import weakref
from collections.abc import Callable
from typing import IO, Any

from ._errors import StorageError, TruncatedError

# By the file's id. Checkpoints on one file object share its position, so they must take turns.
_turns: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_turns_lock = threading.Lock()


class Reader:
    """The checkpoint starts at the file's position, which is then left anywhere."""

    def __init__(self, file: IO[bytes]) -> None:
        if isinstance(file, io.TextIOBase) or not hasattr(file, "read"):
            raise TypeError(f"expected a path, bytes or a file opened with 'rb', not {type(file).__name__}")
        self._file: Any = file
        self._start = 0
        self.size: int | None = None
        with _turns_lock:
            self._turn = _turns.setdefault(id(file), threading.Lock())
        if hasattr(file, "seekable") and file.seekable():
            with self._turn:
                self._start = file.tell()
                file.seek(0, io.SEEK_END)
                self.size = max(file.tell() - self._start, 0)

    def __call__(self, offset: int | None, target: memoryview) -> int:
        """Read what comes next, or exactly the bytes at an offset."""
        with target, self._turn:
            if offset is None:
                return self._read_some(target)
            self._file.seek(self._start + offset)
            done = 0
            while done < len(target):
                with target[done:] as rest:
                    count = self._read_some(rest)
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
