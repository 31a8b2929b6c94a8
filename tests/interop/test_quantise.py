"""Quantising against llama-quantize, and other changes from GGUF to GGUF."""

import json
import re
import struct
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
import pytest
import tensorferry as tf
import torch
from harness import ROOT, convert, ferry, refusal

MIXES = ["Q8_0", "Q6_K", "Q5_K_M", "Q5_K_S", "Q5_1", "Q5_0", "Q4_K_M", "Q4_K_S", "Q4_1", "Q4_0"]


def write(path, tensors, architecture="llama", **counts):
    writer = gguf.GGUFWriter(path, architecture)
    counts = {"block_count": 1, "context_length": 8, "embedding_length": 256, "feed_forward_length": 256} | counts
    for key, count in counts.items():
        writer.add_uint32(f"{architecture}.{key}", count)
    writer.add_head_count(4)
    writer.add_head_count_kv(2)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_layer_norm_eps(1e-5)
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_model(path="in.gguf", architecture="llama", layers=3, columns=256, experts=0, tied=False, fused=False):
    """Only the names, the rows' length and the counts matter to llama-quantize, so the matrices have few rows."""
    shapes = {"token_embd": (40, columns), "output_norm": (columns,)} | ({} if tied else {"output": (9, columns)})
    for layer in reversed(range(layers)):
        parts = dict.fromkeys(["attn_qkv"] if fused else ["attn_q", "attn_k", "attn_v"], (3, columns))
        parts |= {"attn_output": (3, columns), "attn_norm": (columns,)}
        if experts:
            parts |= {"ffn_gate_inp": (experts, columns), "ffn_down_exps": (experts, 3, 2 * columns)}
        else:
            parts |= {"ffn_up": (3, columns), "ffn_down": (3, 2 * columns)}
        shapes |= {f"blk.{layer}.{name}": shape for name, shape in parts.items()}
    random = np.random.default_rng(0)
    tensors = {f"{name}.weight": (0.02 * random.standard_t(4, shape)).astype("f4") for name, shape in shapes.items()}
    counts = {"expert_count": experts, "expert_used_count": 2} if experts else {}
    write(path, tensors, architecture, block_count=layers, **counts)
    return tensors


def tensors_in(path):
    return {one.name: (one.tensor_type.name, one.data.tobytes()) for one in gguf.GGUFReader(path).tensors}


def types_in(path):
    return {name: kind for name, (kind, _) in tensors_in(path).items()}


def assert_like_upstream(mix, ours=(), theirs=(), source="in.gguf"):
    convert(source, "ours.gguf", "--force", "--quantize", mix, *ours)
    llama_cpp.run("llama-quantize", *theirs, source, "theirs.gguf", mix, 2)
    assert types_in("ours.gguf") == types_in("theirs.gguf")
    made, expected = tensors_in("ours.gguf"), tensors_in("theirs.gguf")
    assert [name for name in expected if made[name] != expected[name]] == []
    for key in ("general.file_type", "general.quantization_version"):
        one, other = (gguf.GGUFReader(path).fields[key] for path in ("ours.gguf", "theirs.gguf"))
        assert (one.types, one.contents()) == (other.types, other.contents())


def awkward_rows(count=4):
    """Zeros, constants, ties, outliers and every size of number that the blocks' scales can hold."""
    random = np.random.default_rng(1)
    normal = lambda: random.normal(size=(count, 256))  # noqa: E731
    steps = np.arange(256)
    patterns = [normal(), 5 + normal(), -5 + normal(), 1 + 1e-6 * normal(), -1 + 1e-6 * normal(), normal().round()]
    patterns += [normal() * np.where(random.random((count, 256)) < 0.02, 1, 1e-4), np.sign(normal())]
    patterns += [normal() * 10.0 ** random.integers(-12, 1, (count, 16)).repeat(16, 1)]
    patterns += [np.ones(256), -np.ones(256), steps % 17 - 8, steps // 32 % 2, steps == 77, -1.0 * (steps == 0)]
    scaled = [np.vstack(patterns) * size for size in (5e3, 1, 0.02, *10.0 ** np.arange(-45, -2))]
    zeros = [np.zeros(256), -np.zeros(256), np.copysign(0, normal())]
    halves = np.where(steps % 32 == 0, 127, (steps - 128) / 2)
    return np.vstack([*scaled, *zeros, halves, np.nextafter(halves.astype("f4"), 0)]).astype("f4")


@pytest.mark.parametrize("mix", MIXES)
def test_awkward_values_give_upstreams_bytes(mix):
    write("in.gguf", {"blk.0.ffn_up.weight": awkward_rows()})
    assert_like_upstream(mix)


MODELS = {
    "plain": {"layers": 17},
    "tied, with rows of 288": {"layers": 9, "columns": 288, "tied": True},
    "8 experts": {"layers": 8, "experts": 8},
    "4 experts": {"architecture": "qwen3moe", "layers": 8, "experts": 4},
    "fused": {"architecture": "gpt2", "layers": 12, "fused": True},
    "falcon": {"architecture": "falcon", "layers": 17, "fused": True},
    "70B llama": {"layers": 80},
    "70B qwen2": {"architecture": "qwen2", "layers": 80},
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "mix", [one if one == "Q4_K_M" else pytest.param(one, marks=pytest.mark.full) for one in MIXES]
)
def test_each_tensor_gets_upstreams_type(mix, model):
    write_model(**MODELS[model])
    assert_like_upstream(mix)


def test_rows_that_no_block_divides_become_f16():
    write("in.gguf", {"blk.0.ffn_up.weight": awkward_rows()[:, :48].copy()})
    assert_like_upstream("Q4_K_M")
    # Here llama-quantize fails.
    assert "rows do not divide" in convert("in.gguf", "q8.gguf", "--quantize", "Q8_0")
    assert tensors_in("q8.gguf") == tensors_in("theirs.gguf")


def write_importance(tensors, form):
    random = np.random.default_rng(2)
    matrices = {name: one for name, one in tensors.items() if name.startswith("blk") and one.ndim > 1}
    experts = {name: len(one) if one.ndim == 3 else 1 for name, one in matrices.items()}
    sums = {name: random.lognormal(3, 2, (experts[name], one.shape[-1])).astype("f4") for name, one in matrices.items()}
    if form == "dat":
        entries = [
            struct.pack(f"<i{len(name)}sii", len(name), name.encode(), 3, one.size) + one.tobytes()
            for name, one in sums.items()
        ]
        Path("imatrix").write_bytes(struct.pack("<i", len(entries)) + b"".join(entries))
        return
    writer = gguf.GGUFWriter("imatrix", "")
    writer.add_array("imatrix.datasets", ["text"])
    writer.add_uint32("imatrix.chunk_count", 1)
    writer.add_uint32("imatrix.chunk_size", 8)
    for name, one in sums.items():
        writer.add_tensor(f"{name}.in_sum2", one)
        # The second expert was never chosen.
        writer.add_tensor(f"{name}.counts", np.array([[7], [0], [5], [11]], "f4")[: experts[name]])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.parametrize(
    ("mix", "form", "columns"),
    [("Q4_K_M", "gguf", 256), ("Q5_K_M", "dat", 2304), ("Q4_0", "gguf", 96), ("Q5_0", "dat", 96)],
)
def test_an_importance_matrix_gives_upstreams_bytes(mix, form, columns):
    write_importance(write_model(layers=8, columns=columns, experts=4), form)
    assert_like_upstream(mix, ["--imatrix", "imatrix"], ["--imatrix", "imatrix"])


def test_a_wrong_importance_matrix_is_refused():
    def refused(matrix="imatrix"):
        return refusal("in.gguf", "out.gguf", "--quantize", "Q4_0", "--imatrix", matrix)

    write_importance(write_model(columns=64), "dat")
    assert "no effect without --quantize" in refusal("in.gguf", "out.gguf", "--imatrix", "imatrix")
    assert "no effect" in convert("in.gguf", "q8.gguf", "--quantize", "Q8_0", "--imatrix", "imatrix")
    assert "llama-imatrix" in refused("in.gguf")
    assert "llama-imatrix" in refused(ROOT / "LICENSE")
    sound = Path("imatrix").read_bytes()
    Path("imatrix").write_bytes(sound[:-4] + struct.pack("<f", float("nan")))
    assert "not finite" in refused()
    Path("imatrix").write_bytes(sound[:-4])
    assert "the sums" in refused()
    Path("imatrix").write_bytes(sound.replace(b"blk.", b"xyz."))
    assert "names none of the tensors" in refused()
    Path("imatrix").write_bytes(sound)
    write_model(columns=32)
    assert "64 values for 'blk.2.attn_q.weight', which needs 32" in refused()
    assert not Path("out.gguf").exists()


def test_overrides():
    write_model()
    ours = ["--quantise", "*.attn_q.weight=q8_0", "--quantize", "token_embd.*=F16", "--quantize", "*_q.*=Q4_0"]
    assert_like_upstream("Q4_K_M", ours, ["--tensor-type", "attn_q=q8_0", "--token-embedding-type", "f16"])
    convert("in.gguf", "some.gguf", "--quantize", "blk.1.*=Q5_K")
    for name, kind in types_in("some.gguf").items():
        assert kind == ("Q5_K" if name.startswith("blk.1.") and "norm" not in name else "F32")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("out.safetensors --quantize Q8_0", ".gguf"),
        ("out/ --layout keep --quantize Q8_0", "--to gguf"),
        ("out.gguf --quantize Q3_K_M", "'Q4_K_M'"),
        ("out.gguf --quantize f16", "--dtype f16"),
        ("out.gguf --quantize Q8_0 --quantize Q4_0", "both"),
        ("out.gguf --quantize *=Q4_K_M", "'Q4_K'"),
        ("out.gguf --quantize attn_v=Q8_0", "matches no tensor"),
        ("out.gguf --quantize *norm*=Q8_0", "keep their type"),
        ("out.gguf --quantize Q8_0 --include *norm* --layout keep", "nothing to quantise"),
    ],
)
def test_a_wrong_request_is_refused(arguments, said):
    write_model()
    assert said in refusal("in.gguf", *arguments.split())
    assert [path.name for path in Path().iterdir()] == ["in.gguf"]


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("token_embd.weight", np.nan, "element 200 is NaN"),
        ("blk.1.ffn_up.weight", -np.inf, "element 200 is infinite"),
        ("output_norm.weight", np.nan, "element 200 is NaN"),
        ("blk.1.ffn_up.weight", 2e8, "too large for Q4_K"),
        ("output.weight", 1e30, "too large for Q6_K"),
    ],
)
def test_a_weight_that_cannot_be_stored_is_named(name, value, said):
    tensors = write_model()
    tensors[name].flat[200] = value
    write("in.gguf", tensors, block_count=3)
    error = refusal("in.gguf", "out.gguf", "--quantize", "Q4_K_M")
    assert name in error
    assert said in error
    assert not Path("out.gguf").exists()


def test_quantising_again_has_to_be_asked_for():
    write_model("floats.gguf")
    convert("floats.gguf", "in.gguf", "--quantize", "Q6_K")
    assert "-o requantize=true" in refusal("in.gguf", "out.gguf", "--quantize", "Q4_K_M")
    assert_like_upstream("Q4_K_M", ["-o", "requantize=true"], ["--allow-requantize"])


def test_the_report_has_each_tensors_error():
    tensors = write_model(columns=2560)
    convert("in.gguf", "out.gguf", "--quantize", "Q4_K_M", "--report", "report.json")
    rows = {row["name"]: row for row in json.loads(Path("report.json").read_text())["tensors"]}
    for made in gguf.GGUFReader("out.gguf").tensors:
        row, weights = rows[made.name], tensors[made.name]
        if weights.ndim == 1:
            assert (row["actions"], row.get("error")) == (["copied"], None)
            continue
        error = np.linalg.norm(gguf.dequantize(made.data, made.tensor_type) - weights) / np.linalg.norm(weights)
        assert (row["actions"], row["output_dtype"]) == (["quantised"], made.tensor_type.name)
        assert row["error"] == pytest.approx(error, rel=1e-3)
    planned = json.loads(ferry("convert", "in.gguf", "x.gguf", "--quantize", "Q4_K_M", "--dry-run", "--json").stdout)
    assert not any("error" in row for row in planned["report"]["tensors"])


def test_the_bytes_do_not_depend_on_how_the_work_is_cut():
    weights = np.random.default_rng(3).normal(size=(700, 1280)).astype("f2")
    write("in.gguf", {"token_embd.weight": weights, "blk.0.ffn_up.weight": weights[::-1].copy()})
    assert_like_upstream("Q4_K_S", ["--threads", "1"])
    convert("in.gguf", "parts/m.gguf", "--quantize", "Q4_K_S", "--threads", "3", "--max-shard-size", "800KB")
    first, second = sorted(Path("parts").glob("*.gguf"))
    assert tensors_in(first) | tensors_in(second) == tensors_in("theirs.gguf")


def test_from_python():
    tensors = write_model()
    write_importance(tensors, "gguf")
    convert("in.gguf", "cli.gguf", "--quantize", "Q4_K_M", "--quantize", "*_q.*=Q8_0", "--imatrix", "imatrix")
    options = {"quantize": ["Q4_K_M", "*_q.*=Q8_0"], "imatrix": Path("imatrix")}
    tf.convert("in.gguf", "converted.gguf", **options)
    assert Path("converted.gguf").read_bytes() == Path("cli.gguf").read_bytes()
    with tf.open("in.gguf") as model, tf.Writer("streamed.gguf", like=model, **options) as writer:
        for name, tensor in tensors.items():
            writer.append(name, torch.from_numpy(tensor))
    assert tensors_in("streamed.gguf") == tensors_in("cli.gguf")
    with pytest.raises(tf.InvalidArgumentError, match="Q9"):
        tf.Writer("x.gguf", quantize="Q9")


def test_bare_tensors_need_a_glob():
    weights = torch.randn(5, 64)
    tf.save({"a.weight": weights, "a.bias": torch.ones(5)}, "bare.safetensors")
    assert "'*=Q8_0'" in refusal("bare.safetensors", "out.gguf", "--quantize", "Q8_0")
    convert("bare.safetensors", "out.gguf", "--quantize", "*=Q8_0")
    expected = gguf.quantize(weights.numpy(), gguf.GGMLQuantizationType.Q8_0).tobytes()
    assert tensors_in("out.gguf") == {"a.weight": ("Q8_0", expected), "a.bias": ("F32", np.ones(5, "f4").tobytes())}


def test_a_cast_keeps_what_llama_cpp_needs_in_f32():
    write_model(experts=4)
    convert("in.gguf", "ours.gguf", "--dtype", "f16")
    llama_cpp.run("llama-quantize", "in.gguf", "theirs.gguf", "F16")
    assert tensors_in("ours.gguf") == tensors_in("theirs.gguf")
    assert "llama.cpp will abort" in convert("in.gguf", "all.gguf", "--dtype", "f16", "--cast-all")


def test_known_keys_get_their_types():
    write_model()
    given = {
        "llama.rope.freq_base": ("500000", "FLOAT32", 500000),
        "llama.attention.sliding_window": ("128", "UINT32", 128),
        "tokenizer.ggml.add_bos_token": ("false", "BOOL", False),
        "general.sampling.top_k": ("40", "INT32", 40),
        "general.name": ("7", "STRING", "7"),
        "other.block_count": ("7", "STRING", "7"),
    }
    convert("in.gguf", "out.gguf", *(f"--metadata={key}={text}" for key, (text, _, _) in given.items()))
    fields = gguf.GGUFReader("out.gguf").fields
    for key, (_, kind, value) in given.items():
        assert (fields[key].types[0].name, fields[key].contents()) == (kind, value)
    assert "u32" in refusal("in.gguf", "x.gguf", "--metadata", "llama.expert_count=-1")
    assert "true or false" in refusal("in.gguf", "x.gguf", "--metadata", "tokenizer.ggml.add_bos_token=1")


@pytest.fixture(scope="module")
def real_model(tmp_path_factory):
    from huggingface_hub import snapshot_download

    folder = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"])
    path = tmp_path_factory.mktemp("real") / "bf16.gguf"
    convert(folder, path)
    return path


@pytest.mark.full
@pytest.mark.parametrize("mix", MIXES)
def test_real_weights_give_upstreams_bytes(real_model, mix):
    assert_like_upstream(mix, source=real_model)


@pytest.mark.full
@pytest.mark.parametrize(("mix", "form"), [("Q4_K_M", "gguf"), ("Q4_0", "dat")])
def test_perplexity_with_a_real_importance_matrix_is_no_worse(real_model, mix, form):
    def perplexity(path):
        said = llama_cpp.run("llama-perplexity", "-m", path, "-f", ROOT / "LICENSE", *short)
        return float(re.search(r"PPL = ([\d.]+)", said.stdout + said.stderr)[1])

    short = ["-c", 256, "-b", 256, "--chunks", 3]
    text = ROOT / "docs/internals/architecture.md"
    llama_cpp.run("llama-imatrix", "-m", real_model, "-f", text, "-o", "imatrix", "--output-format", form, *short)
    convert(real_model, "ours.gguf", "--quantize", mix, "--imatrix", "imatrix")
    llama_cpp.run("llama-quantize", "--imatrix", "imatrix", real_model, "theirs.gguf", mix)
    assert perplexity("ours.gguf") <= perplexity("theirs.gguf")
