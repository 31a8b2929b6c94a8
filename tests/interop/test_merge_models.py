"""What a merge makes of a model's config, tokenizer and further files, against the model that transformers loads."""

import copy
import json
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers
from harness import ferry
from safetensors import safe_open
from safetensors.torch import load_file, save_file

SIZES = {
    "vocab_size": 32,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
EXPERTS = {"moe_intermediate_size": 16, "num_experts_per_tok": 2}
GLM = {**EXPERTS, "n_routed_experts": 4, "first_k_dense_replace": 1}
ERNIE = {"moe_intermediate_size": 16, "moe_num_experts": 4, "moe_k": 2}
LLAMA4 = {"num_local_experts": 2, "intermediate_size_mlp": 64, "interleave_moe_layer_step": 2}
PER_LAYER = {"hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": 32, "sliding_window": 3}
ALTERNATING = ["sliding_attention", "full_attention"] * 2
IDS = torch.arange(3, 15)[None]


def save_model(folder, model_type="llama", seed=0, without=(), **settings):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(model_type, **copy.deepcopy(SIZES | settings))
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    path = Path(folder, "config.json")
    saved = json.loads(path.read_text()) | settings
    path.write_text(json.dumps({key: value for key, value in saved.items() if key not in without}))
    return loaded(folder)


def loaded(folder):
    model, info = transformers.AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(info.values()), info
    return model


def write_recipe(**recipe):
    Path("recipe.yml").write_text(json.dumps(recipe))
    return "recipe.yml"


def stacking(*parts):
    slices = [{"sources": [{"model": model, "layer_range": [begin, end]}]} for model, begin, end in parts]
    return write_recipe(merge_method="passthrough", slices=slices)


def refusal(*arguments):
    return ferry("merge", *arguments, status=2).stderr


@pytest.mark.parametrize(
    ("model_type", "settings", "ranges"),
    [
        ("glm4_moe", GLM, [(1, 4)]),
        ("glm4_moe", GLM, [(0, 1), (0, 4)]),
        ("qwen3_moe", {**EXPERTS, "num_experts": 4, "mlp_only_layers": [1]}, [(0, 3), (0, 4)]),
        ("qwen2_moe", {**EXPERTS, "num_experts": 4, "decoder_sparse_step": 2}, [(0, 3), (0, 4)]),
        ("ernie4_5_moe", ERNIE, [(0, 3), (1, 4)]),
        ("llama4_text", LLAMA4, [(0, 3), (0, 4)]),
        ("gemma2", {"sliding_window": 3}, [(0, 3), (0, 4)]),
        ("gemma3_text", {"sliding_window": 3, "sliding_window_pattern": 3}, [(0, 2), (1, 4)]),
        ("cohere2", {"sliding_window": 3}, [(1, 4), (2, 4)]),
        ("qwen2", {"sliding_window": 3, "use_sliding_window": True, "max_window_layers": 2}, [(0, 3), (0, 4)]),
        ("smollm3", {}, [(1, 4), (2, 4)]),
    ],
)
def test_restacked_layers_keep_their_kinds(model_type, settings, ranges):
    old = save_model("old", model_type, without=["layer_types", "no_rope_layers"], **settings)
    ferry("merge", stacking(*[("old", *one) for one in ranges]), "new/")
    new = loaded("new")
    origins = [layer for one in ranges for layer in range(*one)]
    for layer, origin in zip(new.model.layers, origins, strict=True):
        torch.testing.assert_close(layer.state_dict(), old.model.layers[origin].state_dict(), rtol=0, atol=0)
    for key in ["layer_types", "no_rope_layers"]:
        if kinds := getattr(old.config, key, None):
            assert getattr(new.config, key) == [kinds[origin] for origin in origins]


@pytest.mark.parametrize(
    ("model_type", "settings", "cause"),
    [("glm4_moe", GLM, "first_k_dense_replace"), ("ernie4_5_moe", ERNIE, "moe_layer_start_index")],
)
def test_an_order_that_the_config_cannot_state_is_refused(model_type, settings, cause):
    save_model("old", model_type, **settings)
    assert cause in refusal(stacking(("old", 0, 3), ("old", 0, 4)), "new/")


def test_lists_of_layer_numbers_follow_and_periods_are_kept():
    Path("old").mkdir()
    config = {"num_hidden_layers": 4, "attn_layer_indices": [1], "deepstack_visual_indexes": [3]}
    Path("old/config.json").write_text(json.dumps(config | {"expert_layer_period": 2}))
    save_file({f"model.layers.{n}.w": torch.ones(2) for n in range(4)}, "old/model.safetensors")
    assert "a multiple of 2" in refusal(stacking(("old", 1, 4)), "new/")
    ferry("merge", stacking(("old", 0, 2), ("old", 0, 4)), "new/")
    new = json.loads(Path("new/config.json").read_text())
    assert [new[key] for key in config] == [6, [1, 3], [5]]


def test_unlike_layers_of_an_unknown_model_stay_in_place():
    Path("old").mkdir()
    Path("old/config.json").write_text(json.dumps({"model_type": "novel", "num_hidden_layers": 4}))
    save_file({f"model.layers.{n}.w": torch.ones(2 + n % 2) for n in range(4)}, "old/model.safetensors")
    assert "differ in their tensors or shapes" in refusal(stacking(("old", 1, 4)), "new/")
    ferry("merge", stacking(("old", 2, 4)), "new/")
    assert len(load_file("new/model.safetensors")) == 2


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [("gemma4_text", {"global_head_dim": 32}), ("gemma3n_text", {"activation_sparsity_pattern": [0.0] * 4})],
)
@pytest.mark.parametrize("shared", [0, 2])
def test_gemmas_inputs_for_each_layer_follow_the_slices(model_type, settings, shared):
    old = save_model("old", model_type, layer_types=ALTERNATING, num_kv_shared_layers=shared, **PER_LAYER, **settings)
    ferry("merge", stacking(("old", 0, 2), ("old", 1, 4), ("old", 3, 4)), "new/")
    new = loaded("new")
    assert new.config.num_kv_shared_layers == (3 if shared else 0)

    def inputs(model):
        looked_up = model.embed_tokens_per_layer(IDS).view(*IDS.shape, -1, 8)
        return model.project_per_layer_inputs(model.embed_tokens(IDS), looked_up)

    torch.testing.assert_close(inputs(new.model), inputs(old.model)[:, :, [0, 1, 1, 2, 3, 3]])
    assert new(IDS).logits.isfinite().all()


def save_with_tokens(folder, *more, **settings):
    words = tokenizers.models.WordLevel({f"t{n}": n for n in range(32)}, unk_token="t0")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words), eos_token="t2")
    if more:
        tokenizer.add_special_tokens(dict(zip(["pad_token", "eos_token"], more, strict=True)))
    model = save_model(folder, vocab_size=len(tokenizer), seed=len(more), **settings)
    tokenizer.save_pretrained(folder)
    return model


@pytest.mark.parametrize("is_sliced", [False, True])
def test_cut_embeddings_have_a_row_for_every_token(is_sliced):
    save_with_tokens("small")
    save_with_tokens("large", "[PAD]", "[END]", pad_token_id=32, eos_token_id=33)
    models = [stacking(("large", 0, 2), ("small", 2, 4))] if is_sliced else ["large", "small"]
    assert "tokenizer_source" in refusal(*models, "out/")
    ferry("merge", *models, "out/", "--unsafe-truncate-embeddings")
    model, tokenizer = loaded("out"), transformers.AutoTokenizer.from_pretrained("out")
    assert len(tokenizer) == model.config.vocab_size == 32
    for config in [model.config, model.generation_config]:
        assert (config.pad_token_id, config.eos_token_id) == (0, tokenizer.eos_token_id)


@pytest.mark.parametrize("is_sliced", [False, True])
def test_gemmas_second_embedding_gains_rows_with_the_first(is_sliced):
    old = save_with_tokens("old", model_type="gemma4_text", layer_types=ALTERNATING, global_head_dim=32, **PER_LAYER)
    slices = {"slices": [{"sources": [{"model": "old", "layer_range": [2, 4]}]}]}
    tokenizer = {"tokens": {"[NEW]": {"source": {"kind": "model_token", "model": "old", "token": "t5"}}}}
    parts = slices if is_sliced else {"models": [{"model": "old"}]}
    ferry("merge", write_recipe(merge_method="passthrough", tokenizer=tokenizer, **parts), "new/")
    rows = old.model.embed_tokens_per_layer.weight[[*range(32), 5], 16 if is_sliced else 0 :]
    assert torch.equal(loaded("new").model.embed_tokens_per_layer.weight, rows)


def test_older_spellings_of_published_recipes_are_read():
    save_with_tokens("small")
    save_with_tokens("large", "[PAD]", "[END]")
    recipe = write_recipe(
        merge_method="slerp",
        base_model="small",
        models=[{"model": "large"}],
        parameters={"t": 0.5, "embed_slerp": True},
        tokenizer_source="model:large",
    )
    ferry("merge", recipe, "out/")
    assert loaded("out").config.vocab_size == 34


@pytest.mark.parametrize("layout", ["meta", "mistral"])
def test_params_json_follows_layers_and_tokens(layout):
    old = save_with_tokens("old")
    save_with_tokens("large", "[PAD]", "[END]")
    ferry("convert", "old", "own/", "--layout", layout)
    ferry("merge", stacking(("own", 0, 4), ("own", 2, 4)), "deep/", "--layout", "hf")
    torch.testing.assert_close(loaded("deep").model.layers[5].state_dict(), old.model.layers[3].state_dict())
    models = [{"model": "own"}, {"model": "large"}]
    recipe = write_recipe(merge_method="linear", models=models, parameters={"weight": 1}, tokenizer_source="union")
    ferry("merge", recipe, "wide/", "--layout", "hf")
    assert loaded("wide").config.vocab_size == 34
    ferry("merge", "old", "own", "same/")
    torch.testing.assert_close(loaded("same").state_dict(), old.state_dict())


def test_megatrons_stacked_layers_are_taken_apart_for_a_gradient():
    first, second = save_model("first"), save_model("second", seed=1)
    for name in ["first", "second"]:
        ferry("convert", name, f"{name}-stacked/", "--layout", "megatron")
    ferry("merge", "first-stacked", "second-stacked", "average.safetensors")
    arguments = ["first-stacked", "second-stacked", "out/", "--method", "slerp", "--set", "t=[0,1]"]
    assert "--companions" in refusal(*arguments)
    ferry("merge", *arguments, "--companions", "first")
    layers = loaded("out").model.layers
    torch.testing.assert_close(layers[0].state_dict(), first.model.layers[0].state_dict())
    torch.testing.assert_close(layers[3].state_dict(), second.model.layers[3].state_dict())


def test_adapters_are_merged_only_with_their_base():
    base = save_model("base").model.layers[0].mlp.up_proj.weight
    changes = []
    for name, alpha in [("one", 2), ("two", 8)]:
        Path(name).mkdir()
        config = {"peft_type": "LORA", "r": 2, "lora_alpha": alpha, "target_modules": ["up_proj"]}
        Path(name, "adapter_config.json").write_text(json.dumps(config))
        down, up = torch.randn(2, 32), torch.randn(64, 2)
        module = "base_model.model.model.layers.0.mlp.up_proj"
        save_file({f"{module}.lora_A.weight": down, f"{module}.lora_B.weight": up}, f"{name}/adapter_model.safetensors")
        changes.append(alpha / 2 * up @ down)
    assert "BASE+one" in refusal("one", "two", "out/")
    ferry("merge", "base+one", "base+two", "out/")
    torch.testing.assert_close(loaded("out").model.layers[0].mlp.up_proj.weight, base + sum(changes) / 2)


def test_factors_that_are_part_of_a_whole_model_are_merged():
    factor = "model.layers.0.up_proj.lora_A.vision.weight"
    for name, value in [("one", 1.0), ("two", 3.0)]:
        Path(name).mkdir()
        Path(name, "config.json").write_text('{"model_type": "novel"}')
        weights = {key: torch.full((2, 2), value) for key in ["model.embed_tokens.weight", factor]}
        save_file(weights, f"{name}/model.safetensors")
    ferry("merge", "one", "two", "out/")
    assert load_file("out/model.safetensors")[factor].unique().item() == 2


@pytest.mark.parametrize(("save", "file"), [(save_file, "model.safetensors"), (torch.save, "pytorch_model.bin")])
def test_a_sentence_transformers_dense_module_is_merged(save, file):
    for name, value in [("one", 1.0), ("two", 5.0)]:
        save_model(name)
        Path(name, "modules.json").write_text(json.dumps([{"path": ""}, {"path": "2_Dense"}]))
        Path(name, "2_Dense").mkdir()
        Path(name, "2_Dense/config.json").write_text('{"in_features": 32, "out_features": 3}')
        save({"linear.weight": torch.full((3, 32), value)}, f"{name}/2_Dense/{file}")
    ferry("merge", "one", "two:3", "out/")
    assert sorted(path.name for path in Path("out/2_Dense").iterdir()) == ["config.json", "model.safetensors"]
    torch.testing.assert_close(load_file("out/2_Dense/model.safetensors"), {"linear.weight": torch.full((3, 32), 4.0)})


@pytest.mark.parametrize(
    "arguments",
    [
        ["one", "1e3:3", "out/"],
        ["one", "1e3", "out/", "--method", "slerp", "--set", "t=[0.2,1]"],
        ["1e3", "out/", "--method", "dare_ties", "--base", "one", "--set", "density=0.5", "--set", "rescale=false"],
    ],
)
def test_the_model_cards_command_repeats_a_merge_without_a_recipe(arguments):
    save_model("one")
    save_model("1e3", seed=1)
    ferry("merge", *arguments, "--random-seed", "7")
    assert "ferry merge mergekit_config.yml merged/ --random-seed 7" in Path("out/README.md").read_text()
    ferry("merge", "out/mergekit_config.yml", "merged/", "--random-seed", "7")
    assert Path("merged/model.safetensors").read_bytes() == Path("out/model.safetensors").read_bytes()


def test_random_masks_do_not_depend_on_how_a_path_is_spelt():
    save_file({"w": torch.zeros(1000)}, "base.safetensors")
    save_file({"w": torch.ones(1000)}, "tuned.safetensors")
    flags = ["--method", "dare_linear", "--base", "base.safetensors", "--set", "density=0.5"]
    ferry("merge", "tuned.safetensors", "near.safetensors", *flags)
    ferry("merge", Path("tuned.safetensors").resolve(), "far.safetensors", *flags)
    assert torch.equal(load_file("near.safetensors")["w"], load_file("far.safetensors")["w"])


def test_an_inpainting_model_keeps_its_channels_in_ema_and_its_kind_in_metadata():
    names = ["model.diffusion_model.input_blocks.0.0.weight", "model_ema.diffusion_modelinput_blocks00weight"]
    for file, channels, value in [("a", 9, 1.0), ("b", 4, 5.0), ("c", 4, 2.0)]:
        metadata = {"modelspec.prediction_type": "v", "modelspec.title": file, "modelspec.hash_sha256": "0x0"}
        save_file({name: torch.full((2, channels, 3, 3), value) for name in names}, f"{file}.safetensors", metadata)
    ferry("merge", "a.safetensors", "b.safetensors", "c.safetensors", "out.safetensors", "--method", "add_difference")
    with safe_open("out.safetensors", "pt") as merged:
        assert {key for key in merged.metadata() if key.startswith("modelspec")} == {"modelspec.prediction_type"}
        for name in names:
            assert merged.get_tensor(name)[0, :, 0, 0].tolist() == [4] * 4 + [1] * 5


def test_a_model_that_cannot_be_dequantised_gets_no_hint_to_keep_it_packed():
    for name in ["one", "two"]:
        Path(name).mkdir()
        Path(name, "config.json").write_text(json.dumps({"quantization_config": {"quant_method": "novel"}}))
        save_file({"up_proj.qweight": torch.zeros(4, 64, dtype=torch.int32)}, f"{name}/model.safetensors")
    message = refusal("one", "two", "out/")
    assert "merge the unquantised model" in message
    assert "packed=keep" not in message


@pytest.mark.parametrize(("text", "line"), [(",", 1), ('{"merge_method": "linear"\n},\n', 2), ("a: 1\n---\n, b", 3)])
def test_a_comma_outside_all_brackets_is_an_error_with_its_line(text, line):
    Path("recipe.yml").write_text(text)
    assert f"line {line}: it is not YAML" in refusal("recipe.yml", "out/")


@pytest.mark.parametrize(
    "method",
    [
        ["slerp", "--set", "t=0.3"],
        ["nuslerp", "--set", "nuslerp_flatten=false"],
        ["dare_ties", "--base", "0.pt", "--set", "density=0.5"],
    ],
    ids=lambda one: one[0],
)
def test_one_nan_is_not_spread_to_other_values(method):
    for name in ("0.pt", "1.pt"):
        values = torch.randn(64, 65).bfloat16()
        values[3, 4] = float("nan") if name == "1.pt" else 1
        torch.save({"w": values}, name)
    said = ferry("merge", "0.pt", "1.pt", "out.safetensors", "--method", *method, status=2).stderr
    assert "'w'" in said
    assert "would spread" in said
