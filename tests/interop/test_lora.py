"""Folding adapters that PEFT and Diffusers wrote, against the models that those libraries run or merge."""

import json
import shutil
from pathlib import Path

import diffusers
import peft
import pytest
import torch
import transformers
from harness import assert_same_tensors, convert, refusal
from safetensors.torch import load_file, save_file
from tiny_models import load_whole, tiny_llama, tiny_pipeline
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:The following alpha_pattern")

TOKENS = torch.tensor([[1, 5, 9, 3, 20]])
LINEAR = ["q_proj", "v_proj", "down_proj"]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def llama(**settings):
    tiny_llama(vocab_size=24, num_key_value_heads=1, **settings).save_pretrained("base")


def gpt2():
    config = transformers.GPT2Config(vocab_size=24, n_positions=8, n_embd=16, n_layer=2, n_head=2)
    transformers.GPT2LMHeadModel(config).save_pretrained("base")


def load(folder, kind=transformers.AutoModelForCausalLM):
    # Without its config, transformers would build a model of the default size: 27 GB.
    assert Path(folder, "config.json").exists()
    return load_whole(folder, kind)


def perturb(model):
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.add_(0.1 * torch.randn_like(parameter))


def train(model, folder="adapter", **settings):
    """Save an adapter all of whose parameters have moved, and return the model that has it."""
    trained = peft.get_peft_model(model, peft.LoraConfig(**{"r": 4, "lora_alpha": 6} | settings))
    perturb(trained)
    trained.save_pretrained(folder)
    return trained.eval()


def merged(model, folder="adapter"):
    return peft.PeftModel.from_pretrained(model, folder).merge_and_unload()


def assert_close(actual, expected):
    torch.testing.assert_close(dict(actual), dict(expected), atol=2e-6, rtol=1e-5)


def assert_same_model(folder, expected):
    actual = load(folder, type(expected))
    assert_close(actual.state_dict(), expected.state_dict())
    assert actual.config.tie_word_embeddings == expected.config.tie_word_embeddings


def assert_same_logits(folder, trained, kind=transformers.AutoModelForCausalLM, **inputs):
    actual = load(folder, kind)(input_ids=TOKENS, **inputs).logits
    torch.testing.assert_close(actual, trained(input_ids=TOKENS, **inputs).logits, atol=1e-5, rtol=1e-4)


def config_in(folder):
    return json.loads(Path(folder, "config.json").read_text())


FEATURES = {
    "plain": {"target_modules": "all-linear"},
    "rslora": {"target_modules": LINEAR, "use_rslora": True},
    "patterns": {
        "target_modules": LINEAR,
        "rank_pattern": {"v_proj": 2, r"layers\.1\..*": 3},
        "alpha_pattern": {r"^model\.layers\.0\..*q_proj": 3, "proj": 99, r"^layers\..*": 98, "(q|down)_proj": 1.5},
    },
    "dora": {"target_modules": LINEAR, "use_dora": True},
    "embedding and head": {"target_modules": ["embed_tokens", "lm_head"]},
    "dora of an embedding": {"target_modules": ["embed_tokens", "q_proj"], "use_dora": True},
    "saved modules": {"target_modules": LINEAR, "modules_to_save": ["lm_head", "norm", "up_proj"]},
    "all biases": {"target_modules": LINEAR, "bias": "all", "modules_to_save": ["o_proj"]},
    "biases of the targets": {"target_modules": LINEAR, "bias": "lora_only"},
    "bias of B": {"target_modules": ["q_proj", "v_proj"], "lora_bias": True},
    "a parameter as the target": {"target_modules": [], "target_parameters": ["q_proj.weight"]},
}


@pytest.mark.parametrize("settings", FEATURES.values(), ids=FEATURES)
def test_a_feature_folds_as_peft_merges(settings):
    llama(attention_bias=True)
    train(load("base"), **settings)
    assert "warning" not in convert("base", "out/", "--lora", "adapter")
    assert_same_model("out", merged(load("base")))


@pytest.mark.parametrize("targets", [["c_attn", "c_proj", "c_fc"], ["attn.c_proj"], ["attn.c_proj", "lm_head"]])
@pytest.mark.parametrize("use_dora", [False, True])
def test_gpt2_stores_its_weights_transposed(targets, use_dora):
    gpt2()
    trained = train(load("base"), target_modules=targets, use_dora=use_dora)
    convert("base", "out/", "--lora", "adapter")
    assert_same_logits("out", trained)
    convert("base/model.safetensors", "no-config.safetensors", "--lora", "adapter")
    assert_same_tensors(load_file("no-config.safetensors"), load_file("out/model.safetensors"))


def layers():
    return nn.ModuleDict(
        {
            "line": nn.Conv1d(3, 5, 3),
            "plane": nn.Conv2d(3, 5, (3, 2)),
            "point": nn.Conv2d(3, 5, 1),
            "space": nn.Conv3d(3, 5, (1, 2, 3)),
            "attention": nn.MultiheadAttention(6, 2),
            "norm": nn.BatchNorm2d(5),
            "wide": nn.Linear(2100, 330),
            "table": nn.Embedding(4200, 70),
        }
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"target_modules": ["line", "plane", "point", "space"], "modules_to_save": ["norm"]},
        {"target_modules": ["line", "plane", "point", "space"], "use_dora": True},
        {"target_modules": ["attention"]},
        {"target_modules": ["wide", "table"], "use_dora": True, "r": 130},
    ],
    ids=["convolutions", "dora of convolutions", "attention", "many tiles"],
)
def test_other_layers_fold_as_peft_merges(settings):
    model = layers()
    save_file(model.state_dict(), "base.safetensors")
    expected = train(model, **settings).merge_and_unload().state_dict()
    convert("base.safetensors", "out.safetensors", "--lora", "adapter")
    assert_close(load_file("out.safetensors"), expected)


@pytest.mark.parametrize("are_doras", [(True, True, True), (False, True, False)])
@pytest.mark.parametrize(("make_base", "targets"), [(llama, ["embed_tokens", *LINEAR]), (gpt2, ["wte", "c_proj"])])
def test_several_adapters_compose_as_in_the_forward_pass(make_base, targets, are_doras):
    make_base()
    strengths = {"one": 0.5, "two": -1.5, "three": 1}
    for name, use_dora in zip(strengths, are_doras, strict=True):
        train(load("base"), name, target_modules=targets, use_dora=use_dora)
    convert("base", "out/", *(f"--lora={name}:{strength}" for name, strength in strengths.items()))
    trained = peft.PeftModel.from_pretrained(load("base"), "one", "one")
    for name in ["two", "three"]:
        trained.load_adapter(name, name)
    trained.base_model.set_adapter(list(strengths))
    for layer in trained.modules():
        for name, strength in strengths.items() if isinstance(layer, peft.tuners.lora.LoraLayer) else []:
            layer.set_scale(name, strength)
    assert_same_logits("out", trained.eval())


def test_a_strength_scales_what_saved_modules_learnt():
    llama(tie_word_embeddings=True)
    before = load("base").state_dict()
    train(load("base"), target_modules=LINEAR, modules_to_save=["lm_head", "norm"])
    after = merged(load("base")).state_dict()
    convert("base", "out/", "--lora", "adapter:0.25")
    assert_close(load("out").state_dict(), {name: torch.lerp(before[name], after[name], 0.25) for name in before})


TIES = {
    "embedding": {"target_modules": ["embed_tokens"]},
    "head": {"target_modules": ["lm_head"]},
    "both": {"target_modules": ["embed_tokens", "lm_head"]},
    "saved embedding": {"target_modules": LINEAR, "modules_to_save": ["embed_tokens"]},
    "saved head": {"target_modules": LINEAR, "modules_to_save": ["lm_head"]},
    "both saved": {"target_modules": LINEAR, "modules_to_save": ["embed_tokens", "lm_head"]},
    "saved head and embedding's pair": {"target_modules": ["embed_tokens"], "modules_to_save": ["lm_head"]},
    "saved as one": {"target_modules": LINEAR, "modules_to_save": ["lm_head"], "ensure_weight_tying": True},
}


@pytest.mark.parametrize("settings", TIES.values(), ids=TIES)
def test_a_tied_head_is_as_trained_or_on_request_as_peft_merges(settings):
    llama(tie_word_embeddings=True)
    trained = train(load("base"), **settings)
    assert "warning" not in convert("base", "out/", "--lora", "adapter")
    assert_same_logits("out", trained)
    stays_tied = "ensure_weight_tying" in settings
    assert config_in("out")["tie_word_embeddings"] == stays_tied
    assert ("lm_head.weight" not in load_file("out/model.safetensors")) == stays_tied

    convert("base", "shared/", "--lora", "adapter", "-o", "lora-tied=share")
    assert_same_model("shared", merged(load("base")))


def test_a_bare_model_gets_the_head_that_it_was_trained_with():
    tiny_llama(vocab_size=24, tie_word_embeddings=True).model.save_pretrained("base")
    trained = train(load("base"), target_modules=["embed_tokens"], task_type="CAUSAL_LM")
    convert("base", "out/", "--lora", "adapter")
    assert_same_logits("out", trained)


def test_one_pair_with_two_sets_of_magnitudes_unties():
    llama(tie_word_embeddings=True)
    trained = train(load("base"), target_modules=["embed_tokens", "lm_head"], ensure_weight_tying=True, use_dora=True)
    convert("base", "out/", "--lora", "adapter")
    assert_same_logits("out", trained)


def test_a_pair_that_tied_modules_share_counts_once():
    llama(tie_word_embeddings=True)
    trained = train(load("base"), target_modules=["embed_tokens", "lm_head"], ensure_weight_tying=True)
    assert "warning" not in convert("base", "out/", "--lora", "adapter")
    assert load("out").config.tie_word_embeddings
    assert_same_logits("out", trained)


@pytest.mark.parametrize("is_tied", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"target_modules": LINEAR},
        {"target_modules": ["embed_tokens", "lm_head"]},
        {"target_modules": LINEAR, "modules_to_save": ["embed_tokens", "lm_head"]},
    ],
    ids=["saved by PEFT", "targeted", "saved modules"],
)
def test_added_tokens_resize_the_config_and_bring_their_tokenizer(settings, is_tied):
    def resized():
        model = load("base")
        model.resize_token_embeddings(27, mean_resizing=False)
        return model

    llama(tie_word_embeddings=is_tied)
    trained = train(resized(), **settings)
    Path("base/tokenizer.json").write_text('"old"')
    Path("adapter/tokenizer.json").write_text('"new"')
    convert("base", "out/", "--lora", "adapter")
    assert config_in("out")["vocab_size"] == 27
    assert Path("out/tokenizer.json").read_text() == '"new"'
    assert_same_logits("out", trained)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_16_bit_base_is_rounded_once(dtype):
    llama(tie_word_embeddings=True)
    load("base").to(dtype).save_pretrained("half")
    train(load("half").float(), target_modules=LINEAR, modules_to_save=["lm_head"])
    convert("half", "wide/", "--lora", "adapter", "--dtype", "f32")
    assert_same_model("wide", merged(load("half").float()))
    convert("half", "out/", "--lora", "adapter")
    wide = load_file("wide/model.safetensors")
    assert_same_tensors(load_file("out/model.safetensors"), {name: one.to(dtype) for name, one in wide.items()})


def test_the_body_matches_with_or_without_its_prefix():
    config = transformers.BertConfig(
        vocab_size=24, hidden_size=8, intermediate_size=12, num_hidden_layers=1, num_attention_heads=2
    )
    model = transformers.BertForSequenceClassification(config)
    model.save_pretrained("whole")
    model.bert.save_pretrained("body")
    for trained_on, base in [("whole", "body"), ("body", "whole")]:
        kind = transformers.AutoModel if trained_on == "body" else transformers.AutoModelForSequenceClassification
        expected = train(load(trained_on, kind), target_modules=["query", "value"]).merge_and_unload()
        assert "another prefix" in convert(base, f"{base}-out/", "--lora", "adapter")
        actual = transformers.AutoModel.from_pretrained(f"{base}-out")
        assert_close(actual.state_dict(), expected.base_model.state_dict())


@pytest.mark.parametrize("path", ["pickled", "pickled/adapter_model.bin", "adapter/adapter_model.safetensors"])
def test_a_folder_or_its_file_brings_the_config(path):
    llama()
    train(load("base"), target_modules=LINEAR).save_pretrained("pickled", safe_serialization=False)
    convert("base", "out/", "--lora", path)
    assert_same_model("out", merged(load("base")))


def test_alpha_is_never_guessed():
    llama()
    trained = train(load("base"), target_modules=LINEAR)
    shutil.copy("adapter/adapter_model.safetensors", "adapter/renamed.safetensors")
    convert("base", "out/", "--lora", "adapter/renamed.safetensors")
    assert_same_logits("out", trained)
    Path("adapter/adapter_config.json").unlink()
    for path in ["adapter", "adapter/renamed.safetensors"]:
        assert "-o lora-alpha=" in refusal("base", "other/", "--lora", path)
    convert("base", "other/", "--lora", "adapter", "-o", "lora-alpha=6")
    assert_same_logits("other", trained)


SMALL = {"vocab_size": 24, "hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.mark.parametrize(
    ("base_class", "trained_class", "settings"),
    [
        ("LlamaForCausalLM", "LlamaForSequenceClassification", {"task_type": "SEQ_CLS"}),
        ("LlamaForCausalLM", "LlamaForTokenClassification", {"task_type": "TOKEN_CLS"}),
        ("BertForPreTraining", "BertForSequenceClassification", {"task_type": "SEQ_CLS"}),
        ("BertModel", "BertForSequenceClassification", {"modules_to_save": ["classifier"]}),
        ("BertForSequenceClassification", "BertForSequenceClassification", {"task_type": "SEQ_CLS"}),
        ("RobertaForMaskedLM", "RobertaForSequenceClassification", {"task_type": "SEQ_CLS"}),
    ],
)
def test_a_new_classifier_makes_the_model_its_class(base_class, trained_class, settings):
    kind = getattr(transformers, trained_class)
    getattr(transformers, base_class)(kind.config_class(**SMALL)).save_pretrained("base")
    model = kind.from_pretrained("base", num_labels=5, ignore_mismatched_sizes=True)
    trained = train(model, target_modules=["q_proj", "query", "embed_tokens", "word_embeddings"], **settings)
    assert "warning" not in convert("base", "out/", "--lora", "adapter")
    assert config_in("out")["architectures"] == [trained_class]
    assert_same_logits("out", trained, kind)
    assert load_file("out/model.safetensors").keys() == trained.merge_and_unload().state_dict().keys()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_saved_peft_model_folds_as_the_base_or_as_the_adapter(dtype):
    llama(tie_word_embeddings=True)
    trained = train(load("base"), target_modules=["embed_tokens", *LINEAR], modules_to_save=["norm"], use_dora=True)
    trained.config.save_pretrained("state")
    torch.save(trained.state_dict(), "state/pytorch_model.bin")
    convert("adapter", "rounded/", "--dtype", str(dtype).removeprefix("torch."))
    convert("state", "from-state/", "--lora", "rounded")
    convert("base", "from-base/", "--lora", "rounded")
    assert_close(load("from-state").state_dict(), load("from-base").state_dict())
    for base in ["state", "base"]:
        convert(base, f"{base}-out/", "--lora", "state/pytorch_model.bin", "-o", "lora-alpha=6")
        assert_same_logits(f"{base}-out", trained)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (peft.LoHaConfig(target_modules=LINEAR), "LOHA"),
        (peft.LoraConfig(r=2, target_modules=LINEAR, init_lora_weights="pissa"), "changed the base"),
        (peft.LoraConfig(target_modules=LINEAR, trainable_token_indices=[1, 2]), "trainable tokens"),
        (peft.LoraConfig(target_modules=LINEAR, layer_replication=[(0, 2), (1, 2)]), "layer_replication"),
    ],
)
def test_what_cannot_be_folded_is_refused(config, cause):
    llama()
    peft.get_peft_model(load("base"), config).save_pretrained("adapter")
    assert cause in refusal("base", "out/", "--lora", "adapter")


def old_t5():
    """Its config lacks the key for the output's scale, as transformers 4 wrote it, so the tie flag decides that too."""
    config = transformers.T5Config(vocab_size=24, d_model=8, d_kv=4, d_ff=12, num_layers=1, num_heads=2)
    transformers.T5ForConditionalGeneration(config).save_pretrained("base")
    newer = {"scale_decoder_outputs", "tie_word_embeddings"}
    older = {key: value for key, value in config_in("base").items() if key not in newer}
    Path("base/config.json").write_text(json.dumps(older))


def bart():
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 12}
    both = {f"{side}_{key}": size for side in ["encoder", "decoder"] for key, size in sizes.items()}
    config = transformers.BartConfig(vocab_size=24, d_model=8, init_std=0.2, **both)
    transformers.BartForConditionalGeneration(config).save_pretrained("base")


@pytest.mark.parametrize("make_base", [old_t5, bart])
@pytest.mark.parametrize(
    "settings",
    [
        {"target_modules": ["lm_head"]},
        {"target_modules": ["shared", "decoder.embed_tokens"]},
        {"target_modules": ["v", "v_proj"], "modules_to_save": ["lm_head"]},
    ],
    ids=["head", "embedding", "saved head"],
)
def test_an_embedding_that_four_names_share(make_base, settings):
    kind = transformers.AutoModelForSeq2SeqLM
    make_base()
    trained = train(load("base", kind), **settings)
    convert("base", "out/", "--lora", "adapter")
    assert_same_logits("out", trained, kind, decoder_input_ids=TOKENS)


@pytest.mark.parametrize("is_for_pipeline", [False, True])
def test_diffusers_keeps_alpha_in_the_header(is_for_pipeline):
    unet = tiny_pipeline().unet
    save_file(unet.state_dict(), "base.safetensors")
    config = peft.LoraConfig(
        r=2, lora_alpha=7, target_modules=["to_k", "to_out.0", "conv1"], alpha_pattern={"^mid_block.*to_k": 3}
    )
    unet.add_adapter(config)
    perturb(unet)
    if is_for_pipeline:
        diffusers.loaders.StableDiffusionLoraLoaderMixin.save_lora_weights(
            "adapter", peft.get_peft_model_state_dict(unet), unet_lora_adapter_metadata=config.to_dict()
        )
    else:
        unet.save_lora_adapter("adapter")
    convert("base.safetensors", "out.safetensors", "--lora", "adapter/pytorch_lora_weights.safetensors")
    unet.fuse_lora()
    unet.unload_lora()
    assert_close(load_file("out.safetensors"), unet.state_dict())


def test_a_kohya_adapter_reaches_each_part_of_a_pipeline():
    pipeline = tiny_pipeline()
    pipeline.save_pretrained("base")
    tensors = {}
    for part, prefix, targets in [
        (pipeline.unet, "lora_unet_", ["to_k", "to_out.0", "conv1"]),
        (pipeline.text_encoder, "lora_te_text_model_", ["q_proj", "fc1"]),
    ]:
        trained = peft.get_peft_model(part, peft.LoraConfig(r=2, lora_alpha=5, target_modules=targets))
        perturb(trained)
        for path, layer in part.named_modules():
            if isinstance(layer, peft.tuners.lora.LoraLayer):
                name = prefix + path.removeprefix("text_model.").replace(".", "_")
                tensors[f"{name}.lora_down.weight"] = layer.lora_A.default.weight
                tensors[f"{name}.lora_up.weight"] = layer.lora_B.default.weight
                tensors[f"{name}.alpha"] = torch.tensor(5.0)
        trained.merge_and_unload()
    save_file(tensors, "style.safetensors")
    convert("base", "out/", "--lora", "style.safetensors")
    for name in ["unet", "text_encoder"]:
        expected = getattr(pipeline, name)
        assert_close(load(f"out/{name}", type(expected)).state_dict(), expected.state_dict())
