"""The keyword arguments that several calls share, and their form for the library."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypedDict

from . import _dtypes
from ._errors import InvalidArgumentError

Path = str | os.PathLike[str]
Size = int | str
"""Bytes, or text such as "5GB" or "64MiB"."""
Progress = Callable[[int, int], object]
"""Gets the bytes done and the total, on the calling thread. An exception from it cancels the work."""
Settings = Mapping[str, str | int | bool | os.PathLike[str]]
Pairs = list[tuple[str, str]]


class SourceOptions(TypedDict, total=False):
    format: str | None
    read_options: Settings
    follow_links: bool
    """Follow symbolic links out of a model's folder."""


class OpenOptions(SourceOptions, total=False):
    root: str | None
    verify: bool
    mmap: Literal["private", "shared"] | None
    companions: Path | None


class _Transforming(TypedDict, total=False):
    dtype: object
    write_options: Settings


class Edits(_Transforming, total=False):
    include: str | Iterable[str]
    exclude: str | Iterable[str]
    strip_prefix: str | Iterable[str]
    rename: Mapping[str, str]
    add_prefix: str
    lora: Any
    """An adapter, a pair of one and its strength, or a list of either. An adapter is a path or a Checkpoint."""
    skip_unmatched: bool
    """Warn of an adapter's tensors that match nothing or cannot be folded, and fold the rest."""
    transforms: Mapping[str, Any]
    """Transform plugins by name, each with its operands, which are given as for `lora`."""
    layout: str
    """The layout to convert to, such as "hf"; or "keep"."""
    from_layout: str
    map: Path
    """A map file to apply; `from_map` applies one in reverse."""
    from_map: Path
    drop_ties: bool
    keep: str | Iterable[str]
    cast_all: bool
    on_overflow: Literal["error", "saturate", "inf"]


class WriteOptions(_Transforming, total=False):
    to: str | None
    quantize: str | Iterable[str] | None
    """A mix such as "Q4_K_M" for GGUF, or "fp8" for a folder; and types for single tensors as "GLOB=TYPE"."""
    imatrix: Path | None
    """An importance matrix from llama-imatrix, for `quantize`."""
    max_shard_size: Size | None
    config: Mapping[str, Any]
    """Keys to set in a model folder's config. Dots lead into nested configs."""
    partial: bool
    """Write a model folder even if its weights do not fit its config."""
    force: bool
    sync: bool
    progress: Progress | None
    report: bool
    with_values: bool
    """Carry a source file's plain values, such as a trainer's settings, in the output's metadata."""


class SaveOptions(Edits, WriteOptions, total=False):
    dry_run: bool
    resume: bool
    executor: str | None


class LoadOptions(OpenOptions, Edits, total=False): ...


class ConvertOptions(OpenOptions, SaveOptions, total=False): ...


def check_keys(given: Mapping[str, object], known: Any) -> None:
    """Python does not check the keys of an unpacked TypedDict."""
    for key in given.keys() - known.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {key!r}; there are {', '.join(sorted(known.__optional_keys__))}")


def only(given: Mapping[str, object], wanted: Any) -> Any:
    return {key: value for key, value in given.items() if key in wanted.__optional_keys__}


def path_text(path: Path) -> str:
    text = os.fsdecode(path)
    if not text or "\0" in text:
        raise InvalidArgumentError(f"{text!r} is no path")
    return text


def is_url(path: Path) -> bool:
    return re.match(r"[A-Za-z0-9+-][A-Za-z0-9+.-]*://", os.fsdecode(path)) is not None


def size_of(size: Size) -> int:
    if isinstance(size, int) and 0 <= size < 1 << 63:
        return size
    match = re.fullmatch(r"(\d+\.?\d*) *(?:([kmgt])(i?))?b?", size.lower()) if isinstance(size, str) else None
    if match is None:
        raise InvalidArgumentError(f"{size!r} is not a size", "write it like '5GB', '500MB' or '1.5GiB'")
    unit: int = (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")
    return round(float(match[1]) * unit)


def pairs_of(settings: Settings | None) -> Pairs:
    return [
        (key, str(value).lower() if isinstance(value, bool) else str(value)) for key, value in (settings or {}).items()
    ]


def _switch(name: str, is_on: object) -> Pairs:
    """The setting that a keyword argument is short for."""
    return [(name, "true")] if is_on else []


def dtype_text(dtype: object) -> str:
    return "" if dtype is None else _dtypes.name_of(dtype)


class Opening(NamedTuple):
    format: str
    root: str
    verify: bool
    companions: str
    settings: Pairs

    @staticmethod
    def of(options: OpenOptions) -> "Opening":
        mmap, companions = options.get("mmap"), options.get("companions")
        return Opening(
            options.get("format") or "",
            options.get("root") or "",
            bool(options.get("verify", True)),
            path_text(companions) if companions else "",
            pairs_of(options.get("read_options"))
            + ([("mmap", mmap)] if mmap else [])
            + _switch("follow-links", options.get("follow_links")),
        )


def _folder_settings(options: Mapping[str, Any]) -> Pairs:
    lines = "".join(f"{key}={json.dumps(value)}\n" for key, value in (options.get("config") or {}).items())
    return ([("config", lines)] if lines else []) + ([("partial", "true")] if options.get("partial") else [])


def _listed(given: str | Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def writes_fp8(options: Mapping[str, Any]) -> bool:
    return any(one.lower().startswith("fp8") for one in _listed(options.get("quantize")))


def quantising_settings(options: Mapping[str, Any]) -> Pairs:
    listed, matrix = _listed(options.get("quantize")), options.get("imatrix")
    if writes_fp8(options):
        listed += [f"{pattern}=keep" for pattern in _listed(options.get("keep"))]
    settings = [("quantize", ",".join(listed))] if listed else []
    return settings if matrix is None else [*settings, ("imatrix", path_text(matrix))]


class Saving(NamedTuple):
    format: str
    dtype: str
    max_shard_bytes: int
    force: bool
    sync: bool
    settings: Pairs
    progress: Progress | None
    report: bool
    dry_run: bool
    resume: bool
    executor: str

    @staticmethod
    def of(options: Mapping[str, Any]) -> "Saving":
        return Saving(
            options.get("to") or "",
            dtype_text(options.get("dtype")),
            size_of(options.get("max_shard_size") or 0),
            bool(options.get("force")),
            bool(options.get("sync")),
            _folder_settings(options)
            + quantising_settings(options)
            + pairs_of(options.get("write_options"))
            + _switch("with-values", options.get("with_values")),
            options.get("progress"),
            bool(options.get("report") or options.get("dry_run")),
            bool(options.get("dry_run")),
            bool(options.get("resume")),
            options.get("executor") or "",
        )


class Loading(NamedTuple):
    location: str
    verify: bool = False
    progress: Progress | None = None
