"""Meta's and Megatron's folders, from files that their own code saved: sound, damaged, and with other settings."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from harness import ROOT, assert_same_tensors, convert, inspect, refusal
from safetensors.torch import load_file, save_file

FIXTURES = ROOT / "tests/fixtures/model_parallel"
MIXTRAL, LLAMA = FIXTURES / "megatron_hf", FIXTURES / "meta_hf"
EXPORT = ("megatron", "out/", "--companions", MIXTRAL)


@pytest.fixture(autouse=True)
def copies(in_own_folder):
    for name in ("megatron", "meta"):
        shutil.copytree(FIXTURES / name, name)


def rank_files(pattern="*"):
    return sorted(Path("megatron/iter_0000007").glob(f"mp_rank_{pattern}/model_optim_rng.pt"))


def edit(paths, change):
    for path in paths:
        state = torch.load(path, weights_only=False)
        change(state)
        torch.save(state, path)


def rename(weights, new_name):
    renamed = {new_name(name): value for name, value in weights.items()}
    weights.clear()
    weights.update(renamed)


def assert_is_model(folder, expected):
    assert_same_tensors(load_file(Path(folder, "model.safetensors")), load_file(expected / "model.safetensors"))


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def test_megatron_exports_without_its_optimizer():
    edit(rank_files(), lambda state: state.update(optimizer={"exp_avg": torch.rand(3)}))
    said = convert(*EXPORT)
    assert "reading 'iter_0000007'" in said
    assert "optimizer's state is not joined" in said
    assert_is_model("out", MIXTRAL)
    assert (inspect("megatron")["format"], inspect("megatron")["layout"]) == ("megatron", "megatron-layers")


def test_megatron_with_transformer_engines_names():
    def change(state):
        def new_name(name):
            head, _, tail = name.partition("local_experts.")
            number, _, rest = tail.partition(".")
            return (
                head + rest + number
                if tail
                else name.replace("input_layernorm.", "self_attention.linear_qkv.layer_norm_")
            )

        rename(state["model"], new_name)
        state["model"]["decoder.layers.0.self_attention.core_attention._extra_state"] = torch.randint(9, (5,)).byte()

    edit(rank_files(), change)
    convert(*EXPORT)
    assert_is_model("out", MIXTRAL)


@pytest.mark.parametrize("source", ["megatron", "dist"])
def test_an_adapter_folds_in_the_export(source):
    convert(MIXTRAL, "dist/", "--layout", "megatron")
    Path("adapter").mkdir()
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 4, "target_modules": ["k_proj"]}
    Path("adapter/adapter_config.json").write_text(json.dumps(config))
    expected, factors = load_file(MIXTRAL / "model.safetensors"), {}
    for layer in range(2):
        module = f"model.layers.{layer}.self_attn.k_proj"
        down, up = torch.randint(-3, 4, (2, 8)).float(), torch.randint(-3, 4, (4, 2)).float()
        factors |= {f"base_model.model.{module}.lora_A.weight": down, f"base_model.model.{module}.lora_B.weight": up}
        expected[module + ".weight"] += 2 * up @ down
    save_file(factors, "adapter/adapter_model.safetensors")
    convert(source, *EXPORT[1:], "--lora", "adapter")
    assert_same_tensors(load_file("out/model.safetensors"), expected)


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("layernorm_zero_centered_gamma", True),
        ("normalization", "LayerNorm"),
        ("swiglu", False),
        ("rotary_interleaved", True),
        ("rotary_percent", 0.5),
        ("rotary_base", 5000),
        ("use_rope_scaling", True),
        ("position_embedding_type", "none"),
        ("norm_epsilon", 1e-3),
        ("num_query_groups", 1),
        ("untie_embeddings_and_output_weights", False),
        ("vocab_size", 15),
        ("window_size", (7, 0)),
        ("moe_router_topk", 1),
        ("moe_router_pre_softmax", True),
        ("moe_router_score_function", "sigmoid"),
        ("moe_router_topk_scaling_factor", 2.5),
        ("expert_tensor_parallel_size", 1),
        ("num_layers", 3),
    ],
)
def test_a_saved_argument_that_the_config_does_not_describe_is_named(setting, value):
    edit(rank_files(), lambda state: setattr(state["args"], setting, value))
    assert setting in refusal(*EXPORT)
    assert setting in refusal(*EXPORT, "--root", "model")
    assert not Path("out").exists()


def test_the_config_can_be_corrected():
    edit(rank_files(), lambda state: setattr(state["args"], "rotary_base", 5000))
    convert(*EXPORT, "--config", "rope_theta=5000")
    assert json.loads(Path("out/config.json").read_text())["rope_parameters"]["rope_theta"] == 5000


def test_arguments_in_common_pt_are_checked():
    convert(MIXTRAL, "dist/", "--layout", "megatron")
    convert("dist", "stacked.safetensors")
    dcp.save(load_file("stacked.safetensors"), checkpoint_id="old")
    shutil.copy("dist/metadata.json", "old")
    arguments = torch.load(rank_files()[0], weights_only=False)["args"]
    torch.save({"args": arguments, "iteration": 7}, "old/common.pt")
    convert("old", "out/", "--companions", MIXTRAL)
    assert_is_model("out", MIXTRAL)
    arguments.rotary_interleaved = True
    torch.save({"args": arguments, "iteration": 7}, "old/common.pt")
    assert "rotary_interleaved" in refusal("old", "again/", "--companions", MIXTRAL)


def test_torch_dist_has_an_item_for_each_layer_and_expert():
    convert("megatron", "dist/", "--to", "megatron", "--companions", MIXTRAL)
    entries = dcp.FileSystemReader("dist").read_metadata().state_dict_metadata
    assert len(entries["decoder.layers.mlp.experts.experts.linear_fc1.weight"].chunks) == 4
    assert "decoder.layers.mlp.experts.experts.linear_fc1._extra_state/shard_1.0_2.2" in entries
    assert "decoder.layers.pre_mlp_layernorm.weight" in entries
    convert("dist", "again/", "--to", "megatron")
    assert dcp.FileSystemReader("again").read_metadata().state_dict_metadata == entries
    convert("again", "out/", "--companions", MIXTRAL)
    assert_is_model("out", MIXTRAL)


@pytest.mark.parametrize("rank", ["00_000", "01_000", "01_001"])
def test_a_missing_megatron_rank_is_named(rank):
    shutil.rmtree(rank_files(rank)[0].parent)
    assert f"'mp_rank_{rank}/model_optim_rng.pt' is missing" in refusal(*EXPORT)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda state: state.update(iteration=6), "of another iteration"),
        (lambda state: state["model"].pop("output_layer.weight"), "lacks the tensor 'model.output_layer.weight'"),
        (lambda state: state["model"].update({"output_layer.weight": torch.ones(3, 8)}), "is F32[3, 8] in"),
        (lambda state: state["model"]["decoder.final_layernorm.weight"].add_(1), "ranks hold different values"),
    ],
)
def test_a_megatron_rank_that_does_not_belong(change, words):
    edit(rank_files("01_001"), change)
    assert words in refusal(*EXPORT)


def test_a_lost_iteration_and_a_lone_rank_have_hints():
    assert "name the folder that holds the mp_rank folders" in refusal(rank_files()[0].parent, "out.pt")
    Path("megatron/latest_checkpointed_iteration.txt").write_text("8\n")
    said = refusal(*EXPORT)
    assert "'iter_0000008' is missing" in said
    assert "name the subfolder of one iteration" in said


def test_a_tensor_of_unknown_sharing_is_not_guessed():
    edit(rank_files("*_000"), lambda state: state["model"].update({"decoder.layers.0.odd": torch.zeros(2)}))
    assert "how the ranks share the tensor 'model.decoder.layers.0.odd'" in refusal("megatron", "out.safetensors")
    convert(*EXPORT, "--exclude", "*.odd")
    assert_is_model("out", MIXTRAL)


def test_meta_joins_with_either_cut_of_the_embedding():
    convert("meta", "rows/", "--layout", "hf")
    assert_is_model("rows", LLAMA)
    assert names_in("rows") == ["config.json", "model.safetensors"]
    halves = iter(load_file(LLAMA / "model.safetensors")["model.embed_tokens.weight"].chunk(2, 1))
    edit(sorted(Path("meta").glob("*.pth")), lambda state: state.update({"tok_embeddings.weight": next(halves)}))
    convert("meta", "columns/", "--layout", "hf")
    assert_is_model("columns", LLAMA)


def cut_in_four():
    """Cuts the layers again, so that two ranks hold each key head."""
    for rank in (1, 0):
        state = torch.load(f"meta/consolidated.0{rank}.pth")
        for half in (1, 0):
            own = dict(state)
            for name, tensor in state.items():
                if tensor.ndim == 2 and name.startswith("layers.") and not name.endswith(("wk.weight", "wv.weight")):
                    own[name] = tensor.chunk(2, int(name.endswith(("wo.weight", "w2.weight"))))[half]
            torch.save(own, f"meta/consolidated.0{2 * rank + half}.pth")


def test_meta_with_more_ranks_than_key_heads():
    convert("meta", "two.safetensors", "--include", "layers.*")
    cut_in_four()
    convert("meta", "four.safetensors", "--include", "layers.*")
    assert_same_tensors(load_file("four.safetensors"), load_file("two.safetensors"))
    edit(["meta/consolidated.03.pth"], lambda state: state["layers.0.attention.wk.weight"].add_(1))
    assert "hold the same head" in refusal("meta", "out.safetensors")


@pytest.mark.parametrize(
    ("lost", "words"), [([0], "00.pth', is missing"), ([2, 3], "02.pth', is missing"), ([1, 2, 3], "one rank's file")]
)
def test_a_missing_meta_rank_is_named(lost, words):
    cut_in_four()
    for rank in lost:
        Path(f"meta/consolidated.0{rank}.pth").unlink()
    assert words in refusal("meta", "out.safetensors")


def test_copies_that_differ_need_a_choice():
    edit(["meta/consolidated.01.pth"], lambda state: state["norm.weight"].fill_(7))
    assert "under the name 'norm.weight'" in refusal("meta", "out.safetensors")
    convert("meta", "out.safetensors", "-i", "from-rank=1")
    assert load_file("out.safetensors")["norm.weight"].eq(7).all()


@pytest.mark.parametrize(
    ("layout", "source", "file"),
    [("meta", LLAMA, "consolidated.00.pth"), ("mistral", MIXTRAL, "consolidated.safetensors")],
)
def test_one_file_beside_params(layout, source, file):
    assert "config.json" not in convert(source, "there/", "--layout", layout)
    assert names_in("there") == [file, "params.json"]
    assert "take no shards" in convert(source, "small/", "--layout", layout, "--max-shard-size", "1KB")
    assert names_in("small") == names_in("there")
    convert("there", "back/", "--layout", "hf")
    assert names_in("back") == ["config.json", "model.safetensors"]
    assert_is_model("back", source)


def test_the_first_release_of_mixtral():
    convert(MIXTRAL, "first/", "--layout", "mistral")
    state = load_file("first/consolidated.safetensors")
    Path("first/consolidated.safetensors").unlink()
    for layer in ("layers.0.", "layers.1."):
        state[layer + "block_sparse_moe.gate.weight"] = state.pop(layer + "feed_forward.gate.weight")
        for kind in ("w1", "w2", "w3"):
            experts = [state.pop(f"{layer}feed_forward.experts.{number}.{kind}.weight") for number in range(2)]
            state[f"{layer}block_sparse_moe.{kind}"] = torch.cat([one.T if kind == "w2" else one for one in experts])
    torch.save(state, "first/consolidated.00.pth")
    convert("first", "out/", "--layout", "hf")
    assert_is_model("out", MIXTRAL)


@pytest.mark.parametrize(
    ("layout", "bias"),
    [
        ("torchtitan-0.2", "moe.expert_bias"),
        ("torchtitan-0.3", "moe.expert_bias_E"),
        ("torchtitan", "feed_forward.expert_bias_E"),
    ],
)
def test_torchtitans_expert_bias_must_be_zero(layout, bias):
    config = json.loads((MIXTRAL / "config.json").read_text()) | {"model_type": "qwen3_moe", "moe_intermediate_size": 4}
    config |= {"architectures": ["Qwen3MoeForCausalLM"], "num_experts": config.pop("num_local_experts")}
    weights = load_file(MIXTRAL / "model.safetensors")
    for old, new in {"block_sparse_moe": "mlp", "w1": "gate_proj", "w3": "up_proj", "w2": "down_proj"}.items():
        weights = {name.replace(old, new): tensor for name, tensor in weights.items()}
    weights |= {f"model.layers.{n}.self_attn.{which}_norm.weight": torch.rand(2) for n in range(2) for which in "qk"}
    Path("qwen").mkdir()
    Path("qwen/config.json").write_text(json.dumps(config))
    save_file(weights, "qwen/model.safetensors")
    convert("qwen", "titan.pt", "--layout", layout)

    edit(["titan.pt"], lambda state: state.update({"layers.0." + bias: torch.ones(2)}))
    assert "not all zeros" in refusal("titan.pt", "out/", "--companions", "qwen")
    edit(["titan.pt"], lambda state: state["layers.0." + bias].zero_())
    convert("titan.pt", "out/", "--companions", "qwen")
    assert_is_model("out", Path("qwen"))


def test_megatrons_expert_bias_must_be_zero():
    def give_bias(value):
        bias = {"decoder.layers.0.mlp.router.expert_bias": torch.full((2,), value)}
        edit(rank_files(), lambda state: state["model"].update(bias))

    give_bias(0.5)
    assert "not all zeros" in refusal(*EXPORT)
    give_bias(0.0)
    convert(*EXPORT)
    assert_is_model("out", MIXTRAL)


@pytest.mark.parametrize("rank", ["consolidated.00.pth", "consolidated.01.pth", "mp_rank_01/model_optim_rng.pt"])
def test_a_link_does_not_hide_one_ranks_file(rank):
    Path("run/mp_rank_01").mkdir(parents=True)
    for name in {rank, "consolidated.01.pth"}:
        torch.save({"w": torch.ones(2)}, f"run/{name}")
    Path("first.pt").symlink_to(f"run/{rank}")
    Path("second.pt").symlink_to("first.pt")
    assert "one rank's file" in refusal("second.pt", "out.safetensors")
    convert("second.pt", "out.safetensors", "--from", "torch-zip")


def test_a_link_to_a_model_that_was_never_cut_converts():
    torch.save({"w": torch.ones(2)}, "consolidated.00.pth")
    Path("link.pt").symlink_to("consolidated.00.pth")
    convert("link.pt", "out.safetensors")
