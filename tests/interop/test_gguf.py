"""GGUF against the gguf package."""

from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from gguf import GGMLQuantizationType as Type
from gguf import GGUFValueType
from harness import assert_same_tensors, convert, ferry, inspect, raw, refusal
from safetensors.numpy import load_file
from safetensors.torch import load_file as load_torch
from safetensors.torch import save_file

DEQUANTISED = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"]
DEQUANTISED += ["IQ4_NL", "IQ4_XS", "MXFP4"]
NUMBERS = {
    GGUFValueType.UINT8: [0, 255],
    GGUFValueType.INT8: [-128, 127],
    GGUFValueType.UINT16: [0, 2**16 - 1],
    GGUFValueType.INT16: [-(2**15), 1],
    GGUFValueType.UINT32: [0, 2**32 - 1],
    GGUFValueType.INT32: [-(2**31), 1],
    GGUFValueType.UINT64: [0, 2**64 - 1],
    GGUFValueType.INT64: [-(2**63), 1],
    GGUFValueType.FLOAT32: [0.1, -0.0, 1e-45, float("-inf"), float("nan")],
    GGUFValueType.FLOAT64: [0.1, 3.0, 5e-324],
    GGUFValueType.BOOL: [True, False],
}


def write(path, tensors, describe=lambda writer: None, **options):
    """A tensor is an array, or a pair of bytes and their ggml type."""
    writer = gguf.GGUFWriter(path, "llama", **options)
    describe(writer)
    for name, tensor in tensors.items():
        data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def random_blocks(kind, shape):
    size = gguf.quant_shape_to_byte_shape(shape, kind)
    return np.random.default_rng(int(kind)).integers(0, 256, size, dtype=np.uint8), kind


def every_value_type(writer):
    for kind, values in NUMBERS.items():
        writer.add_key_value(f"one.{kind.name}", values[0], kind)
        writer.add_key_value(f"many.{kind.name}", values, GGUFValueType.ARRAY, kind)
    writer.add_string("looks.numeric", "12")
    writer.add_token_list(["<s>", "", "▁é\n\0", b"\xe2\x96"])
    writer.add_array("nested", [[1, 2], [3]])


def test_every_ggml_type_passes_through():
    # The package's size for Q8_1 is not ggml's; the next test covers it.
    kinds = [kind for kind in Type if kind != Type.Q8_1]
    write("in.gguf", {kind.name: random_blocks(kind, (3, 512)) for kind in kinds}, every_value_type)
    listed = [(one["name"], one["dtype"], one["shape"]) for one in inspect("in.gguf")["tensors"]]
    assert listed == [(kind.name, kind.name, [3, 512]) for kind in kinds]
    convert("in.gguf", "out.gguf")
    assert Path("out.gguf").read_bytes() == Path("in.gguf").read_bytes()


def test_q8_1_at_the_packages_size_is_reported():
    write("in.gguf", {"w": random_blocks(Type.Q8_1, (3, 512))})
    assert "belong to no tensor" in convert("in.gguf", "out.gguf")
    ferry("verify", "in.gguf", status=1)


@pytest.mark.parametrize("between", ["model.safetensors", "model.pt", "folder/"])
def test_metadata_types_survive_another_format(between):
    write("in.gguf", {"w": np.arange(6, dtype=np.float16).reshape(2, 3)}, every_value_type)
    convert("in.gguf", between)
    convert(between, "out.gguf")
    assert Path("out.gguf").read_bytes() == Path("in.gguf").read_bytes()


def test_the_package_reads_what_came_from_safetensors():
    types = {
        "F32": torch.float32,
        "F16": torch.float16,
        "BF16": torch.bfloat16,
        "F64": torch.float64,
        "I8": torch.int8,
        "I16": torch.int16,
        "I32": torch.int32,
        "I64": torch.int64,
    }
    tensors = {name: (torch.randn(2, 3, 5) * 20).to(dtype) for name, dtype in types.items()}
    odd = {"scalar": torch.tensor(2.5), "five": torch.randn(1, 2, 3, 2, 2), "n" * 80: torch.ones(2)}
    save_file(tensors | odd, "in.safetensors", {"author": "é"})
    said = convert("in.safetensors", "out.gguf", "-o", "alignment=256")
    assert all(f"'{name}'" in said for name in odd)

    reader = gguf.GGUFReader("out.gguf")
    assert reader.fields["author"].contents() == "é"
    assert len(reader.tensors) == len(tensors | odd)
    for found in reader.tensors:
        expected = (tensors | odd)[found.name]
        assert found.tensor_type.name == (found.name if found.name in types else "F32")
        assert found.shape.tolist() == list(reversed(expected.shape))
        assert found.data.tobytes() == raw(expected)
        assert found.data_offset % 256 == 0


@pytest.mark.parametrize("name", DEQUANTISED)
def test_dequantising_equals_the_package(name):
    # Random bytes give scales of every sort: subnormal, huge, infinite and NaN.
    blocks = random_blocks(Type[name], (3, 301, 1024))
    write("in.gguf", {"w": blocks})
    convert("in.gguf", "out.safetensors", "--dtype", "f32")
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(*blocks)
    actual = load_file("out.safetensors")["w"]
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(actual.view(np.uint32)[numbers], expected.view(np.uint32)[numbers])


@pytest.mark.parametrize(
    ("dtype", "file_type"), [(torch.float16, "MOSTLY_F16"), (torch.bfloat16, "MOSTLY_BF16")], ids=["f16", "bf16"]
)
def test_dequantising_to_a_narrow_type(dtype, file_type):
    def describe(writer):
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q5_1)
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)

    blocks = gguf.quantize(torch.randn(700, 320).numpy(), Type.Q5_1), Type.Q5_1
    write("in.gguf", {"w": blocks, "ids": np.arange(3, dtype=np.int32)}, describe)
    convert("in.gguf", "out.gguf", "--dtype", str(dtype).removeprefix("torch."))
    fields = gguf.GGUFReader("out.gguf").fields
    assert fields["general.file_type"].contents() == gguf.LlamaFileType[file_type]
    assert fields["general.file_type"].types == [GGUFValueType.UINT32]
    assert "general.quantization_version" not in fields

    convert("out.gguf", "out.safetensors")
    expected = {"w": torch.from_numpy(gguf.dequantize(*blocks)).to(dtype), "ids": torch.arange(3, dtype=torch.int32)}
    assert_same_tensors(load_torch("out.safetensors"), expected)


def test_other_block_types_refuse_a_dtype():
    for kind in Type:
        if gguf.GGML_QUANT_SIZES[kind][0] > 1 and kind.name not in DEQUANTISED:
            write("in.gguf", {"w": random_blocks(kind, (1, 256))})
            assert f"{kind.name} cannot be dequantised" in refusal("in.gguf", "out.gguf", "--dtype", "f16")


def test_big_endian_files():
    tensors = {name: np.arange(-3, 3).astype(name).reshape(2, 3) for name in ["f2", "f4", "f8", "i1", "i2", "i4", "i8"]}
    write("big.gguf", tensors, every_value_type, endianess=gguf.GGUFEndian.BIG)
    write("little.gguf", tensors, every_value_type)
    convert("big.gguf", "out.gguf")
    assert Path("out.gguf").read_bytes() == Path("little.gguf").read_bytes()

    write("blocks.gguf", {"w": random_blocks(Type.Q8_0, (1, 32))}, endianess=gguf.GGUFEndian.BIG)
    assert "big-endian" in refusal("blocks.gguf", "other.gguf")


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_a_split_model_is_merged(small_first_shard):
    tensors = {f"blk.{at}.weight": random_blocks(Type.Q4_K, (at + 1, 256)) for at in range(5)}
    write("whole.gguf", tensors, every_value_type)
    write("split.gguf", tensors, every_value_type, split_max_tensors=2, small_first_shard=small_first_shard)
    convert(min(Path().glob("split-*")), "out.gguf")
    assert Path("out.gguf").read_bytes() == Path("whole.gguf").read_bytes()


def test_shards_are_split_as_the_package_splits_them():
    tensors = {f"blk.{at}.weight": np.full(100, at, np.float32) for at in range(5)}
    write("whole.gguf", tensors, every_value_type)
    write("theirs.gguf", tensors, every_value_type, split_max_size=800)
    convert("whole.gguf", "ours.gguf", "--max-shard-size", "800")
    for part in (1, 2, 3):
        ours, theirs = (gguf.GGUFReader(f"{stem}-{part:05}-of-00003.gguf") for stem in ("ours", "theirs"))
        for key, field in theirs.fields.items():
            if key != "GGUF.kv_count":
                assert [bytes(one) for one in ours.fields[key].parts] == [bytes(one) for one in field.parts], key
        assert [(one.name, one.data.tolist()) for one in ours.tensors] == [
            (one.name, one.data.tolist()) for one in theirs.tensors
        ]
