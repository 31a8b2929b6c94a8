"""Older tokenizer files, and tokens that only the settings name, give the ids that they give in transformers."""

import json
from pathlib import Path

import gguf
import pytest
import transformers
from gguf_families import TEXTS, save_family
from harness import convert, refusal
from test_gguf_runs import ids_in_llama_cpp

SAMPLES = [*TEXTS, "a<|endoftext|>b[MASK]c<tool>d<pad>e<image>f</s>g<more>"]
NAMED = {
    "additional_special_tokens": ["<tool>", "</s>", "<more>"],
    "image_token": "<image>",
    "pad_token": {"__type": "AddedToken", "content": "<pad>"},
}
# transformers passes over these ids, and takes the next two that are free.
WITH_GAPS = {"added_tokens_decoder": {"455": {"content": "<tool>"}, "458": {"content": "<more>"}}}

# The family, whether its tokenizer.json is replaced by older files, and the files of settings.
CASES = {
    "bert": ("bert", True, {}),
    "bert-named": ("bert", True, {"tokenizer_config": NAMED | {"tokenizer_class": "BertTokenizerFast"}}),
    "gpt2": ("gpt2", True, {}),
    "gpt2-bos": ("gpt2", True, {"tokenizer_config": {"add_bos_token": True}}),
    "gpt2-map": ("gpt2", True, {"special_tokens_map": {"pad_token": "<pad>", "additional_special_tokens": ["<tool>"]}}),
    "qwen2": ("qwen2", True, {}),
    "named": ("llama", False, {"tokenizer_config": NAMED | {"tokenizer_class": "PreTrainedTokenizerFast"}}),
    "gaps": ("llama", False, {"tokenizer_config": WITH_GAPS | {"tokenizer_class": "PreTrainedTokenizerFast"}}),
}


def save_case(family, has_older_files, files, **changes):
    _, tokenizer = save_family(family, **changes)
    Path("model/tokenizer_config.json").unlink()
    if has_older_files:
        Path("model/tokenizer.json").unlink()
        tokenizer.model.save("model")
    for name, settings in files.items():
        Path(f"model/{name}.json").write_text(json.dumps(settings))


def ids_in_transformers(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return [tokenizer.encode(text) for text in SAMPLES]


@pytest.mark.parametrize("case", CASES)
def test_the_ids_come_back(case):
    save_case(*CASES[case])
    convert("model", "m.gguf")
    convert("m.gguf", "back/")
    assert ids_in_transformers("back") == ids_in_transformers("model")


def test_gaps_among_the_added_tokens_of_tokenizer_json_are_closed():
    save_case(*CASES["gaps"])
    tokenizer = json.loads(Path("model/tokenizer.json").read_text())
    for number, entry in WITH_GAPS["added_tokens_decoder"].items():
        tokenizer["added_tokens"].append(tokenizer["added_tokens"][0] | entry | {"id": int(number)})
    Path("model/tokenizer.json").write_text(json.dumps(tokenizer))
    convert("model", "m.gguf")
    stored = gguf.GGUFReader("m.gguf").fields["tokenizer.ggml.tokens"].contents()
    texts = ["<tool>", "<more>"]
    expected = transformers.AutoTokenizer.from_pretrained("model").convert_tokens_to_ids(texts)
    assert [stored.index(text) for text in texts] == expected


@pytest.mark.full
@pytest.mark.parametrize("case", CASES)
def test_llama_cpp_gives_the_ids(case):
    save_case(*CASES[case])
    convert("model", "m.gguf")
    assert [ids_in_llama_cpp("m.gguf", text) for text in SAMPLES] == ids_in_transformers("model")


def test_a_named_token_without_a_row_is_left_out():
    save_case("llama", False, {"tokenizer_config": {"pad_token": "<pad>"}}, vocab_size=452)
    assert "no row for: '<pad>'" in convert("model", "m.gguf")


@pytest.mark.parametrize(
    ("family", "settings", "words"),
    [
        ("bert", {"tokenizer_class": "BertJapaneseTokenizer"}, "'BertJapaneseTokenizer'"),
        ("bert", {"tokenizer_class": "GPT2Tokenizer"}, "needs vocab.json"),
        ("bert", {"tokenize_chinese_chars": False}, "tokenize_chinese_chars"),
        ("gpt2", {"add_prefix_space": True}, "add_prefix_space"),
    ],
)
def test_older_files_that_llama_cpp_would_read_otherwise_are_refused(family, settings, words):
    save_case(family, True, {"tokenizer_config": settings})
    assert words in refusal("model", "m.gguf")


@pytest.mark.parametrize(("name", "text"), [("merges.txt", "a b c\n"), ("vocab.json", '{"a": -1}')])
def test_a_damaged_older_file_is_named(name, text):
    save_case("gpt2", True, {})
    Path("model", name).write_text(text)
    assert f"in '{name}'" in refusal("model", "m.gguf")
