"""Weights that a trainer keeps under a key: each hint leads to the model, and nothing else passes for it."""

import shutil

import pytest
import torch
import transformers
from harness import convert, ferry, refusal
from safetensors.torch import load_file
from tiny_models import load_whole, tiny_llama

TOKENS = torch.arange(3, 15)[None]


def tiny_gpt2():
    config = transformers.GPT2Config(n_layer=2, n_embd=32, n_head=4, vocab_size=64, bos_token_id=1, eos_token_id=2)
    return transformers.GPT2LMHeadModel(config)


def assert_is(folder, model):
    torch.testing.assert_close(load_whole(folder, type(model))(TOKENS).logits, model.eval()(TOKENS).logits)


@pytest.mark.parametrize("make", [tiny_llama, tiny_gpt2])
def test_two_copies_of_a_model_are_never_mixed(make):
    average = make()
    average.save_pretrained("base")
    live = {name: tensor + 0.01 for name, tensor in average.state_dict().items()}
    torch.save({"model": live, "ema": average.state_dict()}, "both.pt")
    assert "--root ema or --root model" in refusal("both.pt", "out/", "--companions", "base")
    convert("both.pt", "out/", "--companions", "base", "--root", "ema")
    assert_is("out", average)


def test_two_names_that_load_as_one_are_refused():
    model = tiny_llama()
    model.save_pretrained("base")
    torch.save({"model": model.state_dict(), "ema": model.state_dict()}, "both.pt")
    assert "one tensor to loaders" in refusal("both.pt", "out/", "--companions", "base", "--strip-prefix", "ema.")


def tiny_llava():
    text = tiny_llama(tie_word_embeddings=False).config
    vision = transformers.CLIPVisionConfig(
        hidden_size=16, intermediate_size=16, num_hidden_layers=2, num_attention_heads=2, image_size=16, patch_size=8
    )
    return transformers.LlavaForConditionalGeneration(transformers.LlavaConfig(vision_config=vision, text_config=text))


@pytest.mark.parametrize("make", [tiny_llama, tiny_llava])
def test_a_key_that_loaders_partly_overlook_is_named_as_the_root(make):
    model = make()
    model.save_pretrained("base")
    torch.save({"model": load_file("base/model.safetensors"), "step": 3}, "trained.pt")
    said = refusal("trained.pt", "out/", "--companions", "base")
    assert "try --root model" in said
    assert "tie_word_embeddings=true" not in said
    forced = ["--config", "tie_word_embeddings=true"]
    assert "try --root model" in refusal("trained.pt", "out/", "--companions", "base", *forced)
    convert("trained.pt", "out/", "--companions", "base", "--root", "model")
    assert_is("out", model)


@pytest.mark.parametrize("is_tied", [True, False])
@pytest.mark.parametrize("how", [[], ["--layout", "meta"], ["--layout", "keep"], ["--dtype", "bf16"], ["--to", "dcp"]])
def test_a_root_never_leaves_a_trained_head_behind(is_tied, how):
    tiny_llama(tie_word_embeddings=is_tied).save_pretrained("base")
    trained = tiny_llama(tie_word_embeddings=False)
    torch.save(trained.state_dict(), "bare.pt")
    said = refusal("bare.pt", "out/", "--companions", "base", "--root", "model", *how)
    assert "the root leaves out 'lm_head.weight'" in said
    convert("bare.pt", "out/", "--companions", "base")
    assert_is("out", trained)


def test_a_merge_never_leaves_a_trained_head_behind():
    tiny_llama(tie_word_embeddings=True).save_pretrained("base")
    for name in "a.pt", "b.pt":
        torch.save(tiny_llama(tie_word_embeddings=False).state_dict(), name)
    result = ferry("merge", "a.pt", "b.pt", "out/", "--companions", "base", "--root", "model", status=2)
    assert "differs from the embedding" in result.stderr


def test_a_root_may_leave_out_a_head_that_is_the_embedding_or_another_copys():
    model = tiny_llama(tie_word_embeddings=True)
    model.save_pretrained("base")
    torch.save({name: tensor.clone() for name, tensor in model.state_dict().items()}, "bare.pt")
    convert("bare.pt", "from-bare/", "--companions", "base", "--root", "model")
    assert_is("from-bare", model)
    other = tiny_llama(tie_word_embeddings=False).state_dict()
    torch.save({"model": load_file("base/model.safetensors"), "ema": other}, "both.pt")
    convert("both.pt", "from-both/", "--companions", "base", "--root", "model")
    assert_is("from-both", model)


@pytest.mark.parametrize(
    "how", [["--partial"], ["--partial", "--layout", "hf"], ["--config", 'architectures=["LlamaModel"]']]
)
def test_the_body_alone_can_be_asked_for(how):
    model = tiny_llama(tie_word_embeddings=False).eval()
    model.save_pretrained("base")
    convert("base", "out/", "--root", "model", *how)
    body = load_whole("out", transformers.LlamaModel)
    torch.testing.assert_close(body(TOKENS).last_hidden_state, model.model(TOKENS).last_hidden_state)


def without_weights(folder, destination):
    shutil.copytree(folder, destination, ignore=shutil.ignore_patterns("*.safetensors"))


def test_a_root_is_held_against_the_config_in_the_destination():
    tiny_llama(tie_word_embeddings=True).save_pretrained("base")
    without_weights("base", "out")
    torch.save(tiny_llama(tie_word_embeddings=False).state_dict(), "bare.pt")
    assert "the root leaves out 'lm_head.weight'" in refusal("bare.pt", "out/", "--root", "model")


SMALL = {"vocab_size": 64, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "pad_token_id": 0}


@pytest.mark.parametrize(
    ("model_class", "root", "lost"),
    [
        (transformers.LlamaForSequenceClassification, "model", "score.weight"),
        (transformers.BertForSequenceClassification, "bert", "classifier.weight"),
        (transformers.PhiForCausalLM, "model", "lm_head.bias"),
        (transformers.MarianMTModel, "model", "final_logits_bias"),
    ],
)
def test_a_root_leaves_nothing_behind_that_the_class_has(model_class, root, lost):
    model = model_class(model_class.config_class(**SMALL, tie_word_embeddings=True, decoder_start_token_id=0))
    model.save_pretrained("base")
    without_weights("base", "files")
    torch.save({"state_dict": model.state_dict()}, "trained.pt")
    said = refusal("trained.pt", "out/", "--companions", "files", "--root", f"state_dict.{root}")
    assert f"the root leaves out 'state_dict.{lost}'" in said


def test_a_root_may_leave_out_what_the_class_lacks_or_ties_by_any_name():
    model = transformers.OpenAIGPTLMHeadModel(transformers.OpenAIGPTConfig(**SMALL))
    model.save_pretrained("base")
    torch.save(model.state_dict() | {"head.weight": torch.ones(2, 16)}, "bare.pt")
    convert("bare.pt", "out/", "--companions", "base", "--root", "transformer")
    assert_is("out", model)


@pytest.mark.parametrize("first_try", [["--root", "state_dict"], ["--strip-prefix", "state_dict."]])
def test_a_hint_names_the_whole_root(first_try):
    model = tiny_llama()
    model.save_pretrained("base")
    torch.save({"state_dict": {f"model.{name}": tensor for name, tensor in model.state_dict().items()}}, "last.ckpt")
    assert "try --root state_dict.model" in refusal("last.ckpt", "out/", "--companions", "base", *first_try)
    convert("last.ckpt", "out/", "--companions", "base", "--root", "state_dict.model")
    assert_is("out", model)


@pytest.mark.parametrize("layout", ["meta", "megatron"])
def test_another_layout_does_not_go_beside_the_destinations_config(layout):
    model = tiny_llama()
    model.save_pretrained("base")
    convert("base", "other/", "--layout", layout)
    without_weights("base", "out")
    assert "name a folder with that config by --companions" in refusal("other", "out/")
    convert("other", "out/", "--companions", "out")
    assert_is("out", model)
