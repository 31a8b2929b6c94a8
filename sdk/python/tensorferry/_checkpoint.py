"""A checkpoint, whose tensors are read when they are asked for."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Any, Self, Unpack

from . import _native, _options, _streams, _tensor, _values
from ._context import Context
from ._edits import Editing
from ._errors import InvalidArgumentError, MissingTensorError
from ._options import Edits, Loading, Path, Progress, SaveOptions, Saving
from ._reads import LoadPlanner, Read, ReadJob, with_box
from ._rows import ResultRow
from ._slices import Slice
from ._tensor import Box, Framework, Tensor, TensorInfo

Device = str | int | Mapping[str, str] | Callable[[TensorInfo], str] | Any
"""A location's tag or a torch.device; a table from saved tags to new ones; a function; or None for the saved tags."""


@dataclass(frozen=True, slots=True)
class SaveResult:
    format: str
    tensor_count: int
    cast_count: int
    file_count: int
    nbytes: int
    report: dict[str, Any] | None
    """An account of the files and of every input tensor, after a dry run or if `report` was set."""


def result_of(row: ResultRow) -> SaveResult:
    return SaveResult(*row[:5], json.loads(row[5]) if row[5] else None)


def tag_of(device: object) -> str:
    tag = f"cuda:{device}" if isinstance(device, int) else str(device)
    # The library's threads do not know which GPU this one has selected.
    torch = sys.modules.get("torch")
    if tag == "cuda" and torch is not None and torch.cuda.is_initialized():
        return f"cuda:{torch.cuda.current_device()}"
    return tag


def placed(info: TensorInfo, device: Device) -> str:
    """The tag that a tensor goes to."""
    saved = info.location or "cpu"
    if not info.has_data:
        return "meta"
    if isinstance(device, Mapping):
        return tag_of(device.get(saved, saved))
    return tag_of(device(info) if callable(device) else saved if device is None else device)


class Checkpoint(Mapping[str, Any]):
    """Tensors by name. It is safe from many threads, and its tensors outlive it."""

    context: Context
    framework: Framework
    device: Device

    def __init__(
        self, native: _native.Checkpoint, context: Context, framework: Framework, device: Device, kept: object
    ) -> None:
        """Use `tensorferry.open`. `kept` holds the memory that the checkpoint reads."""
        # One reference to both, so that a call which has taken it is safe from a close on another thread.
        self._state: tuple[_native.Checkpoint, object] | None = native, kept
        self.context = context
        self.framework = _tensor.checked_framework(framework)
        self.device = device

    @property
    def _held(self) -> tuple[_native.Checkpoint, object]:
        state = self._state
        if state is None:
            raise InvalidArgumentError("the checkpoint is closed")
        return state

    @property
    def _open(self) -> _native.Checkpoint:
        return self._held[0]

    def _call(self, work: Callable[..., Any], *arguments: object) -> Any:
        held = self._held
        return self.context._call(work, held[0], *arguments)

    def close(self) -> None:
        """Let go of its files. Checkpoints and readers that were made from it stay usable."""
        self._state = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Checkpoint: {self.format}, {len(self)} tensors>" if self._state else "<Checkpoint: closed>"

    # A Mapping would compare by loading everything.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __len__(self) -> int:
        return self._open.size()

    def __iter__(self) -> Iterator[str]:
        return iter(self._open.names())

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._open.find(name) is not None

    def __getitem__(self, name: str) -> Any:
        return self.tensor(name)

    def _index(self, name: str) -> int:
        index = self._open.find(name) if isinstance(name, str) else None
        if index is None:
            raise MissingTensorError(f"there is no tensor {name!r}")
        return index

    @property
    def format(self) -> str:
        return self._open.format()

    @property
    def metadata(self) -> dict[str, Any]:
        metadata: dict[str, Any] = _values.Decoder("raw", typed=True).decode(self._open.metadata())
        return metadata

    @property
    def tree(self) -> Any:
        """The saved object with each tensor's name in its place, or None if it is only its named tensors."""
        return _values.Decoder("raw").decode(self._open.tree())

    @property
    def layout(self) -> str | None:
        """How its weights are named, fused and ordered, such as "hf" or "megatron". None if nothing tells."""
        return self._open.layout() or None

    @property
    def roots(self) -> list[str]:
        """The subtrees that look like a model's weights, as values for `root`."""
        return self._open.likely_roots()

    @property
    def companions(self) -> list[str]:
        """The files of its model folder."""
        names: list[str] = self._call(_native.Checkpoint.companions)
        return names

    def companion(self, name: str) -> bytes | None:
        """A file such as "config.json"."""
        content: bytes | None = self._call(_native.Checkpoint.companion, name)
        return content

    def info(self, name: str) -> TensorInfo:
        row = self._open.tensor(self._index(name))
        return _tensor.info_of(row, None if row[-1] is None else self._open.tensor(row[-1])[0])

    def file_of(self, name: str) -> str:
        """The name of the file in which a tensor begins; empty if it is in none."""
        return self._open.file_of(self._index(name))

    def _load_box(self, name: str, box: Box | None, device: Device) -> Tensor:
        info = self.info(name)
        part, tag = with_box(info, box), placed(info, device)
        buffer = self._call(_native.Checkpoint.load_one, self._index(name), box, Loading(tag))
        return self.context._wrap(buffer, part, tag)

    def tensor(self, name: str, box: Box | None = None, *, device: Device = ..., verify: bool = False) -> Any:
        """Read a tensor, or a box of it. `verify` is ignored: the `verify` of `open` decides for every read."""
        return self._load_box(name, box, self.device if device is ... else device).to(self.framework)

    def slice(self, name: str) -> Slice:
        """A stand-in to index, as in `checkpoint.slice("w")[:8, 16:]`."""
        return Slice(self.info(name), lambda box: self._load_box(name, box, self.device), self.framework)

    def _load_all(self, names: Iterable[str], progress: Progress | None) -> dict[str, Tensor]:
        infos = {name: self.info(name) for name in names}
        groups: dict[str, list[TensorInfo]] = {}
        for info in infos.values():
            groups.setdefault(placed(info, self.device), []).append(info)
        sizes = {
            tag: sum({info.tied_to or info.name: info.nbytes for info in group if info.has_data}.values())
            for tag, group in groups.items()
        }
        total, before = sum(sizes.values()), 0
        tensors: dict[str, Tensor] = {}
        for tag, group in groups.items():
            loading = Loading(tag, progress=progress and _offset(progress, before, total))
            buffers = self._call(_native.Checkpoint.load_many, [self._index(info.name) for info in group], loading)
            made: dict[str, Tensor] = {}
            for info, buffer in zip(group, buffers, strict=True):
                tensors[info.name] = made.setdefault(info.tied_to or info.name, self.context._wrap(buffer, info, tag))
            before += sizes[tag]
        return {name: tensors[name] for name in infos}

    def tensors(self, names: Iterable[str] | None = None, *, progress: Progress | None = None) -> dict[str, Any]:
        """Read these tensors, or all, in parallel. Tied ones are one object."""
        decoder = _values.Decoder(self.framework)
        loaded = self._load_all(self if names is None else names, progress)
        return {name: decoder.tensor(tensor) for name, tensor in loaded.items()}

    def load(self, *, progress: Progress | None = None) -> Any:
        """Read the whole saved object, with its nesting and its other values."""
        tree = self._open.tree()
        if tree[0] == _values.NULL:
            return self.tensors(progress=progress)
        return _values.Decoder(self.framework, self._load_all(self, progress)).decode(tree)

    def read(
        self,
        reads: Mapping[str, Any] | Iterable[Read],
        planner: LoadPlanner | None = None,
        *,
        verify: bool = False,
        progress: Progress | None = None,
    ) -> None:
        """Fill the caller's tensors in parallel, reading only the bytes that they need. `verify` is ignored."""
        plan = [Read(*item) for item in reads.items()] if isinstance(reads, Mapping) else list(reads)
        job = ReadJob(plan, [self.info(read.name) for read in plan], planner, self.framework)
        rows = [(self._index(read.name), read.box, memory) for read, memory in zip(plan, job.memory, strict=True)]
        self._call(_native.Checkpoint.read, rows, job, verify, progress)

    def plan(self, reads: Iterable[Read]) -> list[dict[str, Any]]:
        """For each read, the stored pieces that it needs, with their files. Nothing is read."""
        rows = [(self._index(read.name), read.box, None) for read in reads]
        described: list[dict[str, Any]] = json.loads(self._call(_native.Checkpoint.describe_reads, rows))["reads"]
        return described

    def edit(self, **edits: Unpack[Edits]) -> "Checkpoint":
        """A new checkpoint with tensors selected, renamed, folded or cast. Nothing is worked out until it is read."""
        _options.check_keys(edits, Edits)
        editing = Editing.of(edits)
        return Checkpoint(
            self._call(_native.edit, editing), self.context, self.framework, self.device, (self._held, editing)
        )

    def save(self, destination: Path | IO[bytes], **options: Unpack[SaveOptions]) -> SaveResult:
        """Write it to a file, a folder or a file object, without holding it in memory."""
        _options.check_keys(options, SaveOptions)
        edits = _options.only(options, Edits)
        if _options.writes_fp8(options) and not options.get("dtype"):
            edits.pop("keep", None)  # Without a cast, it speaks to the quantiser alone.
        elif _options.writes_fp8(options):
            # The cast may dequantise what is kept, once it knows that the quantiser will spare that.
            edits["write_options"] = {
                **(options.get("write_options") or {}),
                **dict(_options.quantising_settings(options)),
            }
        source = self.edit(**edits) if edits.keys() - {"write_options"} else self
        saving = Saving.of(options)._replace(dtype="")
        if isinstance(destination, str | os.PathLike):
            return result_of(source._call(_native.Checkpoint.save, _options.path_text(destination), saving))
        saving = saving._replace(format=saving.format or "safetensors")
        result = result_of(source._call(_native.Checkpoint.save, _streams.writer_to(destination), saving))
        if hasattr(destination, "flush"):
            destination.flush()
        return result


def _offset(progress: Progress, before: int, total: int) -> Progress:
    return lambda done, _: progress(before + done, total)
