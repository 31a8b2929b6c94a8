"""Whose config, tokenizer and templates a merge gets, and which tensors a filter and a vocabulary reach."""

import json
from pathlib import Path

import peft
import pytest
import torch
import transformers
from harness import ferry
from safetensors.torch import load_file, save_file
from test_merge_models import IDS, loaded, refusal, save_model, save_with_tokens, stacking, write_recipe


def averaging(*models, **more):
    settings = {"merge_method": "linear", "parameters": {"weight": 1}} | more
    return write_recipe(models=[{"model": model} for model in models], **settings)


def json_in(path):
    return json.loads(Path(path).read_text())


@pytest.mark.parametrize("change", ["dtype", "slices", "template", "layout"])
def test_a_recipe_changes_the_files_that_companions_names(change):
    save_with_tokens("base")
    save_with_tokens("chat", eos_token_id=7, max_position_embeddings=4096)
    settings = json_in("chat/tokenizer_config.json") | {"eos_token": "t7", "chat_template": "old"}
    Path("chat/tokenizer_config.json").write_text(json.dumps(settings))
    if change == "layout":
        ferry("convert", "base", "mistral/", "--layout", "mistral")
    recipe = {
        "dtype": lambda: averaging("base", "chat", dtype="bfloat16"),
        "slices": lambda: stacking(("base", 0, 2), ("chat", 1, 4)),
        "template": lambda: averaging("base", "chat", chat_template="new {{ messages }}"),
        "layout": lambda: averaging("mistral", "chat"),
    }[change]()
    ferry("merge", recipe, "out/", "--companions", "chat")
    config, tokenizer = loaded("out").config, transformers.AutoTokenizer.from_pretrained("out")
    assert (config.max_position_embeddings, config.eos_token_id, tokenizer.eos_token_id) == (4096, 7, 7)
    assert config.num_hidden_layers == (5 if change == "slices" else 4)
    assert json_in("out/config.json")["dtype"] == ("bfloat16" if change == "dtype" else "float32")
    assert tokenizer.chat_template == ("new {{ messages }}" if change == "template" else "old")


@pytest.mark.parametrize("source", ["union", "base"])
def test_companions_and_a_recipe_cannot_both_choose_the_tokenizer(source):
    save_with_tokens("base")
    save_with_tokens("chat", "[PAD]", "[END]", eos_token_id=33)
    recipe = averaging("base", "chat", base_model="base", tokenizer_source=source)
    assert "name that model as the tokenizer's source" in refusal(recipe, "out/", "--companions", "chat")
    ferry("merge", recipe, "same/", "--companions", "base")
    ferry("merge", averaging("base", "chat", tokenizer_source="chat"), "out/")
    assert loaded("out").config.eos_token_id == transformers.AutoTokenizer.from_pretrained("out").eos_token_id == 33


def test_all_named_templates_come_from_the_tokenizers_source():
    for name, more in {"a": "rag", "b": "tool_use"}.items():
        save_with_tokens(name)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        tokenizer.chat_template = {"default": name, more: f"{name} {more}"}
        tokenizer.save_pretrained(name)
    ferry("merge", averaging("a", "b", tokenizer_source="b"), "out/")
    assert transformers.AutoTokenizer.from_pretrained("out").chat_template == {"default": "b", "tool_use": "b tool_use"}


def test_a_recipes_template_reaches_the_processor():
    for name in "ab":
        save_with_tokens(name)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        transformers.LlavaProcessor(transformers.CLIPImageProcessor(), tokenizer).save_pretrained(name)
        Path(name, "chat_template.json").write_text(json.dumps({"chat_template": "old"}))
    ferry("merge", averaging("a", "b", chat_template="new {{ messages }}"), "out/")
    assert transformers.AutoProcessor.from_pretrained("out").chat_template == "new {{ messages }}"


@pytest.mark.parametrize(
    ("model_type", "settings", "word", "is_taken"),
    [
        # The files call the module "block_sparse_moe".
        ("mixtral", {"num_local_experts": 2}, "mlp", lambda name: ".mlp." in name),
        ("mixtral", {"num_local_experts": 2}, "down_proj", lambda name: "down_proj" in name),
        ("qwen3_moe", {"num_experts": 2, "num_experts_per_tok": 1}, "down_proj", lambda name: "down_proj" in name),
    ],
)
def test_a_filter_also_goes_by_the_loaded_models_names(model_type, settings, word, is_taken):
    base, tuned = (save_model(name, model_type, seed, **settings) for seed, name in enumerate(["base", "tuned"]))
    shares = {"t": [{"filter": word, "value": 1}, {"value": 0}]}
    ferry("merge", averaging("tuned", merge_method="slerp", base_model="base", parameters=shares), "out/")
    for name, tensor in loaded("out").state_dict().items():
        torch.testing.assert_close(tensor, (tuned if is_taken(name) else base).state_dict()[name], msg=name)


def test_a_filter_reaches_a_model_that_was_saved_without_its_prefix():
    config = transformers.GPT2Config(n_layer=2, n_embd=8, n_head=2, vocab_size=32, bos_token_id=1, eos_token_id=2)
    first, second = transformers.GPT2LMHeadModel(config), transformers.GPT2LMHeadModel(config)
    first.save_pretrained("first")
    second.transformer.save_pretrained("second")
    weights = {"weight": [{"filter": "transformer.h.", "value": 0.2}, {"value": 0.5}]}
    ferry("merge", averaging("first", "second", parameters=weights), "out/")
    for name, tensor in loaded("out").state_dict().items():
        torch.testing.assert_close(tensor, (first.state_dict()[name] + second.state_dict()[name]) / 2)


@pytest.mark.parametrize("is_cut", [False, True])
def test_barts_bias_of_the_logits_follows_the_vocabulary(is_cut):
    sizes = {"d_model": 8, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    biases = []
    for name, more in {"small": [], "large": ["[PAD]", "[END]"]}.items():
        save_with_tokens(name, *more)
        config = transformers.BartConfig(
            vocab_size=32 + len(more), encoder_attention_heads=2, decoder_attention_heads=2, **sizes
        )
        model = transformers.BartForConditionalGeneration(config)
        biases.append(model.final_logits_bias.normal_())
        model.save_pretrained(name)
    if is_cut:
        ferry("merge", "small", "large", "out/", "--unsafe-truncate-embeddings")
    else:
        ferry("merge", averaging("small", "large", tokenizer_source="union"), "out/")
    shared = (biases[0] + biases[1][:, :32]) / 2
    expected = shared if is_cut else torch.cat([shared, biases[1][:, 32:]], dim=1)
    merged = transformers.BartForConditionalGeneration.from_pretrained("out")
    torch.testing.assert_close(merged.final_logits_bias, expected)


def test_a_filter_tells_the_parts_of_fused_experts_apart():
    for seed, name in enumerate(["base", "tuned"]):
        save_model(name, "qwen3_moe", seed, num_experts=2, num_experts_per_tok=1)
    shares = {"t": [{"filter": "up_proj", "value": 1}, {"value": 0}]}
    ferry("merge", averaging("tuned", merge_method="slerp", base_model="base", parameters=shares), "out/")
    base, tuned, merged = (load_file(f"{name}/model.safetensors") for name in ["base", "tuned", "out"])
    for name, tensor in merged.items():
        torch.testing.assert_close(tensor, (tuned if "up_proj" in name else base)[name], msg=name)


@pytest.mark.parametrize("root", ["model", "ema"])
def test_a_root_passes_by_a_model_folder_among_trainers_checkpoints(root):
    models = {
        name: save_model(name, seed=seed, tie_word_embeddings=False) for seed, name in enumerate(["model", "ema"])
    }
    save_model("base", seed=2, tie_word_embeddings=False)
    torch.save({name: model.state_dict() for name, model in models.items()}, "step.pt")
    arguments = ["step.pt", "out/", "--base", "base", "--method", "task_arithmetic", "--root"]
    assert "no tensors under the root 'typo'" in refusal(*arguments, "typo")
    ferry("merge", *arguments, root)
    torch.testing.assert_close(loaded("out")(IDS).logits, models[root](IDS).logits)


def test_companions_bring_no_tokenizer_that_cut_embeddings_lack_rows_for():
    save_with_tokens("small")
    save_with_tokens("large", "[PAD]", "[END]")
    flags = ["--unsafe-truncate-embeddings", "--companions", "large", "--config", "vocab_size=32"]
    assert "leave out --companions" in refusal("small", "large", "out/", *flags)
    ferry("merge", "large", "small", "out/", *flags)
    assert len(transformers.AutoTokenizer.from_pretrained("out")) == loaded("out").config.vocab_size == 32


def test_a_leads_adapter_does_not_hide_that_its_tokens_are_others():
    model = save_with_tokens("x", "<x0>", "<x1>")
    save_with_tokens("y", "<y0>", "<y1>")
    peft.get_peft_model(model, peft.LoraConfig(r=2, target_modules=["q_proj"])).save_pretrained("adapter")
    assert "has other tokens" in refusal("x+adapter", "y", "out/", "--companions", "y")


def test_companions_do_not_bring_the_weights_of_a_further_module():
    for name, value in {"a": 1.0, "b": 1.0, "other": 4.0}.items():
        save_model(name)
        Path(name, "2_Dense").mkdir()
        Path(name, "2_Dense/config.json").write_text('{"in_features": 2, "out_features": 2}')
        Path(name, "modules.json").write_text(json.dumps([{"path": ""}, {"path": "2_Dense"}]))
        save_file({"linear.weight": torch.full([2, 2], value)}, f"{name}/2_Dense/model.safetensors")
    ferry("merge", "a", "b", "out/", "--companions", "other")
    assert load_file("out/2_Dense/model.safetensors")["linear.weight"].eq(1).all()
