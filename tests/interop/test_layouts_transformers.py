"""The layouts hf and hf-fused, for every model type whose file differs from its state dict."""

import json
import sys
import warnings
from pathlib import Path

import pytest
import torch
import transformers
from harness import ROOT, assert_same_tensors, convert, ferry, inspect
from safetensors.torch import load_file, save_file
from tiny_models import load_whole, save_dcp, tiny_llama, train_one_step

sys.path.append(str(ROOT / "models/generate"))
import configs

pytestmark = pytest.mark.filterwarnings("ignore")

TABLE = json.loads((ROOT / "models/table.json").read_text())
MOST_PARAMETERS = 8_000_000

SIZES = {
    key: size
    for size, keys in [
        (96, "vocab_size"),
        (32, "hidden_size d_model n_embd embed_dim projection_dim out_hidden_size"),
        (24, "intermediate_size moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size"),
        (24, "encoder_ffn_dim decoder_ffn_dim ffn_hidden_size expert_ffn_hidden_size d_ff mlp_dim"),
        (16, "head_dim kv_lora_rank q_lora_rank qk_nope_head_dim qk_rope_head_dim v_head_dim"),
        (32, "image_size qk_head_dim"),
        (8, "patch_size"),
        (2, "num_hidden_layers num_layers depth encoder_layers decoder_layers"),
        (2, "num_attention_heads num_key_value_heads num_heads encoder_attention_heads decoder_attention_heads"),
        (11, "num_local_experts num_experts n_routed_experts moe_num_experts"),  # So that 10 must follow 9, and not 1.
        (2, "num_experts_per_tok moe_k moe_topk"),
        (1, "n_group topk_group first_k_dense_replace bos_token_id eos_token_id"),
        (0, "pad_token_id"),
    ]
    for key in keys.split()
}


def saving_rules(name):
    entry = TABLE[name]
    own = [rule for rule in TABLE.get(f"conversion:{entry.get('conversion')}", []) if "saving" in rule]
    return own + [rule for part in entry.get("parts", {}).values() for rule in saving_rules(part["class"])]


def converted_classes():
    """One class of each model type that saving changes, with a head if there is one."""
    by_type = {}
    for ending in ("Model", "ForImageClassification", "ForConditionalGeneration", "ForCausalLM"):
        for name, entry in TABLE.items():
            if name.endswith(ending) and not {":", "/"} & set(name) and saving_rules(name):
                by_type[entry.get("model_type")] = name
    return sorted(by_type.values())


def shrunk(values):
    layers = values.get("num_hidden_layers")
    for key, value in values.items():
        if isinstance(value, dict):
            shrunk(value)
        elif isinstance(value, list) and len(value) == layers and "layer" in key:
            values[key] = [value[0], value[-1]]
        elif type(value) is int and key in SIZES:
            values[key] = SIZES[key]
    return values


def small_model(kind):
    config = configs.default_config(kind.config_class)
    configs.fill_gaps(config)
    config = kind.config_class.from_dict(shrunk(config.to_dict()))
    with torch.device("meta"):
        if kind(config).num_parameters() > MOST_PARAMETERS:
            raise ValueError("it stays large")
    torch.manual_seed(0)
    model = kind(config).eval()
    for parameter in model.parameters():
        parameter.add_(0.05 * torch.randn_like(parameter))
    return model


def outputs_of(model):
    """None for a model that needs more than tokens or an image, or whose shrunk config does not run."""
    image = torch.randn(1, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    given = {"input_ids": torch.arange(3, 11)[None], "pixel_values": image}.get(model.main_input_name)
    torch.manual_seed(0)  # Some models mask at random.
    try:
        result = model(**{model.main_input_name: given})[0]
    except Exception:
        return None
    return result if isinstance(result, torch.Tensor) and result.isfinite().all() else None


@torch.no_grad()
def check_both_directions(name):
    """Returns how far it got: "unbuilt", "refused", "tensors" or "logits"."""
    kind = getattr(transformers, name)
    folder = Path(name)
    try:
        with warnings.catch_warnings(action="ignore"):
            model = small_model(kind)
            model.save_pretrained(folder / "saved")
            state = model.state_dict()
            # transformers itself must get the model back.
            assert_same_tensors(load_whole(folder / "saved", kind).state_dict(), state)
    except Exception:
        return "unbuilt"
    has_own_code = any(
        "special" in rule or any(one["name"].startswith(("Ernie", "Inkling")) for one in rule.get("operations", []))
        for rule in saving_rules(name)
    )
    fusing = [folder / "saved", folder / "fused.pt", "--layout", "hf-fused"]
    # The table has no formula for the sizes of the parts of this one's linear attention.
    if has_own_code or name == "LaraMiniForCausalLM":
        assert "load the model in transformers" in ferry("convert", *fusing, status=2).stderr
        return "refused"
    assert inspect(folder / "saved")["layout"] == "hf", "it is taken for hf-fused"
    convert(*fusing)
    fused = torch.load(folder / "fused.pt")
    assert_same_tensors(fused, state)

    torch.save(state, folder / "state.pt")
    convert(folder / "state.pt", folder / "back", "--layout", "hf", "--companions", folder / "saved")
    assert_same_tensors(load_file(folder / "back/model.safetensors"), load_file(folder / "saved/model.safetensors"))

    expected = outputs_of(model)
    if expected is None:
        return "tensors"
    fresh = kind(model.config).eval()
    fresh.load_state_dict(fused, strict=True)
    for other in (fresh, load_whole(folder / "back", kind)):
        torch.testing.assert_close(outputs_of(other), expected)
    return "logits"


@pytest.mark.parametrize(
    "name", ["MixtralForCausalLM", "DeepseekV3ForCausalLM", "ViTForImageClassification", "GPTNeoXForCausalLM"]
)
def test_both_directions_keep_the_logits(name):
    assert check_both_directions(name) == "logits"


@pytest.mark.full
def test_every_converted_type_that_can_be_built_goes_both_ways():
    outcomes = {}
    for name in converted_classes():
        try:
            outcome = check_both_directions(name)
        except AssertionError as failure:
            outcome = f"failed: {str(failure)[:400]}"
        outcomes.setdefault(outcome, []).append(name)
    print({outcome: len(names) for outcome, names in outcomes.items()})
    assert {outcome: names for outcome, names in outcomes.items() if outcome.startswith("failed")} == {}
    assert len(outcomes["logits"]) >= 40


@torch.no_grad()
def test_experts_that_were_published_transposed_load_as_in_transformers():
    kind = transformers.Qwen3VLMoeForConditionalGeneration
    small_model(kind).save_pretrained("old")
    weights = load_file("old/model.safetensors")
    save_file(
        {key: one.mT.contiguous() if ".experts." in key else one for key, one in weights.items()},
        "old/model.safetensors",
    )
    convert("old", "fused.pt", "--layout", "hf-fused")
    assert_same_tensors(torch.load("fused.pt"), load_whole("old", kind).state_dict())


def test_a_trainers_checkpoint_needs_no_root_and_leaves_its_optimizer_behind():
    with torch.no_grad():
        model = small_model(transformers.Qwen3MoeForCausalLM)
    model.save_pretrained("base")
    train_one_step(model, "step")
    model.save_pretrained("trained")
    assert "optimizer" in convert("step", "out/", "--layout", "hf", "--companions", "base")
    assert_same_tensors(load_file("out/model.safetensors"), load_file("trained/model.safetensors"))


def test_a_second_model_beside_the_first_is_not_dropped():
    model = tiny_llama()
    model.save_pretrained("base")
    save_dcp({"model": model.state_dict(), "ema": tiny_llama(1).state_dict()}, "step")
    arguments = ["step", "out/", "--layout", "hf", "--companions", "base"]
    assert "--root" in ferry("convert", *arguments, status=2).stderr
    convert(*arguments, "--root", "model")
    assert_same_tensors(load_file("out/model.safetensors"), model.state_dict())
