"""Unusual but legal configs and tokenizers reach llama.cpp and come back as transformers reads them, or are refused."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from gguf_families import TEXTS, outputs_of, rope, save_family, save_tokenizer
from harness import convert, ferry, inspect, refusal
from test_gguf_runs import assert_close, embeddings_in_llama_cpp, last_logits_in_llama_cpp
from tiny_models import load_whole
from tokenizers import AddedToken, Tokenizer

TEXT = TEXTS[0] + TEXTS[1]
ABSENT = object()
LINEAR = {"rope_type": "linear", "factor": 2.0}

# The family, and the keys that its saved config then gets.
CONFIGS = {
    "bidirectional": ("qwen3", {"is_causal": False}),
    "theta-in-scaling": ("llama", {"rope_parameters": ABSENT, "rope_scaling": LINEAR | {"rope_theta": 300.0}}),
    "original-length-in-rope": ("phi3", {"original_max_position_embeddings": ABSENT}),
    "swish": ("llama", {"hidden_act": "swish"}),
}


def edit(path, **changes):
    edited = json.loads(Path(path).read_text()) | changes
    Path(path).write_text(json.dumps({key: value for key, value in edited.items() if value is not ABSENT}))


def saved_with(case):
    """Return the ids of the text, and what transformers makes of them."""
    family, changes = CONFIGS[case]
    ids = save_family(family)[1].encode(TEXT).ids
    edit("model/config.json", **changes)
    return ids, outputs_of(load_whole("model"), ids)


def tokenizer_that_came_back():
    said = convert("model", "m.gguf")
    convert("m.gguf", "back/")
    return transformers.AutoTokenizer.from_pretrained("back"), said


@pytest.mark.parametrize("case", CONFIGS)
def test_a_config_comes_back_with_its_logits(case):
    ids, expected = saved_with(case)
    assert "does not apply" not in convert("model", "m.gguf", "--config", "use_cache=false")
    convert("m.gguf", "back/")
    torch.testing.assert_close(outputs_of(load_whole("back"), ids), expected)


@pytest.mark.full
@pytest.mark.parametrize("case", CONFIGS)
def test_a_config_runs_as_in_transformers(case):
    _, expected = saved_with(case)
    convert("model", "m.gguf")
    assert_close(last_logits_in_llama_cpp("m.gguf", TEXT), expected[-1])


def test_a_theta_that_rope_scaling_hides_is_refused_and_the_hint_gives_it():
    model, tokenizer = save_family("llama", **rope("linear", factor=2.0))
    edit("model/config.json", **rope("default"), rope_scaling=LINEAR)
    assert "--config rope_scaling.rope_theta=X" in refusal("model", "m.gguf")
    convert("model", "m.gguf", "--config", "rope_scaling.rope_theta=5000")
    convert("m.gguf", "back/")
    ids = tokenizer.encode(TEXT).ids
    torch.testing.assert_close(outputs_of(load_whole("back"), ids), outputs_of(model, ids), atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", ["qwen3", "gemma2"])
def test_biases_that_llama_cpp_lacks_cannot_be_excluded(family):
    save_family(family, attention_bias=True)
    assert "attention_bias" in refusal("model", "m.gguf", "--exclude", "*.bias")


def save_bare(family):
    model, tokenizer = save_family(family)
    shutil.rmtree("model")
    model.model.save_pretrained("model")
    tokenizer.save("model/tokenizer.json")
    ids = tokenizer.encode(TEXT).ids
    return ids, outputs_of(model.model, ids)


@pytest.mark.parametrize("family", ["mistral", "qwen3", "gemma3"])
def test_an_embedding_model_without_prefix_and_head_converts(family):
    ids, expected = save_bare(family)
    convert("model", "m.gguf")
    convert("m.gguf", "back/")
    torch.testing.assert_close(outputs_of(load_whole("back").model, ids), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("command", [["convert", "model"], ["merge", "model", "other"]], ids=["convert", "merge"])
@pytest.mark.parametrize("is_tied", [False, True])
def test_a_root_may_leave_out_only_a_tied_head(command, is_tied):
    model, _ = save_family("llama", tie_word_embeddings=is_tied)
    Path("model/model.safetensors").unlink()
    torch.save(model.state_dict(), "model/pytorch_model.bin")
    shutil.copytree("model", "other")
    # A merge takes such a folder whole.
    is_refused = not is_tied and command[0] == "convert"
    said = ferry(*command, "m.gguf", "--root", "model", status=2 if is_refused else 0).stderr
    assert ("the root leaves out 'lm_head.weight'" in said) == is_refused
    ferry(*command, "whole.gguf")
    for path in Path().glob("*.gguf"):
        assert ("output.weight" in [tensor["name"] for tensor in inspect(path)["tensors"]]) != is_tied


@pytest.mark.full
def test_such_a_model_gives_its_hidden_states_in_llama_cpp():
    _, expected = save_bare("qwen3")
    convert("model", "m.gguf")
    assert_close(embeddings_in_llama_cpp("m.gguf", TEXT, "--pooling", "last")[0], expected[-1])


@pytest.mark.parametrize("flags", [("--layout", "gguf"), ("--to", "gguf")])
def test_a_folder_may_be_the_destination(flags):
    save_family("llama")
    convert("model", "out/", *flags)
    assert inspect(*Path("out").glob("*.gguf"))["metadata"]["general.architecture"] == "llama"


@pytest.mark.parametrize("kind", ["qwen2", "prepend", "wordpiece"])
def test_added_tokens_come_back_with_their_flags(kind):
    save_family("bert" if kind == "wordpiece" else "llama")
    tokenizer = Tokenizer.from_str(save_tokenizer(kind, "model").to_str())
    tokenizer.add_tokens(["FoXy", AddedToken("<tool>", lstrip=True, rstrip=True), AddedToken("foo", single_word=True)])
    tokenizer.save("model/tokenizer.json")
    rebuilt, said = tokenizer_that_came_back()
    assert "may give other ids" in said
    for text in ("hello <tool> world<tool>x", "foxfoo foo foxy aFoXy"):
        assert rebuilt.encode(text) == tokenizer.encode(text).ids


@pytest.mark.parametrize(
    ("family", "kind", "settings"),
    [
        ("llama", "smollm", {"tokenizer_class": "PreTrainedTokenizerFast", "add_bos_token": True}),
        ("llama", "prepend", {"tokenizer_class": "LlamaTokenizer", "add_prefix_space": False}),
        ("bert", "wordpiece", {"tokenizer_class": "BertTokenizer", "do_lower_case": False}),
    ],
)
def test_the_tokenizers_class_decides_which_settings_count(family, kind, settings):
    save_family(family)
    save_tokenizer(kind, "model")
    edit("model/tokenizer_config.json", **settings)
    expected = transformers.AutoTokenizer.from_pretrained("model").encode(TEXT)
    assert tokenizer_that_came_back()[0].encode(TEXT) == expected


def test_a_space_before_byte_level_text_is_refused():
    save_family("gpt2")
    edit("model/tokenizer_config.json", tokenizer_class="GPT2Tokenizer", add_prefix_space=True)
    assert "add_prefix_space" in refusal("model", "m.gguf")


def test_a_special_token_that_only_the_settings_name_is_one():
    save_family("mixtral")
    edit("model/tokenizer.json", added_tokens=[])
    edit("model/tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    expected = transformers.AutoTokenizer.from_pretrained("model").encode("a</s>b")
    assert tokenizer_that_came_back()[0].encode("a</s>b") == expected


def test_byte_fallback_without_a_bytes_token_is_refused():
    save_family("mixtral")
    path = Path("model/tokenizer.json")
    path.write_text(path.read_text().replace("<0x0A>", "other"))
    assert "no token <0x0A>" in refusal("model", "m.gguf")


def test_every_chat_template_comes_back_as_transformers_reads_it():
    save_family("llama")
    Path("model/additional_chat_templates").mkdir()
    Path("model/additional_chat_templates/tool_use.jinja").write_text("tools")
    Path("model/chat_template.jinja").write_bytes(b"one\r\ntwo")
    assert tokenizer_that_came_back()[0].chat_template == {"default": "one\ntwo", "tool_use": "tools"}


def test_asking_for_the_layout_checks_a_model_that_has_it():
    save_family("llama")
    convert("model", "m.gguf")
    assert "could not load it" in refusal("m.gguf", "out.gguf", "--layout", "gguf", "--exclude", "*.ffn_up.*")
    convert("m.gguf", "out.gguf", "--layout", "gguf")
