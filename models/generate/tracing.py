"""Builds a class on the meta device, and watches which config key gives each size and each number of layers."""

import contextlib
import operator
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FrameType, ModuleType
from typing import Any
from unittest import mock

import torch
from branches import Site, site_of
from torch import nn
from torch.overrides import TorchFunctionMode
from transformers import PreTrainedModel

# Further layers show nothing new, and take most of the time.
MOST_LAYERS = 3
MAKERS = (torch.empty, torch.zeros, torch.ones, torch.randn, torch.rand)


def arithmetic(operation: Callable[[Any, Any], Any], sign: str, is_reflected: bool = False) -> Any:
    def apply(self: "Traced", other: Any) -> Any:
        if not isinstance(other, int):
            return NotImplemented
        left, right = (other, self) if is_reflected else (self, other)
        value = operation(int(left), int(right))
        site = site_of(sys._getframe(1))
        if not site.is_certain or not (isinstance(other, Traced) or site.has_literal):
            return value
        return Traced(value, (*formula_of(left), *formula_of(right), sign))

    return apply


class Traced(int):
    """An integer that remembers how it comes from the config, as a formula in postfix order."""

    formula: tuple[str, ...]

    def __new__(cls, value: int, formula: tuple[str, ...] = ()) -> "Traced":
        made = super().__new__(cls, value)
        made.formula = formula
        return made

    __add__, __radd__ = arithmetic(operator.add, "+"), arithmetic(operator.add, "+", True)
    __sub__, __rsub__ = arithmetic(operator.sub, "-"), arithmetic(operator.sub, "-", True)
    __mul__, __rmul__ = arithmetic(operator.mul, "*"), arithmetic(operator.mul, "*", True)
    __floordiv__, __rfloordiv__ = arithmetic(operator.floordiv, "/"), arithmetic(operator.floordiv, "/", True)


def formula_of(number: int) -> tuple[str, ...]:
    return number.formula if isinstance(number, Traced) else (str(number),)


@dataclass
class Birth:
    """Where a module was constructed."""

    site: Site
    auto_class: str | None  # Such as "AutoModel", if the config's model_type chose the class.
    turn: tuple[tuple[str, ...], int] | None  # In a loop over range(key): that key, and the turn.
    config: Any = None  # What the constructor that made it calls `config`.


@dataclass
class Trace:
    births: dict[nn.Module, Birth] = field(default_factory=dict)
    assignments: dict[tuple[nn.Module, str], Site] = field(default_factory=dict)
    # Parameters that a module was built without, and that its owner then gave it.
    added_later: set[tuple[nn.Module, str]] = field(default_factory=set)
    sizes: dict[int, tuple[torch.Tensor, tuple[int, ...]]] = field(default_factory=dict)  # By storage.
    turns: dict[FrameType, list[tuple[tuple[str, ...], int]]] = field(default_factory=dict)

    def sizes_of(self, tensor: torch.Tensor) -> tuple[int, ...] | None:
        _, sizes = self.sizes.get(tensor.untyped_storage()._cdata, (None, None))
        return sizes if sizes == tuple(tensor.shape) else None


def is_torch(frame: FrameType) -> bool:
    return str(frame.f_globals["__name__"]).startswith("torch.")


def is_model_code(frame: FrameType) -> bool:
    name = frame.f_globals["__name__"]
    return bool(name.startswith("transformers.") and not name.startswith("transformers.utils."))


def loaded_model_code() -> list[ModuleType]:
    names = [name for name in sys.modules if name.startswith("transformers.models.") and ".modeling_" in name]
    return [sys.modules[name] for name in names]


def callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        yield frame
        frame = frame.f_back


class SizeRecorder(TorchFunctionMode):
    def __init__(self, trace: Trace) -> None:
        self.trace = trace

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(function, "__module__", None) == "torch.nn.init":
            return kwargs.get("tensor")
        result = function(*args, **kwargs)
        if function in MAKERS and args:
            caller = sys._getframe(1)
            if is_torch(caller) or site_of(caller).has_fixed_arguments:
                sizes = tuple(args[0]) if isinstance(args[0], (tuple, list)) else tuple(args)
                self.trace.sizes[result.untyped_storage()._cdata] = (result, sizes)
        return result


class CountedRange:
    """Stands in for range(key) in the models' code."""

    def __init__(self, count: Traced, most: int, trace: Trace) -> None:
        self.count, self.numbers, self.trace = count, range(min(int(count), most)), trace
        self.frame = sys._getframe(2)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        return self.numbers[index]

    def __iter__(self) -> Iterator[int]:
        site = site_of(self.frame) if self.frame.f_code.co_name == "__init__" else Site()
        turns = self.trace.turns.setdefault(self.frame, [])
        for number in self.numbers:
            turns.append((self.count.formula if site.is_certain else (), number))
            yield number
            turns.pop()


def untraced_default(holder: Any, name: str, *default: Any) -> Any:
    """Stands in for getattr in the models' code. A default size does not hold for a config that has the key."""
    return getattr(holder, name, *(int(one) if isinstance(one, Traced) else one for one in default))


@contextlib.contextmanager
def tracing(most_layers: int) -> Iterator[Trace]:
    trace = Trace()
    construct = nn.Module.__init__

    def on_construction(module: nn.Module, *args: Any, **kwargs: Any) -> None:
        construct(module, *args, **kwargs)
        auto_class = None
        for frame in callers():
            if not is_model_code(frame) or (
                frame.f_code.co_name == "__init__" and frame.f_locals.get("self") is module
            ):
                continue
            if frame.f_code.co_name == "from_config":
                auto_class = frame.f_locals["cls"].__name__
            elif frame.f_code.co_name not in ("_from_config", "wrapper", "_wrapper"):
                turns = trace.turns.get(frame, [])
                turn = turns[0] if len(turns) == 1 else None
                trace.births[module] = Birth(site_of(frame), auto_class, turn, frame.f_locals.get("config"))
                return

    def on_assignment(module: nn.Module, name: str, _: Any) -> None:
        frame = next((one for one in callers() if is_model_code(one) and one.f_code.co_name != "__setattr__"), None)
        is_own = frame is not None and frame.f_locals.get("self") is module and (module, name) not in trace.assignments
        trace.assignments[module, name] = site_of(frame) if frame is not None and is_own else Site()
        if name in module._parameters and module._parameters[name] is None:
            trace.added_later.add((module, name))

    def counted_range(*bounds: Any) -> Any:
        if len(bounds) == 1 and isinstance(bounds[0], Traced) and site_of(sys._getframe(1)).is_looped:
            count = bounds[0] if site_of(sys._getframe(1)).has_fixed_arguments else Traced(bounds[0])
            return CountedRange(count, most_layers, trace)
        return range(*bounds)

    hooks = torch.nn.modules.module
    with (
        hooks.register_module_module_registration_hook(on_assignment),
        hooks.register_module_parameter_registration_hook(on_assignment),
        mock.patch.object(nn.Module, "__init__", on_construction),
        # A tensor that is tied would take its source's sizes, which hold only while it is tied.
        mock.patch.object(PreTrainedModel, "tie_weights"),
        torch.device("meta"),
        SizeRecorder(trace),
    ):
        models = loaded_model_code()
        for module in models:
            vars(module).update(range=counted_range, getattr=untraced_default)
        try:
            yield trace
        finally:
            for module in models:
                del vars(module)["range"], vars(module)["getattr"]
