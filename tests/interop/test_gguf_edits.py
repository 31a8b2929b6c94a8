"""A GGUF model whose tensors or metadata are edited stays one that llama.cpp runs rightly, or is refused."""

import pytest
from gguf_families import save_family
from harness import convert, refusal


@pytest.mark.parametrize(
    "flags",
    [
        ("--exclude", "blk.1.*"),
        ("--exclude", "*.ffn_up.*"),
        ("--add-prefix", "x."),
        ("--metadata", "llama.block_count=3"),
        ("--metadata", "llama.attention.head_count=2"),
    ],
)
def test_an_edited_gguf_model_still_loads_or_is_refused(flags):
    save_family("llama")
    convert("model", "m.gguf")
    assert "llama.cpp could not load it" in refusal("m.gguf", "out.gguf", *flags)
    convert("m.gguf", "out.gguf", *flags, "--layout", "keep")
    convert("m.gguf", "out.safetensors", *flags)


@pytest.mark.parametrize("family", ["llama", "gpt2", "qwen2"])
def test_a_layer_can_be_dropped_together_with_its_count(family):
    save_family(family)
    convert("model", "m.gguf", "--quantize", "Q8_0")
    convert("m.gguf", "out.gguf", "--exclude", "blk.1.*", "--metadata", f"{family}.block_count=1")


def test_metadata_cannot_contradict_the_model_that_is_mapped():
    save_family("llama")
    assert "llama.cpp could not load it" in refusal("model", "m.gguf", "--metadata", "llama.block_count=3")


@pytest.mark.parametrize(("family", "layers"), [("gemma2", 1), ("gemma3", 5)])
def test_gemma_keeps_a_layer_of_full_attention(family, layers):
    save_family(family)
    convert("model", "m.gguf")
    flags = ["--exclude", f"blk.{layers}.*", "--metadata", f"{family}.block_count={layers}"]
    assert "full attention" in refusal("m.gguf", "out.gguf", *flags)
    convert("m.gguf", "out.gguf", *flags, "--layout", "keep")


@pytest.mark.parametrize(
    ("family", "glob"),
    [
        ("llama-3", "output.weight"),
        ("llama-3", "rope_freqs.weight"),
        ("phi3", "rope_factors_*"),
        ("llama-biases", "*.bias"),
    ],
)
def test_a_tensor_that_llama_cpp_does_without_is_not_lost_in_silence(family, glob):
    save_family(family)
    convert("model", "m.gguf")
    for destination in (["out.gguf"], ["out.gguf", "--layout", "gguf"], ["out/"], ["out.pt", "--layout", "hf"]):
        assert "as another model" in refusal("m.gguf", *destination, "--exclude", glob)
    convert("m.gguf", "out.gguf", "--exclude", glob, "--layout", "keep")
    convert("out.gguf", "out/")


@pytest.mark.parametrize("more", [[], ["--layout", "gguf"]])
def test_an_edit_of_the_config_is_refused_where_there_is_none(more):
    save_family("llama")
    convert("model", "model.gguf")
    assert "--metadata" in refusal("model.gguf", "out.gguf", "--config", "rope_theta=50.0", *more)
