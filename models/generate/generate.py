"""Writes models/table.json from the installed transformers, which should be the one that tests/interop pins.

python models/generate/generate.py            # All classes, in a few minutes
python models/generate/generate.py CLASS...   # Prints these classes' entries instead
"""

import json
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import transformers
from classes import Entry, describe_class, describe_conversion
from transformers.models.auto import modeling_auto

TABLE = Path(__file__).parent.parent / "table.json"
# The classes that choose a part of another model, or a class for a config that names none.
AUTO_CLASSES = (
    "AutoModel",
    "AutoModelForCausalLM",
    "AutoModelForMaskedLM",
    "AutoModelForSeq2SeqLM",
    "AutoModelForSpeechSeq2Seq",
    "AutoModelForImageTextToText",
)


def class_names() -> list[str]:
    modules = transformers._class_to_module
    return sorted(name for name in modules if ".modeling_" in modules[name] and ".auto." not in modules[name])


def describe_classes(names: list[str]) -> Iterator[tuple[str, Entry]]:
    """Leaves out, and reports, the classes that cannot be built from their default config."""
    for name in names:
        try:
            kind = getattr(transformers, name)
            is_model = isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)
            if is_model and not name.endswith(("PreTrainedModel", "PretrainedModel")):
                yield name, json.loads(json.dumps(describe_class(kind)))
        except Exception as error:
            print(f"left out {name}: {type(error).__name__}: {' '.join(str(error).split())[:120]}", file=sys.stderr)


def model_types() -> dict[str, dict[str, str]]:
    types: dict[str, dict[str, str]] = {}
    for auto_class in AUTO_CLASSES:
        for model_type, names in getattr(modeling_auto, auto_class)._model_mapping._model_mapping.items():
            types.setdefault(model_type, {})[auto_class] = names if isinstance(names, str) else names[0]
    return types


def make_table(classes: dict[str, Entry]) -> dict[str, Any]:
    """Stores each part once. One that differs from its class built alone gets a name such as "BertModel/2"."""
    table: dict[str, Any] = {"version": {"table": 1, "transformers": transformers.__version__}}
    variants = {name: [entry] for name, entry in classes.items()}

    def store(entry: Entry) -> str:
        known = variants.setdefault(entry["name"], [{}])
        if entry not in known:
            known.append(entry)
        key = entry["name"] if known[0] == entry else f"{entry['name']}/{known.index(entry) + 1}"
        table[key] = {member: value for member, value in entry.items() if member != "name"}
        if "parts" in entry:
            table[key]["parts"] = {path: one | {"class": store(one["class"])} for path, one in entry["parts"].items()}
        if "conversion" in entry:
            table[f"conversion:{entry['conversion']}"] = describe_conversion(entry["conversion"])
        return str(key)

    for entry in classes.values():
        store(entry)
    table["conversion:legacy"] = describe_conversion("legacy")
    return table | {f"model_type:{name}": autos for name, autos in model_types().items()}


def as_text(table: dict[str, Any]) -> str:
    """One entry to a line, so that the library finds and parses only those that it needs."""
    lines = [f'"{key}":{json.dumps(table[key], separators=(",", ":"))}' for key in sorted(table)]
    return "{\n" + ",\n".join(lines) + "\n}\n"


def main() -> None:
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    if len(sys.argv) > 1:
        for name, entry in describe_classes(sys.argv[1:]):
            print(name, json.dumps(entry))
    else:
        TABLE.write_text(as_text(make_table(dict(describe_classes(class_names())))))


if __name__ == "__main__":
    main()
