"""A rope setting reaches the loaded model, wherever the config keeps it."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from harness import convert, ferry, refusal
from test_model_table import write_hollow_folder
from tiny_models import load_whole, tiny_llama

PLAIN = {"rope_type": "default", "rope_theta": 20000.0}
LINEAR = {"rope_type": "linear", "factor": 2.0}


def rope_of(folder):
    return load_whole(folder).config.rope_parameters


def test_the_old_name_of_the_base_sets_it_in_a_new_config():
    tiny_llama(rope_parameters=dict(PLAIN)).save_pretrained("model")
    convert("model", "out/", "--config", "rope_theta=500000")
    assert rope_of("out") == PLAIN | {"rope_theta": 500000}


@pytest.mark.parametrize(
    "edits", [[f"rope_scaling={json.dumps(LINEAR)}"], ["rope_scaling.rope_type=linear", "rope_scaling.factor=2.0"]]
)
def test_a_scaling_under_its_old_name_keeps_the_base(edits):
    tiny_llama(rope_parameters=dict(PLAIN)).save_pretrained("model")
    convert("model", "out/", *(word for edit in edits for word in ("--config", edit)))
    assert rope_of("out") == PLAIN | LINEAR


def test_a_base_for_each_kind_of_layer_must_be_named():
    sizes = {"hidden_size": 16, "intermediate_size": 8, "num_hidden_layers": 6, "vocab_size": 50, "head_dim": 8}
    transformers.Gemma3ForCausalLM(transformers.Gemma3TextConfig(**sizes)).save_pretrained("model")
    hinted = "rope_parameters.full_attention.rope_theta=5000"
    assert hinted in refusal("model", "out/", "--config", "rope_theta=5000")
    convert("model", "out/", "--config", hinted)
    assert rope_of("out")["full_attention"]["rope_theta"] == 5000


def test_a_merge_names_a_model_with_another_base():
    for name, base in [("short", 20000.0), ("alike", 20000.0), ("long", 500000.0)]:
        tiny_llama(rope_parameters=PLAIN | {"rope_theta": base}).save_pretrained(name)
    assert "rope_theta" not in ferry("merge", "short", "alike", "same/").stderr
    assert "'long' was trained with another rope_theta" in ferry("merge", "short", "long", "mixed/").stderr
    ferry("merge", "short", "long", "chosen/", "--config", "rope_theta=500000")
    assert rope_of("chosen")["rope_theta"] == 500000


@pytest.mark.parametrize(("width", "layers", "factor"), [(2048, 16, 32), (2048, 2, 8)])
def test_metas_scaled_rope_has_the_factor_of_the_published_config(width, layers, factor):
    scaling = {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 8192}
    rope = {"rope_type": "llama3", "rope_theta": 500000.0, "factor": factor, **scaling}
    config = transformers.LlamaConfig(
        hidden_size=width,
        num_hidden_layers=layers,
        num_key_value_heads=1,
        intermediate_size=8,
        vocab_size=8,
        max_position_embeddings=131072,
        rope_parameters=rope,
    )
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(config)
    write_hollow_folder(model, model.state_dict())
    convert("hollow", "meta/", "--layout", "meta")
    Path("meta/config.json").unlink(missing_ok=True)
    convert("meta", "back/", "--layout", "hf")
    assert transformers.AutoConfig.from_pretrained("back").rope_parameters == rope
