"""The package's public names, against those that each release promised.

Run this file to print today's list, which a release keeps as python_names.txt in its folder under tests/frozen.
"""

import dataclasses
import enum
import inspect
import pickle
import typing
from pathlib import Path

import gguf
import tensorferry as tf
import tensorferry.mergekit

FROZEN = Path(__file__).parents[1] / "frozen"

# Only the package makes these.
MADE_FOR_THE_CALLER = {
    *("Checkpoint", "Slice", "Source", "Task", "BlockInfo", "Difference", "Digest", "Extension", "Inspection"),
    *("LoraEntry", "SaveResult", "Scan", "ScannedFile", "Signature", "TensorInfo", "Verification"),
}


def facts_of_call(path, function):
    """A line for the required parameters, which none may join, and one for each other with its place and default."""
    parameters = [one for one in inspect.signature(function).parameters.values() if one.name not in ("self", "_")]
    is_variadic = {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD}.__contains__
    required = [one.name for one in parameters if one.default is one.empty and not is_variadic(one.kind)]
    yield f"{path}({', '.join(required)})"
    for place, one in enumerate(parameters):
        default = "" if one.default is one.empty else f"={one.default!r}"
        if typing.get_origin(one.annotation) is typing.Unpack:
            keywords = typing.get_args(one.annotation)[0].__optional_keys__
            yield from (f"{path} takes {keyword}" for keyword in sorted(keywords))
        elif one.kind is one.VAR_POSITIONAL:
            yield f"{path} takes *"
        elif one.kind is one.KEYWORD_ONLY:
            yield f"{path} takes {one.name}{default}"
        elif one.kind is not one.VAR_KEYWORD:
            yield f"{path} takes {one.name}{default} at {place}"
            if one.kind is one.POSITIONAL_OR_KEYWORD:
                yield f"{path} takes {one.name} by name"


def facts_of_class(path, kind):
    ours = [kind, *(base for base in kind.__mro__ if base.__module__.startswith("tensorferry."))]
    for base in kind.__mro__[1:]:
        if not base.__name__.startswith("_") and base.__name__ not in (
            "object",
            "BaseException",
            "Generic",
            "ReprEnum",
        ):
            yield f"{path} is a {base.__name__}"
    if issubclass(kind, enum.Enum):
        yield from (f"{path}.{member.name} = {member.value!r}" for member in kind)
        return
    has_constructor = any("__init__" in vars(base) or "__new__" in vars(base) for base in ours)
    if has_constructor and path not in MADE_FOR_THE_CALLER:
        yield from facts_of_call(path, kind)
    members = {name: None for base in ours for name in inspect.get_annotations(base)}
    members |= {name: member for base in reversed(ours) for name, member in vars(base).items()}
    for name, member in sorted(members.items()):
        is_method = inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)
        if name in ("__enter__", "__len__", "__iter__", "__getitem__", "__bool__", "__dlpack__", "__array__"):
            yield f"{path}.{name}"
        elif not name.startswith("_"):
            yield from facts_of_call(f"{path}.{name}", getattr(kind, name)) if is_method else [f"{path}.{name}"]


def facts():
    names = {name: getattr(tf, name) for name in tf.__all__}
    names |= {f"mergekit.{name}": getattr(tensorferry.mergekit, name) for name in tensorferry.mergekit.__all__}
    for name, value in names.items():
        yield from facts_of_class(name, value) if inspect.isclass(value) else facts_of_call(name, value)


def test_every_promised_name_and_parameter_is_still_there():
    promised = [line for kept in FROZEN.glob("*/python_names.txt") for line in kept.read_text().splitlines()]
    assert "convert(source, destination)" in promised
    assert sorted(set(promised) - set(facts())) == []


def test_nothing_is_public_by_accident():
    assert {name for name in vars(tf) if not name.startswith("_")} - {"mergekit"} == set(tf.__all__)


def test_results_can_gain_fields_and_pickles_name_no_private_module():
    tf.save({"w": tf.Tensor(bytes(4))}, "a.pt")
    inspection = tf.inspect("a.pt")
    assert dataclasses.is_dataclass(inspection) and not isinstance(inspection, tuple)
    stored = pickle.dumps([inspection, tf.Object("a.B"), tf.LimitError("too many", "raise it")])
    assert b"tensorferry._" not in stored
    again, _, error = pickle.loads(stored)
    assert (again, error.hint) == (inspection, "raise it")


def test_typed_metadata_that_release_1_0_pickled_keeps_its_type():
    kept = (
        b"\x80\x02ctensorferry._values\n_TypedInt\nq\x00K\x07\x85q\x01\x81q\x02}q\x03X\x04"
        b"\x00\x00\x00nodeq\x04(K\x03K K\x07c__builtin__\nbytes\nq\x05)Rq\x06]q\x07tq\x08sb."
    )
    tf.save(
        {"w": tf.Tensor(bytes(4), "f32")}, "a.gguf", metadata={"general.architecture": "llama", "n": pickle.loads(kept)}
    )
    assert gguf.GGUFReader("a.gguf").fields["n"].types == [gguf.GGUFValueType.UINT32]


if __name__ == "__main__":
    print("\n".join(facts()))
