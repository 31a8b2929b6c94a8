"""The library's errors as exceptions."""


class FerryWarning(UserWarning):
    """Something was changed or left out, or looks wrong, but the work went on."""


class Error(Exception):
    """The base of every error from the library. `message` gives the place and the cause, and `hint` the remedy."""

    message: str
    hint: str

    def __init__(self, message: str = "", hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message} (hint: {self.hint})" if self.hint else self.message


class InvalidArgumentError(Error, ValueError):
    """The call is wrong, whatever the file holds."""


class MissingTensorError(Error, KeyError):
    """The checkpoint has no tensor of that name."""


class StorageError(Error, OSError):
    """A file, a stream or a server failed."""


class NotFoundError(StorageError, FileNotFoundError):
    """There is no such file, folder or part."""


class ExistsError(StorageError, FileExistsError):
    """The destination exists, and `force` was not given."""


class NoSpaceError(StorageError):
    """The output does not fit on the disk."""


class FormatError(Error):
    """The file is no sound checkpoint."""


class UnknownFormatError(FormatError):
    """No plugin knows its content."""


class TruncatedError(FormatError):
    """It ends too early."""


class MalformedError(FormatError):
    """It breaks its format's rules."""


class ChecksumError(FormatError):
    """Its bytes do not match their checksum."""


class DeniedError(Error):
    """The policy refuses a global in a pickle."""


class UnsupportedError(Error):
    """The format, framework or machine cannot do that."""


class LimitError(Error):
    """The file exceeds one of the context's limits."""


class CastOverflowError(Error, OverflowError):
    """A finite value is too large for its new dtype."""


class CancelledError(Error):
    """The work was cancelled, and published nothing."""


class PluginError(Error):
    """A plugin, or a policy or location written in Python, failed."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed."""


class InternalError(Error):
    """A fault in TensorFerry itself."""


# By the FERRY_ERROR_* codes of base.h.
_CLASSES: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: NotFoundError,
    3: ExistsError,
    4: StorageError,
    5: NoSpaceError,
    6: UnknownFormatError,
    7: TruncatedError,
    8: MalformedError,
    9: ChecksumError,
    10: DeniedError,
    11: UnsupportedError,
    12: LimitError,
    13: CastOverflowError,
    14: CancelledError,
    15: PluginError,
    16: OutOfMemoryError,
    17: InternalError,
}
_CODES = {kind: code for code, kind in _CLASSES.items()}


def from_library(code: int, message: str, hint: str, raised: BaseException | None) -> BaseException:
    """What a failed call raises. `raised` is what a callback raised during it, if any did."""
    kind = _CLASSES.get(code, InternalError)
    if raised is not None and (kind is CancelledError or not isinstance(raised, Exception)):
        return raised
    error = kind(message, hint)
    error.__cause__ = raised
    return error


def to_library(raised: BaseException, code: int) -> tuple[int, str, str]:
    """The code, message and hint of the error that stands for a callback's exception inside the library."""
    if isinstance(raised, Error):
        return _CODES.get(type(raised), code), raised.message, raised.hint
    return code, f"{type(raised).__name__}: {raised}", ""
