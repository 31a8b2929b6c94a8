"""models/table.json says what the installed transformers does, and no class's own weights are refused by it."""

import json
import math
import random
import struct
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import torch
import transformers
from harness import FERRY, ROOT
from transformers.core_model_loading import revert_weight_conversion

sys.path.append(str(ROOT / "models/generate"))
import configs
import generate

TEXT = (ROOT / "models/table.json").read_text()
TABLE = json.loads(TEXT)
CLASSES = [name for name in TABLE if name != "version" and not {":", "/"} & set(name)]
SAMPLE = [
    "BartForConditionalGeneration",
    "BertForMaskedLM",
    "Blip2VisionModel",
    "CLIPModel",
    "DeepseekV3ForCausalLM",
    "GPT2LMHeadModel",
    "Gemma3ForConditionalGeneration",
    "LlamaForCausalLM",
    "LlavaForConditionalGeneration",
    "MarianMTModel",
    "MixtralForCausalLM",
    "Nemotron3DiarizationForAudioFrameClassification",
    "Qwen2VLForConditionalGeneration",
    "SwitchTransformersForConditionalGeneration",
    "T5ForConditionalGeneration",
    "ViTForImageClassification",
    "VisionEncoderDecoderModel",
    "Wav2Vec2ForCTC",
    "WhisperForConditionalGeneration",
]


def with_parts(table, key):
    """An entry with its parts' entries and its rules in place of their keys."""
    entry = dict(table[key])
    entry["parts"] = {
        path: one | {"class": with_parts(table, one["class"])} for path, one in entry.get("parts", {}).items()
    }
    entry["conversion"] = table.get(f"conversion:{entry.get('conversion')}")
    return entry


@pytest.mark.filterwarnings("ignore")
def test_a_sample_of_the_table_is_what_transformers_gives():
    made = json.loads(generate.as_text(generate.make_table(dict(generate.describe_classes(SAMPLE)))))
    for name in SAMPLE:
        assert with_parts(made, name) == with_parts(TABLE, name), "run models/generate/generate.py"
    general = [key for key in made if key in ("version", "conversion:legacy") or key.startswith("model_type:")]
    assert {key: TABLE.get(key) for key in general} == {key: made[key] for key in general}


@pytest.mark.full
@pytest.mark.filterwarnings("ignore")
def test_the_whole_table_is_what_transformers_gives():
    made = generate.as_text(generate.make_table(dict(generate.describe_classes(generate.class_names()))))
    assert set(made.splitlines()) ^ set(TEXT.splitlines()) == set(), "run models/generate/generate.py"


def varied_config(kind, seed):
    """The default config with two layers and four experts. A seed flips half of its switches too."""
    chance = random.Random(seed)

    def vary(values):
        layers = values.get("num_hidden_layers")
        for key, value in values.items():
            if isinstance(value, dict):
                vary(value)
            elif isinstance(value, bool) and seed and chance.random() < 0.5:
                values[key] = not value
            elif str(key).endswith("layer_types") and isinstance(value, list) and len(value) == layers:
                values[key] = value[:2]
            elif type(value) is int and (key == "num_hidden_layers" or str(key).endswith("_experts")):
                values[key] = min(value, 2 if key == "num_hidden_layers" else 4)
        return values

    return kind.config_class.from_dict(vary(configs.default_config(kind.config_class).to_dict()))


def write_hollow_folder(model, state):
    """The model's config, and weights of the right shapes in a file that is one hole."""
    header, end = {}, 0
    for name, tensor in state.items():
        size = 2 * math.prod(tensor.shape)
        header[name] = {"dtype": "BF16", "shape": list(tensor.shape), "data_offsets": [end, end + size]}
        end += size
    text = json.dumps(header).encode()
    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained("hollow")
    with Path("hollow/model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + end)


def refusals(name, seed):
    """What ferry has against the class's weights, under their names in memory and as save_pretrained writes them."""
    kind = getattr(transformers, name)
    try:
        with warnings.catch_warnings(action="ignore"), torch.device("meta"):
            model = kind(varied_config(kind, seed))
            state = {key: one for key, one in model.state_dict().items() if key not in model.all_tied_weights_keys}
            saved = revert_weight_conversion(model, state)
            write_hollow_folder(model, state)
    except Exception:  # The class does not take this mixture of switches.
        return None
    said = []
    for weights in (state,) if saved.keys() == state.keys() else (state, saved):
        write_hollow_folder(model, weights)
        run = subprocess.run(
            [FERRY, "convert", "hollow", "out/", "--dry-run"], capture_output=True, text=True, check=False
        )
        # Space is reckoned after the check, and the largest models do not fit on the disk.
        if run.returncode != 0 and "the disk is too full" not in run.stderr:
            said.append(run.stderr)
    return said


@pytest.mark.parametrize("names", [SAMPLE, pytest.param(CLASSES, marks=pytest.mark.full)], ids=["sample", "all"])
def test_no_class_has_its_own_weights_refused(names):
    outcomes = {(name, seed): refusals(name, seed) for name in names for seed in (0, 1, 2)}
    assert {case: said for case, said in outcomes.items() if said} == {}
    assert sum(said is not None for said in outcomes.values()) > 2 * len(names)
