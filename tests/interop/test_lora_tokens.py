"""Adapters that were trained with added tokens: the folded model has their rows and their tokenizer, in any layout."""

import json
import shutil
from pathlib import Path

import peft
import pytest
import torch
import transformers
from gguf_families import save_family
from harness import convert, ferry, refusal
from safetensors.torch import load_file, save_file
from tiny_models import load_whole

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def save_base(spare_rows=0, **settings):
    """Return the number of its tokens."""
    _, tokenizer = save_family("llama", "base")
    count = tokenizer.get_vocab_size()
    plain_rope = {"rope_parameters": {"rope_type": "default", "rope_theta": 5000.0}}
    sizes = {"hidden_size": 64, "num_attention_heads": 4, "head_dim": 16, "vocab_size": count + spare_rows}
    save_family("llama", "base", **plain_rope | sizes | {"tie_word_embeddings": False} | settings)
    return count


def train(tokens, folder="adapter", **settings):
    """Return the tuned model and its tokenizer."""
    model, tokenizer = load_whole("base"), transformers.AutoTokenizer.from_pretrained("base")
    tokenizer.add_tokens(tokens)
    if len(tokenizer) > model.config.vocab_size:
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    tuned = peft.get_peft_model(model, peft.LoraConfig(**{"r": 2, "target_modules": ["q_proj"]} | settings))
    for parameter in tuned.parameters():
        if parameter.requires_grad:
            parameter.add_(0.1 * torch.randn_like(parameter))
    tuned.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return tuned.eval(), tokenizer


def assert_is_trained(folder, tuned, tokenizer):
    text = "a <tool> and <end>"
    ids = tokenizer.encode(text)
    assert transformers.AutoTokenizer.from_pretrained(folder).encode(text) == ids
    batch = torch.tensor([ids])
    torch.testing.assert_close(load_whole(folder)(batch).logits, tuned(batch).logits, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("spare_rows", [0, 8])
@pytest.mark.parametrize("layout", ["hf", "gguf", "meta", "mistral", "megatron"])
def test_added_tokens_reach_the_folded_model(layout, spare_rows):
    save_base(spare_rows)
    trained = train(["<tool>", "<end>"], modules_to_save=["embed_tokens", "lm_head"])
    other, folded = ("other.gguf", "folded.gguf") if layout == "gguf" else ("other/", "folded/")
    options = ["--companions", "base"] if layout == "megatron" else []
    convert("base", other, "--layout", layout)
    convert(other, "direct/", "--lora", "adapter", "--layout", "hf", *options)
    assert_is_trained("direct", *trained)
    if layout != "megatron":  # Its folder has neither a config nor a tokenizer.
        convert(other, folded, "--lora", "adapter")
        convert(folded, "back/", "--layout", "hf")
        assert_is_trained("back", *trained)


def test_tokens_in_spare_rows_reach_a_gguf_model_whose_embedding_stays():
    save_base(spare_rows=8)
    trained = train(["<tool>", "<end>"])
    convert("base", "base.gguf")
    convert("base.gguf", "folded.gguf", "--lora", "adapter")
    convert("folded.gguf", "back/")
    assert_is_trained("back", *trained)


def test_a_tied_gguf_model_is_untied_by_an_adapter_on_its_embedding():
    save_base(tie_word_embeddings=True)
    trained = train([], target_modules=["embed_tokens"])
    convert("base", "base.gguf")
    convert("base.gguf", "folded.gguf", "--lora", "adapter")
    convert("folded.gguf", "back/")
    assert_is_trained("back", *trained)


def test_the_bases_tokenizer_stays_if_the_adapters_has_no_new_token():
    save_base()
    train([])
    Path("adapter/tokenizer.json").write_text(json.dumps(json.loads(Path("adapter/tokenizer.json").read_text())))
    convert("base", "out/", "--lora", "adapter")
    assert Path("out/tokenizer.json").read_bytes() == Path("base/tokenizer.json").read_bytes()


def test_the_bases_list_of_special_tokens_does_not_outlive_its_tokenizer():
    save_base(spare_rows=8)
    Path("base/special_tokens_map.json").write_text('{"eos_token": "</s>"}')
    _, tokenizer = train(["<end>"])
    tokenizer.eos_token = "<end>"
    tokenizer.save_pretrained("adapter")
    convert("base", "out/", "--lora", "adapter")
    assert transformers.AutoTokenizer.from_pretrained("out").eos_token == "<end>"


def test_two_adapters_must_agree_on_their_added_tokens():
    save_base(spare_rows=8)
    train(["<tool>"], "fewer")
    _, tokenizer = train(["<tool>", "<end>"], "more")
    train(["<other>"], "other")
    for first, second in [("fewer", "more"), ("more", "fewer")]:
        convert("base", "out/", "--lora", first, "--lora", second)
        assert transformers.AutoTokenizer.from_pretrained("out").get_vocab() == tokenizer.get_vocab()
        shutil.rmtree("out")
    assert "different added tokens" in refusal("base", "out/", "--lora", "more", "--lora", "other")


def test_a_token_that_only_the_tokenizers_settings_list_is_kept():
    count = save_base(spare_rows=8)
    train([])
    shutil.copy("base/tokenizer.json", "adapter")
    settings = json.loads(Path("adapter/tokenizer_config.json").read_text())
    settings["added_tokens_decoder"] = {str(count): {"content": "<tool>", "special": True}}
    Path("adapter/tokenizer_config.json").write_text(json.dumps(settings))
    assert count in transformers.AutoTokenizer.from_pretrained("adapter").encode("a <tool>")
    convert("base", "out/", "--lora", "adapter")
    assert count in transformers.AutoTokenizer.from_pretrained("out").encode("a <tool>")


def save_with_names(embedding, head):
    """An adapter of only a larger embedding and head, under a layout's own names. Return the two."""
    train(["<tool>", "<end>"], modules_to_save=["embed_tokens", "lm_head"])
    saved = load_file("adapter/adapter_model.safetensors")
    names = {"model.embed_tokens": embedding, "lm_head": head}
    whole = {f"base_model.model.{new}.weight": saved[f"base_model.model.{old}.weight"] for old, new in names.items()}
    save_file(whole, "adapter/adapter_model.safetensors")
    config = json.loads(Path("adapter/adapter_config.json").read_text())
    Path("adapter/adapter_config.json").write_text(json.dumps(config | {"modules_to_save": [embedding, head]}))
    return whole.values()


@pytest.mark.parametrize("layout", ["meta", "mistral"])
def test_params_json_follows_an_adapter_in_the_layouts_own_names(layout):
    count = save_base()
    embedding, head = save_with_names("tok_embeddings", "output")
    convert("base", "own/", "--layout", layout)
    convert("own", "folded/", "--lora", "adapter")
    assert json.loads(Path("folded/params.json").read_text())["vocab_size"] == count + 2
    convert("folded", "back/", "--layout", "hf")
    model = load_whole("back")
    assert torch.equal(model.model.embed_tokens.weight, embedding)
    assert torch.equal(model.lm_head.weight, head)
    assert transformers.AutoTokenizer.from_pretrained("back").convert_tokens_to_ids("<end>") == count + 1


def test_a_gguf_model_is_not_resized_without_its_tokenizer():
    save_base()
    save_with_names("token_embd", "output")
    convert("base", "base.gguf")
    assert "metadata cannot follow" in refusal("base.gguf", "folded.gguf", "--lora", "adapter")


def test_a_vocabulary_size_that_the_config_leaves_to_its_class_is_stated():
    save_base(vocab_size=transformers.LlamaConfig().vocab_size)
    config = json.loads(Path("base/config.json").read_text())
    rows = config.pop("vocab_size") + 64
    Path("base/config.json").write_text(json.dumps(config))
    model = load_whole("base")
    model.resize_token_embeddings(rows, mean_resizing=False)
    settings = peft.LoraConfig(r=2, target_modules=["q_proj"], modules_to_save=["embed_tokens", "lm_head"])
    peft.get_peft_model(model, settings).save_pretrained("adapter")
    convert("base", "out/", "--lora", "adapter")
    assert load_whole("out").config.vocab_size == rows


def test_added_tokens_without_rows_are_named():
    save_base()
    train(["<tool>"])
    saved = load_file("adapter/adapter_model.safetensors")
    save_file({name: one for name, one in saved.items() if ".lora_" in name}, "adapter/adapter_model.safetensors")
    assert "adds '<tool>', but the adapter has no embedding" in convert("base", "out/", "--lora", "adapter")


def test_a_merge_names_the_tokens_that_only_a_union_keeps():
    save_base(spare_rows=8)
    trained = train(["<tool>", "<end>"], modules_to_save=["embed_tokens", "lm_head"])
    said = ferry("merge", "base+adapter", "out/", "--method", "task_arithmetic", "--base", "base").stderr
    assert "adds the tokens '<tool>', '<end>'" in said
    recipe = {"merge_method": "task_arithmetic", "base_model": "base", "tokenizer_source": "union"}
    Path("union.yml").write_text(
        json.dumps(recipe | {"models": [{"model": "base+adapter", "parameters": {"weight": 1}}]})
    )
    ferry("merge", "union.yml", "union/")
    ids = trained[1].encode("a <tool> and <end>")
    assert transformers.AutoTokenizer.from_pretrained("union").encode("a <tool> and <end>") == ids
    torch.testing.assert_close(
        load_whole("union").model.embed_tokens.weight[ids], trained[0].get_input_embeddings()(torch.tensor(ids))
    )


def test_a_merge_of_resized_folds_takes_the_config_of_its_companions():
    count = save_base()
    trained = train(["<tool>", "<end>"], modules_to_save=["embed_tokens", "lm_head"])
    convert("base", "own/", "--layout", "mistral")
    options = ["--companions", "base", "--config", f"vocab_size={count + 2}"]
    shutil.copytree("adapter", "twin")
    ferry("merge", "own+adapter", "own+twin", "out/", *options)
    assert_is_trained("out", *trained)
