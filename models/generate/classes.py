"""Turns a model that was built and traced into an entry of the table. models/README.md describes the members."""

import ast
import contextlib
import functools
import inspect
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import configs
import torch
from branches import Site, constructors
from torch import nn
from tracing import MOST_LAYERS, Birth, Trace, Traced, loaded_model_code, tracing
from transformers import PreTrainedModel
from transformers.conversion_mapping import get_checkpoint_conversion_mapping
from transformers.core_model_loading import revert_weight_conversion
from transformers.pytorch_utils import Conv1D

Entry = dict[str, Any]
UNKNOWN_BIRTH = Birth(Site(), None, None)


def build(kind: Any) -> tuple[Any, Trace]:
    def attempt(most_layers: int, fills_gaps: bool) -> tuple[Any, Trace]:
        config = configs.default_config(kind.config_class)
        if fills_gaps:
            configs.fill_gaps(config)
        configs.trace_integers(config)
        for _, one in configs.nested_configs(config):
            vars(one)[configs.FLAG] = True
        # GPT-2 and its kin have further Conv1D modules when they are the decoder of a pair.
        if "Conv1D" in vars(sys.modules[kind.__module__]) and hasattr(config, "add_cross_attention"):
            config.add_cross_attention = True
        loaded = len(loaded_model_code())
        with tracing(most_layers) as trace:
            model = kind(config)
        # Code that an Auto class imported on the way was not traced.
        return (model, trace) if len(loaded_model_code()) == loaded else attempt(most_layers, fills_gaps)

    # Some constructors index their layers, and so need them all. They fail by errors of any kind.
    for most_layers, fills_gaps in ((MOST_LAYERS, False), (MOST_LAYERS, True), (sys.maxsize, False)):
        with contextlib.suppress(Exception):
            return attempt(most_layers, fills_gaps)
    return attempt(sys.maxsize, True)


def with_placeholders(name: str) -> str:
    return re.sub(r"(?<![^.])\d+(?![^.])", "#", name)


@functools.cache
def makes_modules(kind: type) -> set[str]:
    """The attributes that a constructor may give a module or a parameter, under any config."""
    return {
        name.removeprefix("self.")
        for function in constructors(kind)
        for name, statement in function.assignments
        if re.fullmatch(r"self\.\w+", name) and any(isinstance(one, ast.Call) for one in ast.walk(statement))
    }


@functools.cache
def computes_with_flag(kind: type) -> bool:
    forward = getattr(kind, "forward", None)
    return forward is not None and configs.FLAG in inspect.getsource(forward)


def full_path(part: Entry, member: str) -> str:
    """The path of a part's embedding or head, also if that lies in a part of its own."""
    path: str = part["class"].get(member, "")
    return path + full_path(part["class"]["parts"][path[:-1]], member) if path.endswith(".") else path


@dataclass(frozen=True)
class Place:
    """A module's path, and what holds for it under every config."""

    path: str = ""
    is_required: bool = True
    has_known_sizes: bool = True


class Describer:
    def __init__(self, model: Any, trace: Trace, config_paths: dict[int, str], config_path: str) -> None:
        self.model, self.trace, self.config_paths, self.config_path = model, trace, config_paths, config_path
        self.tensors: dict[str, str] = {}
        self.layers: dict[str, str] = {}
        self.biases: dict[str, str] = {}
        self.experts: dict[str, str] = {}
        self.parts: dict[str, Entry] = {}
        self.conv1d: set[str] = set()
        self.not_linear: set[str] = set()

    def formula(self, words: tuple[str, ...]) -> str:
        """With keys relative to this model's own config; "?" if one lies outside it."""
        keys = [word for word in words if word[0].isalpha() or word[0] == "_"]
        if not words or not all(key.startswith(self.config_path) for key in keys):
            return "?"
        return " ".join(word.removeprefix(self.config_path) for word in words)

    def shape(self, tensor: torch.Tensor, place: Place) -> str:
        sizes = self.trace.sizes_of(tensor) if place.has_known_sizes else None
        axes = [self.formula(size.formula) if isinstance(size, Traced) else "?" for size in sizes or ()]
        return ",".join(axes) if set(axes) - {"?"} else ""

    def is_assigned_for_certain(self, module: nn.Module, name: str) -> bool:
        site = self.trace.assignments.get((module, name), Site())
        return site.is_certain and site.is_only_assignment and not site.is_looped

    def birth(self, module: nn.Module) -> Birth:
        return self.trace.births.get(module, UNKNOWN_BIRTH)

    def layer_count(self, modules: nn.Module) -> str:
        """The formula for the length of a list that gets one module in each turn of a loop; "?" for any other."""
        births = [self.birth(child) for child in modules._modules.values() if child is not None]
        turn = births[0].turn if births and isinstance(modules, nn.ModuleList) else None
        if turn is None or not all(any(True for _ in child.parameters()) for child in modules.children()):
            return "?"
        is_regular = all(one.turn == (turn[0], at) and one.site.has_alternative for at, one in enumerate(births))
        return self.formula(turn[0]) if is_regular and len(births) == len(modules) else "?"

    def below(self, place: Place, name: str, child: nn.Module, is_held: bool) -> Place:
        site = self.birth(child).site
        is_required = place.is_required and is_held and site.is_certain and site.has_fixed_callee
        # The arguments of a list are its modules, which are judged one by one.
        has_fixed_arguments = site.has_fixed_arguments or (isinstance(child, nn.ModuleList) and site.is_certain)
        return Place(f"{place.path}{name}.", is_required, place.has_known_sizes and has_fixed_arguments)

    def bias_switch(self, module: nn.Module, place: Place) -> str | None:
        """The key of this model's own config that alone decides whether a linear layer has a bias."""
        birth, config = self.birth(module), self.model.config
        key = birth.site.bias_key
        is_plain = type(module) is nn.Linear and place.is_required and place.has_known_sizes and birth.config is config
        is_flag = isinstance(vars(config).get(key), bool) and key not in configs.overwritten_keys(config.__class__)
        return key if is_plain and is_flag else None

    def visit(self, module: nn.Module, place: Place) -> None:
        if isinstance(module, PreTrainedModel) and module is not self.model:
            return self.add_part(module, place)
        if isinstance(module, Conv1D):
            self.conv1d.add(with_placeholders(place.path[:-1]))
        elif not isinstance(module, nn.Linear) and getattr(module._parameters.get("weight"), "ndim", 0) == 2:
            self.not_linear.add(with_placeholders(place.path[:-1]))
        if key := self.bias_switch(module, place):
            self.biases[f"{place.path}bias"] = key
        is_torch = type(module).__module__.startswith("torch.nn.modules.")
        for name, tensor in module._parameters.items():
            if is_torch:
                has_switch = self.birth(module).site.has_switch or (module, name) in self.trace.added_later
                is_plain_weight = name == "weight" and "Norm" not in type(module).__name__
                is_certain = name in ("weight", "bias") and (is_plain_weight or not has_switch)
            else:
                # Such as Gemma's, which only scales its rows. Tables of positions are often computed, and not stored.
                is_words = isinstance(module, nn.Embedding) and type(module).__name__.endswith("WordEmbedding")
                is_certain = (is_words and name == "weight") or self.is_assigned_for_certain(module, name)
            if tensor is not None and place.is_required and is_certain:
                self.tensors[place.path + name] = self.shape(tensor, place)
            elif tensor is not None and is_certain and tensor.ndim == 3 and place.path.endswith(".experts."):
                # Layers that give their experts different sizes have no one formula.
                pattern, shape = with_placeholders(place.path + name), self.shape(tensor, place)
                self.experts[pattern] = shape if self.experts.get(pattern, shape) == shape else ""
        count = self.layer_count(module) if place.is_required and place.has_known_sizes else "?"
        if count != "?":
            self.layers[place.path[:-1]] = count
        for name, child in module._modules.items():
            if child is None:
                continue
            if count != "?" and name == "0":
                self.visit(child, self.below(place, "#", child, True))
            else:
                is_held = count == "?" and self.is_assigned_for_certain(module, name)
                self.visit(child, self.below(place, "#" if name.isdigit() else name, child, is_held))
        return None

    def add_part(self, part: Any, place: Place) -> None:
        config_path = self.config_paths.get(id(part.config), self.config_path)
        if not config_path.startswith(self.config_path):
            config_path = self.config_path
        found: Entry = {"class": Describer(part, self.trace, self.config_paths, config_path).describe()}
        if config_path != self.config_path:
            found["config"] = config_path.removeprefix(self.config_path)[:-1]
        if auto_class := self.birth(part).auto_class:
            found["auto"] = auto_class
        # A class that an unknown config chooses is unknown too.
        if not place.is_required or (auto_class and "config" not in found):
            found["optional"] = True
        elif not place.has_known_sizes:
            found["sizes_vary"] = True
        self.parts.setdefault(place.path[:-1], found)

    def module_path(self, member: str, getter: str, kind: type) -> str | None:
        """Where the embedding or the head is. "decoder." stands for that of the part "decoder"."""
        try:
            wanted = getattr(self.model, getter)()
        except Exception:  # Classes without one raise whatever they like.
            return None
        paths = (name for name, module in self.model.named_modules() if module is wanted and isinstance(module, kind))
        path: str | None = next(paths, None)
        holders = (f"{name}." for name, part in self.parts.items() if path == f"{name}.{full_path(part, member)}")
        return next(holders, path)

    def tie_conditions(self) -> Iterator[tuple[str, Any]]:
        """The config's values by which the constructor chose its ties."""
        for function in constructors(type(self.model)):
            for node in function.parents:
                if isinstance(node, ast.If) and "_tied_weights_keys" in ast.unparse(node):
                    for key in re.findall(r"config\.(\w+)", ast.unparse(node.test)):
                        value = getattr(self.model.config, key, None)
                        if key != configs.FLAG and isinstance(value, (bool, int, str, type(None))):
                            yield key, value

    def ties(self) -> Entry:
        declared = self.model._tied_weights_keys or {}
        vars(self.model.config)[configs.FLAG] = True
        pairs = self.model.get_expanded_tied_weights_keys()
        names = set(self.model.state_dict(keep_vars=True)) if pairs else set()
        plain = {name: source for name, source in pairs.items() if "#" not in with_placeholders(f"{name}.{source}")}
        plain = {name: source for name, source in plain.items() if name in names and source in names}
        facts: Entry = {"ties": plain, "ties_need": dict(self.tie_conditions())}
        if any("#" in with_placeholders(f"{name}.{source}") for name, source in pairs.items()):
            facts["tied_layers"] = sorted(name for name in declared if name not in plain)
        if not pairs:
            return facts
        facts |= configs.tie_flag_facts(self.model.config.__class__)
        if any(computes_with_flag(kind) for kind in {module.__class__ for module in self.model.modules()}):
            facts["flag_has_side_effects"] = True
        saved = {
            name: revert_weight_conversion(self.model, {name: torch.empty(0)}) for name in {*plain, *plain.values()}
        }
        facts["saved_as"] = {name: next(iter(one)) for name, one in sorted(saved.items()) if name not in one}
        return facts

    def require_pooler(self) -> None:
        """A bare model may lack its pooler, which an argument switches off. A head that reads the pooler needs it."""
        base = self.model.base_model
        reads_pooler = type(self.model).__name__.endswith(("SequenceClassification", "MultipleChoice"))
        is_optional = base is not self.model and "add_pooling_layer" in inspect.signature(type(base)).parameters
        if reads_pooler and is_optional and isinstance(getattr(base, "pooler", None), nn.Module):
            self.visit(base.pooler, Place(f"{self.model.base_model_prefix}.pooler.", has_known_sizes=False))

    def describe(self) -> Entry:
        model, kind = self.model, self.model.__class__
        self.visit(model, Place())
        self.require_pooler()
        # A mapping is looked up by class, and then by model type.
        mappings = [key for key in (kind.__name__, model.config.model_type) if get_checkpoint_conversion_mapping(key)]
        entry = {
            "name": kind.__name__,
            "model_type": model.config.model_type,
            "base_prefix": model.base_model_prefix,
            "children": sorted({*model._modules, *model._parameters, *model._buffers} | makes_modules(kind)),
            "embedding": self.module_path("embedding", "get_input_embeddings", nn.Embedding),
            "head": self.module_path("head", "get_output_embeddings", nn.Linear),
            **self.ties(),
            "conv1d": sorted(self.conv1d),
            "not_linear": sorted(self.not_linear),
            "f32_unless_bf16": sorted(model._keep_in_fp32_modules or ()),
            "f32": sorted(model._keep_in_fp32_modules_strict or ()),
            "may_lack": sorted({*(model._keys_to_ignore_on_load_missing or ()), *(kind._keys_to_ignore_on_save or ())}),
            "ignores": sorted(model._keys_to_ignore_on_load_unexpected or ()),
            "conversion": mappings[0] if mappings else None,
            "parts": self.parts,
            "layers": self.layers,
            "tensors": self.tensors,
            "biases": self.biases,
            "experts": {name: shape for name, shape in self.experts.items() if shape},
        }
        return {key: value for key, value in entry.items() if value}


def describe_class(kind: Any) -> Entry:
    """Each part holds its own class's whole entry."""
    model, trace = build(kind)
    config_paths = {id(config): path for path, config in configs.nested_configs(model.config)}
    return Describer(model, trace, config_paths, "").describe()


def describe_conversion(key: str) -> list[Entry]:
    def settings(operation: Any) -> Entry:
        plain = {name: one for name, one in vars(operation).items() if isinstance(one, (int, str, list, tuple))}
        return {"name": type(operation).__name__, **plain}

    rules: list[Entry] = []
    for rule in get_checkpoint_conversion_mapping(key):
        rules.append({"from": list(rule.source_patterns), "to": list(rule.target_patterns)})
        if type(rule).__name__ not in ("WeightRenaming", "PrefixChange", "WeightConverter"):
            rules[-1]["special"] = type(rule).__name__
        # A model that was not loaded from a file is saved without these.
        if key != "legacy" and type(rule).__name__ != "PrefixChange":
            back = rule.reverse_transform()
            rules[-1]["saving"] = {"from": list(back.source_patterns), "to": list(back.target_patterns)}
        if hasattr(rule, "operations"):
            rules[-1]["operations"] = [settings(operation) for operation in rule.operations]
    return rules
