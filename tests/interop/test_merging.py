"""The merge verb, against torch's arithmetic and the model that transformers loads."""

import json
import os
import time
from pathlib import Path

import pytest
import tensorferry as tf
import torch
import transformers
from harness import ferry
from safetensors.torch import load_file, save_file
from tensorferry.mergekit import LazyTensorLoader
from tiny_models import tiny_qwen2


def save_model(folder, seed):
    model = tiny_qwen2(seed)
    model.save_pretrained(folder)
    return model.state_dict()


def loaded(folder):
    model, info = transformers.AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(info.values()), info
    return model.state_dict()


def test_weights_after_paths_make_a_weighted_average():
    first, second = save_model("first", 0), save_model("second", 1)
    ferry("merge", "first", "second:3", "out/")
    torch.testing.assert_close(loaded("out"), {name: (first[name] + 3 * second[name]) / 4 for name in first})


def test_an_average_of_a_trainers_checkpoints_keeps_integers_whole():
    for name, value in [("a.pt", 1.0), ("b.pt", 4.0)]:
        torch.save({"model": {"w": torch.full((3,), value), "steps": torch.tensor(7)}, "epoch": 1}, name)
    ferry("merge", "a.pt", "b.pt", "out.safetensors", "--root", "model")
    torch.testing.assert_close(load_file("out.safetensors"), {"w": torch.full((3,), 2.5), "steps": torch.tensor(7)})


def test_stacked_slices_give_a_deeper_model():
    first = save_model("first", 0)
    slices = [{"sources": [{"model": "first", "layer_range": layers}]} for layers in ([0, 2], [1, 3])]
    Path("recipe.yml").write_text(json.dumps({"merge_method": "passthrough", "slices": slices}))
    assert "--cuda" in ferry("merge", "recipe.yml", "out/", "--cuda").stderr
    name = "model.layers.{}.mlp.up_proj.weight"
    stacked = loaded("out")
    for layer, source in enumerate([0, 1, 1, 2]):
        assert torch.equal(stacked[name.format(layer)], first[name.format(source)])


@pytest.mark.parametrize("density", [0.1, 0.5])
def test_dare_keeps_its_share_and_repeats_with_its_seed(density):
    save_file({"w": torch.zeros(400, 250)}, "base.safetensors")
    save_file({"w": torch.ones(400, 250)}, "tuned.safetensors")

    def merged(seed):
        flags = ["--method", "dare_linear", "--base", "base.safetensors", "--set", f"density={density}"]
        ferry("merge", "tuned.safetensors", "out.safetensors", *flags, "--random-seed", seed, "--force")
        return load_file("out.safetensors")["w"].clone()

    values = merged("1")
    assert (values != 0).float().mean().item() == pytest.approx(density, abs=0.01)
    assert values.mean().item() == pytest.approx(1, abs=0.05)
    assert torch.equal(merged("1"), values)
    assert not torch.equal(merged("2"), values)


def test_a_misspelt_parameter_is_refused_with_a_suggestion():
    save_model("first", 0)
    save_model("second", 1)
    result = ferry("merge", "second", "out/", "--method", "ties", "--base", "first", "--set", "densty=0.5", status=2)
    assert "'density'" in result.stderr
    assert not Path("out").exists()


def test_the_mergekit_shim_gives_the_real_values_of_quantised_weights():
    codes = torch.tensor([[1.0, -2.0]]).to(torch.float8_e4m3fn)
    save_file({"m.weight": codes, "m.weight_scale": torch.tensor(0.25)}, "model.safetensors")
    loader = LazyTensorLoader.from_disk("model.safetensors")
    assert list(loader.index.tensor_paths) == ["m.weight"]
    assert loader.get_tensor("m.weight").tolist() == [[0.25, -0.5]]


def test_della_keeps_a_rows_larger_values_more_often():
    save_file({"w": torch.zeros(4000, 50)}, "base.safetensors")
    save_file({"w": torch.arange(1.0, 51).repeat(4000, 1)}, "tuned.safetensors")
    flags = ["--method", "della_linear", "--base", "base.safetensors", "--set", "density=0.5", "--set", "epsilon=0.3"]
    ferry("merge", "tuned.safetensors", "out.safetensors", *flags)
    kept = (load_file("out.safetensors")["w"] != 0).float().mean(dim=0)
    torch.testing.assert_close(kept, torch.linspace(0.2, 0.8, 50), rtol=0, atol=0.04)


def test_a_program_evaluates_a_recipe_without_writing_it():
    first, second = save_model("first", 0), save_model("second", 1)
    name = "model.layers.1.mlp.up_proj.weight"
    for share in (0.25, 0.5):
        models = [{"model": Path(path), "parameters": {"weight": w}} for path, w in [("first", share), ("second", 1)]]
        with tf.merge({"merge_method": "linear", "models": models}) as merged:
            torch.testing.assert_close(merged[name], (share * first[name] + second[name]) / (share + 1))
    assert sorted(os.listdir()) == ["first", "second"]

    Path("recipe.yml").write_text("merge_method: passthrough\nmodels: [{model: second}]")
    tf.merge("recipe.yml").save("out/")
    torch.testing.assert_close(loaded("out"), second)


def test_one_set_cannot_hold_two_keys():
    result = ferry("merge", "a", "b", "out/", "--set", "density=0.5,weight=2", status=2)
    assert "repeat --set" in result.stderr


def test_the_methods_conform():
    checked = json.loads(ferry("plugins", "check", "merge_methods", "--set", "weight=0.5", "--json").stdout)
    assert "gave the same bytes at any thread count" in json.dumps(checked)


@pytest.mark.parametrize("method", ["linear", "task_arithmetic", "slerp"])
def test_bf16_models_merge_as_their_values_in_f32_do(method):
    torch.manual_seed(0)
    for name in "abc":
        weights = {"w": torch.randn(301, 401).bfloat16(), "few": torch.randn(3, 1).bfloat16()}
        save_file(weights, f"{name}-narrow.safetensors")
        save_file({key: value.float() for key, value in weights.items()}, f"{name}-wide.safetensors")

    def merged(width):
        paths = [f"{name}-{width}.safetensors" for name in ("ab" if method == "slerp" else "abc")]
        models = [{"model": path} for path in paths]
        parameters = {"t": 0.3} if method == "slerp" else {"weight": 0.3}
        recipe = {"merge_method": method, "base_model": paths[-1], "models": models, "parameters": parameters}
        return tf.merge(recipe | {"out_dtype": "float32"}).tensors()

    torch.testing.assert_close(merged("narrow"), merged("wide"), rtol=0, atol=1e-6 if method == "slerp" else 0)


def test_errors_of_a_merge_without_a_recipe_do_not_speak_of_one():
    save_model("first", 0), save_model("second", 1)
    assert ferry("merge", "first", "second", "out/", "--method", "tied", status=2).stderr.startswith(
        "error: cannot merge: there is no"
    )
    assert "cannot merge into 'first'" in ferry("merge", "first", "second", "first", status=2).stderr


def test_a_chat_template_that_the_base_lacks_is_mentioned():
    for seed, name in enumerate(["base", "chat"]):
        save_model(name, seed)
    Path("chat/chat_template.jinja").write_text("{{ messages }}")
    assert "'base' has no chat template" in ferry("merge", "base", "chat", "plain/").stderr
    assert "no chat template" not in ferry("merge", "chat", "base", "first/").stderr
    ferry("merge", "base", "chat", "out/", "--companions", "chat")
    assert Path("out/chat_template.jinja").read_text() == "{{ messages }}"


@pytest.mark.parametrize(
    "method",
    [["linear"], ["task_arithmetic", "--base", "0.pt"], ["slerp", "--set", "t=0.3"]],
    ids=lambda words: words[0],
)
def test_bf16_models_give_the_f32_result_rounded_once(method):
    """Their sums are rounded as they are made, by a kernel of its own."""
    torch.manual_seed(0)
    for index in range(2):
        odd = torch.randn(70_001)
        if method[0] != "slerp":  # It refuses these.
            odd[40_000:40_002] = torch.tensor([torch.nan, -torch.inf])
        weights = {
            "long": torch.randn(301, 1001),
            "short": torch.randn(3),
            "huge": torch.randn(40, 99) * 1e30,
            "odd": odd,
        }
        torch.save({name: values.bfloat16() for name, values in weights.items()}, f"{index}.pt")
    merging = ["merge", "0.pt", "1.pt" if method[0] == "slerp" else "1.pt:0.7", "--method", *method]
    ferry(*merging, "narrow.safetensors")
    ferry(*merging, "wide.safetensors", "--dtype", "f32")
    narrow, wide = load_file("narrow.safetensors"), load_file("wide.safetensors")
    assert wide["huge"].isfinite().all()
    assert not torch.equal(wide["long"], narrow["long"].float())
    torch.testing.assert_close(
        narrow, {name: one.bfloat16() for name, one in wide.items()}, rtol=0, atol=0, equal_nan=True
    )


class Interrupted(Exception):
    pass


def save_large_inputs(count):
    torch.manual_seed(0)
    paths = [f"{index}.safetensors" for index in range(count)]
    for path in paths:
        save_file({f"w{part}": torch.randn(512, 1024).bfloat16() for part in range(6)}, path)
    return paths


def slowly(when_begun):
    """A progress function that holds the only thread up, so that it is called again while the work is unfinished."""

    def progress(done, total):
        time.sleep(0.06)
        if total / 3 < done < total:
            when_begun()

    return progress


def test_a_resumed_merge_has_the_same_bytes():
    base, *models = save_large_inputs(3)
    recipe = {"merge_method": "dare_ties", "base_model": base, "models": [{"model": path} for path in models]}
    recipe["parameters"] = {"weight": 0.5, "density": 0.4}
    Path("recipe.yml").write_text(json.dumps(recipe))
    ferry("merge", "recipe.yml", "whole/", "--max-shard-size", "1MB")

    def interrupt():
        raise Interrupted

    with tf.merge("recipe.yml", context=tf.Context(threads=1)) as merged, pytest.raises(Interrupted):
        merged.save("out/", max_shard_size="1MB", resume=True, progress=slowly(interrupt))
    assert (
        "resum"
        in ferry("merge", "recipe.yml", "out/", "--max-shard-size", "1MB", "--random-seed", "0", "--resume").stderr
    )
    assert len(list(Path("whole").glob("*.safetensors"))) == 6
    for shard in Path("whole").glob("*.safetensors"):
        assert Path("out", shard.name).read_bytes() == shard.read_bytes()


@pytest.mark.parametrize("count", [2, 8])
def test_a_model_that_is_rewritten_during_a_merge_fails_it(count):
    paths = save_large_inputs(count)
    recipe = {"merge_method": "linear", "models": [{"model": path} for path in paths], "parameters": {"weight": 1}}

    def rewrite():
        with Path(paths[0]).open("r+b") as file:
            file.seek(-2, os.SEEK_END)
            file.write(b"\x80\x3f")

    with tf.merge(recipe, context=tf.Context(threads=1)) as merged, pytest.raises(OSError, match="changed while"):
        merged.save("out.safetensors", progress=slowly(rewrite))
    assert not Path("out.safetensors").exists()
