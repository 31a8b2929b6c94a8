"""Folders of Meta and Mistral, which have a params.json for a config, stay such folders when they are edited."""

import json
from pathlib import Path

import pytest
import torch
from harness import convert, ferry, refusal
from tiny_models import load_whole, tiny_llama

WEIGHTS = {"meta": "consolidated.00.pth", "mistral": "consolidated.safetensors"}
TOKENS = torch.arange(3, 15)[None]


@pytest.fixture(params=list(WEIGHTS))
def layout(request):
    tiny_llama(tie_word_embeddings=True).save_pretrained("model")
    convert("model", "own/", "--layout", request.param)
    return request.param


def test_a_cast_or_a_merge_writes_the_file_that_their_code_reads(layout):
    convert("own", "cast/", "--dtype", "bf16")
    ferry("merge", "own", "cast", "merged/")
    for folder in ("cast", "merged"):
        assert {WEIGHTS[layout], "params.json"} <= {path.name for path in Path(folder).iterdir()}
        assert not Path(folder, "model.safetensors").exists()


def test_shards_that_no_library_loads_are_written_only_on_request(layout):
    assert "--layout hf" in refusal("own", "shards/", "--max-shard-size", "20kB")
    convert("own", "loadable/", "--max-shard-size", "20kB", "--layout", "hf")
    torch.testing.assert_close(load_whole("loadable")(TOKENS).logits, load_whole("model")(TOKENS).logits)
    convert("own", "shards/", "--max-shard-size", "20kB", "--layout", "keep")
    convert("shards", "joined/", "--to", "meta")
    ferry("diff", "joined", "own")
    assert Path("joined", WEIGHTS[layout]).exists()


@pytest.mark.parametrize("edit", [["--exclude", "layers.1.*"], ["--exclude", "*.wq.*"], ["--tied", "drop"]])
def test_weights_that_params_json_calls_for_are_not_left_out(layout, edit):
    refusal("own", "out/", *edit)
    refusal("own", "out/", "--layout", layout, *edit)
    assert not Path("out").exists()
    convert("own", "out/", "--partial", *edit)


@pytest.mark.parametrize("layout_name", ["meta", "mistral", "torchtitan"])
def test_a_layout_that_stores_both_names_of_a_tie_drops_neither(layout_name):
    tiny_llama(tie_word_embeddings=True).save_pretrained("model")
    assert "every name of a tied weight" in refusal("model", "out/", "--layout", layout_name, "--tied", "drop")


@pytest.mark.usefixtures("layout")
def test_no_config_excuses_dropping_a_tied_name():
    assert "every name" in refusal("own", "out/", "--tied", "drop", "--config", "tie_word_embeddings=true")


@pytest.mark.parametrize("is_named", [False, True])
def test_params_json_takes_the_edits_of_the_config(layout, is_named):
    edits = ["--exclude", "layers.1.*", "--config", "num_hidden_layers=1", "--config", "rope_theta=50.0"]
    convert("own", "edited/", *edits, *(["--layout", layout] if is_named else []))
    assert not Path("edited/config.json").exists()
    params = json.loads(Path("edited/params.json").read_text())
    assert (params["n_layers"], params["rope_theta"]) == (1, 50)
    convert("edited", "back/", "--layout", "hf")
    convert("model", "expected/", "--exclude", "*.layers.1.*", *edits[2:])
    torch.testing.assert_close(load_whole("back")(TOKENS).logits, load_whole("expected")(TOKENS).logits)


def test_a_model_that_no_map_knows_is_still_edited(layout):
    params = json.loads(Path("own/params.json").read_text())
    Path("own/params.json").write_text(json.dumps(params | {"vision_encoder": {"hidden_size": 8}}))
    convert("own", "out/", "--exclude", "norm.weight")
    assert Path("out", WEIGHTS[layout]).exists()


@pytest.mark.parametrize("edit", ["norm_eps=0.1", "n_layers=1", "max_seq_len=99"])
def test_a_key_of_params_json_itself_is_not_ignored(layout, edit):
    assert "rms_norm_eps" in refusal("own", "out/", "--config", edit)
    assert "rms_norm_eps" in refusal("model", "out/", "--layout", layout, "--config", edit)
    convert("own", "out/", "--config", "rms_norm_eps=0.1")
    assert json.loads(Path("out/params.json").read_text())["norm_eps"] == 0.1


@pytest.mark.usefixtures("layout")
def test_no_config_is_made_of_edits_alone_beside_params_json():
    assert "--layout hf" in refusal("own", "out/", "--to", "safetensors", "--config", "rope_theta=5")


def test_a_head_that_the_config_ties_is_still_stored(layout):
    convert("own", "out/", "--exclude", "output.weight", "--config", "tie_word_embeddings=true")
    ferry("diff", Path("out", WEIGHTS[layout]), Path("own", WEIGHTS[layout]))


@pytest.mark.usefixtures("layout")
def test_params_json_is_not_given_to_weights_with_other_names():
    assert "--layout meta" in refusal("model", "out/", "--companions", "own", "--to", "meta")
