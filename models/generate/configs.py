"""What a config class does with the values in a config.json."""

import ast
import copy
import functools
import inspect
import re
from collections.abc import Iterator
from typing import Any

import transformers
from branches import Function, constructors
from tracing import Traced

FLAG = "tie_word_embeddings"
ABSENT = object()
# These classes have no default, since they exist to join any two models.
PAIRS = {
    "EncoderDecoderConfig": ("bert", "bert"),
    "SpeechEncoderDecoderConfig": ("wav2vec2", "bert"),
    "VisionEncoderDecoderConfig": ("vit", "bert"),
}


# Some default configs lack a value that every real one has.
GAP_FILLERS: dict[str, Any] = {
    "vocab_size": 64,
    "head_dim": 64,
    "num_key_value_heads": 1,
    "prediction_length": 1,
    "n_routed_experts": 4,
    "n_shared_experts": 1,
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "top_k_experts": 2,
    "moe_intermediate_size": 64,
    "vocabulary_map": {"<image>": 1},
}
# Others lack the attribute itself, or have a value that the class refuses.
CORRECTIONS: dict[str, dict[str, Any]] = {
    "DbrxAttentionConfig": {"rope_theta": 10000.0},
    "Lfm2MoeConfig": {"layer_types": ["conv", "full_attention"] * 16},
    "MoonshineStreamingConfig": {"num_key_value_heads": 8},
    "Qwen3OmniMoeTalkerTextConfig": {"shared_expert_intermediate_size": 64},
    "ReformerConfig": {"is_decoder": True},
    "SiglipVisionConfig": {"num_attention_heads": 16},
    "T5GemmaConfig": {"is_encoder_decoder": False},
}


def default_config(kind: Any) -> Any:
    if kind.__name__ in PAIRS:
        return kind.from_encoder_decoder_configs(*map(transformers.AutoConfig.for_model, PAIRS[kind.__name__]))
    if kind.__name__ == "VisionTextDualEncoderConfig":
        return kind.from_vision_text_configs(*map(transformers.AutoConfig.for_model, ("vit", "bert")))
    return kind()


def nested_configs(config: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The config and those within it, each with its path, such as "text_config."."""
    yield path, config
    for key, value in vars(config).items():
        if isinstance(value, transformers.PreTrainedConfig):
            yield from nested_configs(value, f"{path}{key}.")


def fill_gaps(config: Any) -> None:
    for _, one in nested_configs(config):
        vars(one).update({key: value for key, value in GAP_FILLERS.items() if vars(one).get(key, ABSENT) is None})
        vars(one).update(CORRECTIONS.get(type(one).__name__, {}))


def fills_a_gap(name: str, statement: ast.AST, function: Function) -> bool:
    """Whether `name` is assigned only when it is None."""
    tests = [ast.unparse(one.test) for one in function.ancestors(statement) if isinstance(one, ast.If)]
    value = ast.unparse(getattr(statement, "value", None) or statement)
    return (
        f"{name} is None" in tests
        or value.startswith((f"{name} or ", f"{name} if {name} is not None else "))
        or value.endswith(f" if {name} is None else {name}")
    )


@functools.cache
def overwritten_keys(kind: type) -> set[str]:
    """The keys whose value in a config.json may not be the one that the model is built with."""
    return {
        name.removeprefix("self.")
        for function in constructors(kind, "__post_init__")
        for name, statement in function.assignments
        if name.startswith("self.") and not fills_a_gap(name, statement, function)
    }


def trace_integers(config: Any) -> None:
    overwritten: set[str] = set()
    for path, one in nested_configs(config):
        kind: type = type(one)
        overwritten |= {path + key for key in overwritten_keys(kind)}
        for key, value in vars(one).items():
            if type(value) is int and path + key not in overwritten:
                vars(one)[key] = Traced(value, (path + key,))


def loaded_with(kind: Any, saved: dict[str, Any], **changes: Any) -> Any:
    """The config that a saved one gives once keys are changed; `nested` is the flag in text_config."""
    values = copy.deepcopy(saved)
    for key, value in changes.items():
        holder, key = (values.get("text_config") or {}, FLAG) if key == "nested" else (values, key)
        holder.pop(key, None)
        if value is not ABSENT:
            holder[key] = value
    return kind.from_dict(values)


def without_flags(values: Any) -> Any:
    if not isinstance(values, dict):
        return values
    return {key: without_flags(value) for key, value in values.items() if key != FLAG}


@functools.cache
def tie_flag_facts(kind: Any) -> dict[str, Any]:
    saved = default_config(kind).to_dict()

    def is_tied(**changes: Any) -> bool:
        try:
            return bool(getattr(loaded_with(kind, saved, **changes), FLAG, False))
        except Exception:  # Some classes refuse the flag, each by an error of its own.
            return False

    states = (ABSENT, False, True)
    nested_states = states if isinstance(saved.get("text_config"), dict) else (ABSENT,)
    outcomes = [is_tied(**{FLAG: outer}, nested=inner) for inner in nested_states for outer in states]
    facts: dict[str, Any] = {"tied_when": "".join("y" if outcome else "n" for outcome in outcomes)}
    for key in sorted(set(re.findall(r"\btie_\w+", inspect.getsource(kind))) - {FLAG}):
        if is_tied(**{FLAG: True, key: True}) and not is_tied(**{FLAG: True, key: False}):
            facts["tie_key"] = key
    if any(outcomes):
        tied, cleared = (
            without_flags(loaded_with(kind, saved, **{FLAG: on}, nested=on).to_dict()) for on in (True, False)
        )
        if tied != cleared:
            facts["flag_has_side_effects"] = True
    return facts
