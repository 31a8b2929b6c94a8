"""Adapters for modules that the base names, fuses or stacks otherwise, against the logits of the unmerged PeftModel."""

import json
from pathlib import Path

import peft
import pytest
import tensorferry as tf
import torch
import transformers
from harness import assert_same_tensors, convert, inspect, refusal
from safetensors.torch import load_file, save_file
from tiny_models import load_whole, tiny_llama

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

TOKENS = torch.tensor([[1, 5, 9, 3, 20, 7, 11, 2]])
SIZES = {
    "vocab_size": 24,
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
SIZES |= {"head_dim": 4, "intermediate_size": 12, "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 1}
PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
BOTH = ["experts.gate_up_proj", "experts.down_proj"]


@pytest.fixture(autouse=True)
def seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def saved(model_type, **settings):
    config = transformers.AutoConfig.for_model(model_type, **SIZES | {"initializer_range": 0.3} | settings)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained("base")
    return load_whole("base")


def mixture(model_type="qwen3_moe", **settings):
    experts = {"num_experts": 3, "moe_intermediate_size": 12} if model_type == "qwen3_moe" else {"num_local_experts": 3}
    return saved(model_type, **experts | {"num_experts_per_tok": 2} | settings)


def train(model, folder="adapter", **settings):
    """Save an adapter whose parameters have all moved, and return the logits with it."""
    untrained = model(TOKENS).logits
    tuned = peft.get_peft_model(model, peft.LoraConfig(**{"r": 2, "lora_alpha": 3, "target_modules": []} | settings))
    for parameter in tuned.parameters():
        if parameter.requires_grad:
            parameter.add_(0.3 * torch.randn_like(parameter))
    tuned.save_pretrained(folder)
    logits = tuned.eval()(TOKENS).logits
    assert not torch.allclose(logits, untrained, atol=1e-2)
    return logits


def shapes_in(path):
    return {tensor["name"]: tensor["shape"] for tensor in inspect(path)["tensors"]}


def assert_folds(layout, logits):
    """Fold into the base in that layout, which the result must have too."""
    # These two have their own settings in place of a config.
    other, options = (
        ("other/", []) if layout in ["meta", "mistral"] else ("other.safetensors", ["--companions", "base"])
    )
    convert("base", other, "--layout", layout)
    convert(other, "folded.safetensors", "--lora", "adapter", *options)
    assert shapes_in("folded.safetensors").items() >= shapes_in(other).items()
    convert(other, "out/", "--lora", "adapter", "--layout", "hf", *options)
    torch.testing.assert_close(load_whole("out")(TOKENS).logits, logits, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("layout", ["meta", "mistral", "torchtitan", "torchtitan-0.3", "megatron", "megatron-layers"])
@pytest.mark.parametrize(
    "settings",
    [
        {"target_modules": PROJECTIONS, "use_dora": True},
        {"target_modules": ["k_proj", "embed_tokens", "lm_head"], "modules_to_save": ["input_layernorm"]},
    ],
    ids=["projections", "tokens"],
)
def test_separate_projections_fold_into_a_trainers_layout(layout, settings):
    assert_folds(layout, train(saved("llama", intermediate_size=48), **settings))


@pytest.mark.parametrize("layout", ["torchtitan", "megatron"])
def test_a_tied_head_is_untied_in_a_trainers_layout(layout):
    assert_folds(layout, train(saved("llama", tie_word_embeddings=True), target_modules=["lm_head"]))


def test_padding_that_no_adapter_touches_stays():
    train(saved("llama"), target_modules=["q_proj"])
    convert("base", "other.safetensors", "--layout", "megatron")
    tensors = load_file("other.safetensors")
    padded = {name: torch.randn(256, 16) for name in ["embedding.word_embeddings.weight", "output_layer.weight"]}
    save_file(tensors | padded, "padded.safetensors")
    convert("padded.safetensors", "out.safetensors", "--companions", "base", "--lora", "adapter")
    assert_same_tensors({name: load_file("out.safetensors")[name] for name in padded}, padded)


def test_an_adapter_with_a_trainers_own_names_needs_no_config():
    tiny_llama().save_pretrained("base")
    convert("base", "meta.safetensors", "--layout", "meta")
    a, b = torch.randn(2, 32), torch.randn(32, 2)
    save_file({"layers.0.attention.wq.lora_A.weight": a, "layers.0.attention.wq.lora_B.weight": b}, "own.safetensors")
    name = "layers.0.attention.wq.weight"
    for companions in [[], ["--companions", "base"]]:
        convert("meta.safetensors", f"{len(companions)}.safetensors", "--lora", "own.safetensors", *companions)
        torch.testing.assert_close(
            load_file(f"{len(companions)}.safetensors")[name], load_file("meta.safetensors")[name] + b @ a
        )


@pytest.mark.parametrize(
    ("model_type", "layout"),
    [
        *[("qwen3_moe", layout) for layout in ["hf", "hf-fused", "torchtitan", "megatron"]],
        *[("mixtral", layout) for layout in ["hf", "hf-fused", "mistral"]],
        ("gpt_oss", "hf"),
    ],
)
def test_fused_experts(model_type, layout):
    router = "router.weight" if model_type == "gpt_oss" else "gate.weight"
    settings = {"rank_pattern": {"down_proj": 3}, "alpha_pattern": {"experts.gate_up_proj": 5}}
    assert_folds(
        layout, train(mixture(model_type), target_modules=["v_proj"], target_parameters=[*BOTH, router], **settings)
    )


def test_experts_that_peft_was_given_by_their_old_names():
    logits = train(mixture(head_dim=8), target_modules=PROJECTIONS, use_rslora=True)
    assert json.loads(Path("adapter/adapter_config.json").read_text())["target_parameters"]
    assert_folds("hf", logits)


@pytest.mark.parametrize(
    ("model_type", "size", "targets"),
    [("qwen3_moe", 8, BOTH), ("qwen3_moe", 8, BOTH[:1]), ("qwen3_moe", 16, BOTH[1:]), ("gpt_oss", 16, BOTH)],
)
def test_square_experts_are_taken_the_right_way_round(model_type, size, targets):
    key = "intermediate_size" if model_type == "gpt_oss" else "moe_intermediate_size"
    assert_folds("hf", train(mixture(model_type, **{key: size}), target_parameters=targets))


def test_square_experts_of_an_old_peft_are_refused():
    train(mixture(moe_intermediate_size=8), target_parameters=BOTH[:1])
    path = Path("adapter/adapter_config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"peft_version": "0.18.0"}))
    assert "which way round" in refusal("base", "out/", "--lora", "adapter")


def test_fused_experts_need_their_config():
    train(mixture(), target_parameters=BOTH)
    Path("adapter/adapter_config.json").unlink()
    assert "target_parameters" in refusal("base", "out/", "--lora", "adapter", "-o", "lora-alpha=3")


def test_experts_that_span_many_tiles():
    logits = train(
        mixture(hidden_size=320, head_dim=80, moe_intermediate_size=212, num_hidden_layers=1, initializer_range=0.02),
        target_parameters=BOTH,
    )
    convert("base", "out/", "--lora", "adapter", "--memory", "4MiB")
    torch.testing.assert_close(load_whole("out")(TOKENS).logits, logits, atol=1e-4, rtol=1e-4)


def save_pairs(weights):
    """Save an adapter for these weights as PEFT would, and return each with its update."""
    tensors = {}
    merged = {}
    for name, weight in weights.items():
        a, b = 0.3 * torch.randn(2, weight.shape[1]), 0.3 * torch.randn(weight.shape[0], 2)
        module = "base_model.model." + name.removesuffix(".weight")
        tensors |= {f"{module}.lora_A.weight": a, f"{module}.lora_B.weight": b}
        merged[name] = weight + 1.5 * b @ a
    peft.LoraConfig(
        r=2, lora_alpha=3, target_modules=sorted({name.split(".")[-2] for name in weights})
    ).save_pretrained("adapter")
    save_file(tensors, "adapter/adapter_model.safetensors")
    return merged


@pytest.mark.parametrize("layout", ["hf", "hf-fused", "megatron"])
@pytest.mark.parametrize("model_type", ["qwen3_moe", "mixtral"])
def test_an_adapter_for_each_expert_as_under_transformers_4(model_type, layout):
    mixture(model_type)
    stored = load_file("base/model.safetensors")
    merged = save_pairs(
        {name: one for name, one in stored.items() if ".experts.2." in name or ".gate." in name or "q_proj" in name}
    )
    load_whole("base").config.save_pretrained("merged")
    save_file(stored | merged, "merged/model.safetensors")
    assert_folds(layout, load_whole("merged")(TOKENS).logits)


def test_a_llamas_adapter_folds_into_phi_3_with_the_same_weights():
    llama = saved("llama", rms_norm_eps=1e-5)
    phi = saved("phi3")
    state = dict(llama.state_dict())
    for layer in ["model.layers.0.", "model.layers.1."]:
        for whole, parts in [
            ("self_attn.qkv", ["self_attn.q", "self_attn.k", "self_attn.v"]),
            ("mlp.gate_up", ["mlp.gate", "mlp.up"]),
        ]:
            state[f"{layer}{whole}_proj.weight"] = torch.cat(
                [state.pop(f"{layer}{part}_proj.weight") for part in parts]
            )
    phi.load_state_dict(state)
    phi.save_pretrained("base")
    assert_folds("hf", train(llama, target_modules=["q_proj", "v_proj", "up_proj", "o_proj"], use_dora=True))


@pytest.mark.parametrize("layout", ["hf", "hf-fused"])
def test_modules_that_loading_renames(layout):
    assert_folds(layout, train(saved("gpt_neox"), target_modules=["query_key_value", "lm_head"]))


def test_the_lora_reader_refuses_what_needs_another_layout():
    train(mixture(), target_parameters=BOTH)
    convert("base", "fused/", "--layout", "hf-fused")
    for base in [None, tf.BlockReader(tf.open("fused"))]:
        with pytest.raises(tf.InvalidArgumentError, match="stacked experts"):
            tf.LoraReader(["adapter"], base)
    train(load_whole("base"), "attention", target_modules=["q_proj"])
    convert("base", "titan.safetensors", "--layout", "torchtitan")
    with pytest.raises(tf.InvalidArgumentError, match="no match"):
        tf.LoraReader(["attention"], tf.BlockReader(tf.open("titan.safetensors")))
