"""MEGA files and indexes, in both directions with megatensors."""

import json
import shutil
import struct
import zlib
from pathlib import Path

import megatensors
import pytest
import tensorplay
import torch
from harness import assert_same_tensors, convert, ferry, inspect, raw, refusal
from megatensors.common import MegaTensorsMetadata
from megatensors.frameworks import get_framework_op
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

CONVERTIBLE = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 float8_e5m2 float8_e4m3fn"
EVERY_DTYPE = CONVERTIBLE + " uint16 uint32 uint64 float8_e8m0fnu float4_e2m1fn_x2"


def tensors_of(dtypes):
    generator = torch.Generator().manual_seed(1)
    tensors = {"scalar": torch.tensor(2.5), "empty": torch.zeros(0, 3), "odd": torch.ones(3, dtype=torch.uint8)}
    for name in dtypes.split():
        noise = torch.randint(0, 2 if name == "bool" else 4, (5, 3, 64), dtype=torch.uint8, generator=generator)
        tensors[name] = noise.view(getattr(torch, name))
    tensors["noise"] = torch.randint(0, 256, (300_000,), dtype=torch.uint8, generator=generator)
    tensors["large"] = torch.randn(700, 1001, generator=generator).bfloat16().float()
    return tensors


def load(path):
    return megatensors.load_state_dict(str(path), nogds=True)


def header(path):
    return MegaTensorsMetadata.from_file(str(path), get_framework_op("pt"))


def options(settings):
    return [word for setting in settings.split() for word in ("-o", setting)]


def model_folder(tensors, config=None):
    folder = Path("tiny-model")
    folder.mkdir()
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config or {"model_type": "tiny"}))
    return folder


def add_tokenizer(folder):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel()
    trainer = trainers.BpeTrainer(vocab_size=60, special_tokens=["<unk>", "<s>"], show_progress=False)
    tokenizer.train_from_iterator(["the ferry crosses the river", "le café du 猫"], trainer)
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, unk_token="<unk>", bos_token="<s>", eos_token="<added>"
    ).save_pretrained(folder)
    return tokenizer


@pytest.mark.parametrize(
    "settings",
    [
        "",
        "checksum=none alignment=1",
        "checksum=sha256 alignment=100",
        "compression=zstd",
        "compression=zstd level=9 shuffle=true checksum=sha256",
        "shuffle=true",
    ],
)
def test_megatensors_loads_what_we_write(settings):
    tensors = tensors_of(EVERY_DTYPE)
    save_file(tensors, "in.safetensors")
    convert("in.safetensors", "out.mega", *options(settings))
    assert_same_tensors(load("out.mega"), tensors)
    convert("out.mega", "back.safetensors")
    assert_same_tensors(load_file("back.safetensors"), tensors)


def test_only_what_shrinks_is_compressed():
    save_file(tensors_of(""), "in.safetensors")
    convert("in.safetensors", "out.mega", *options("compression=zstd"))
    records = tensorplay.serialization.parse_mega_header("out.mega")["tensors"]
    assert [name for name, record in records.items() if record["compression_codec"]] == ["large"]
    assert records["large"]["stored_nbytes"] < 0.6 * records["large"]["logical_nbytes"]


@pytest.mark.parametrize("kind", ["crc32", "sha256"])
def test_megatensors_verifies_our_payload_checksum(kind):
    save_file(tensors_of(""), "in.safetensors")
    convert("in.safetensors", "out.mega", *options(f"payload-checksum={kind} compression=zstd"))
    assert getattr(header("out.mega"), f"verify_payload_{kind}")()


@pytest.mark.parametrize("spell", ["sha256", int, str, hex])
def test_we_verify_its_payload_checksum(spell):
    path = megatensors.convert_model(model_folder(tensors_of("")), "out").shard_paths[0]
    if spell == "sha256":
        overlay = {"mega.hash.payload.sha256": header(path).compute_payload_sha256()}
    else:
        overlay = {"mega.hash.payload.crc32": spell(header(path).compute_payload_crc32())}
    megatensors.append_footer_overlay(str(path), overlay)
    convert(path, "good.safetensors")
    data = bytearray(path.read_bytes())
    data[5000] ^= 1
    path.write_bytes(data)
    assert "payload fails its" in refusal(path, "bad.safetensors")


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_we_read_its_folder_after_a_move(compression):
    tensors = tensors_of(CONVERTIBLE)
    megatensors.convert_model(model_folder(tensors), "out", compression=compression, max_shard_size="200KB")
    shutil.move("out", "moved")
    assert "warning" not in convert("moved", "back.safetensors")
    assert_same_tensors(load_file("back.safetensors"), tensors)
    names = {"general.name": "tiny-model", "general.basename": "tiny-model"}
    assert inspect("moved")["metadata"] == {"general.architecture": "tiny", **names}


@pytest.mark.parametrize("arguments", [(), ("--max-shard-size", "200KB", "-o", "compression=zstd")])
def test_both_libraries_load_our_folder_after_a_move(arguments):
    tensors = tensors_of("int64 float16")
    convert(model_folder(tensors), "out/", "--to", "mega", *arguments)
    shutil.move("out", "moved")
    assert_same_tensors(load("moved/model.mega.index.json"), tensors)
    loaded = tensorplay.load("moved/model.mega.index.json")
    assert {name: tensor.numpy().tobytes() for name, tensor in loaded.items()} == {
        name: raw(tensor) for name, tensor in tensors.items()
    }


def test_a_model_folder_gets_the_metadata_that_megatensors_gives_it():
    text_config = {"hidden_size": 8, "num_hidden_layers": 2, "vocab_size": 60, "head_dim": 4, "limit": float("inf")}
    config = {"model_type": "tiny", "architectures": ["TinyModel"], "text_config": text_config}
    folder = model_folder({"a": torch.ones(100), "b": torch.ones(100)}, config)
    add_tokenizer(folder)
    theirs = megatensors.convert_model(folder, "theirs", max_shard_size=500)
    convert(folder, "ours/", "--to", "mega", "--max-shard-size", "500")

    expected = json.loads(theirs.index_path.read_text())
    actual = json.loads(Path("ours/model.mega.index.json").read_text())
    for left_out in ("mega.source.format", "mega.source.path", "source", "max_shard_size"):
        del expected["metadata"][left_out]
    assert expected["metadata"]["tokenizer.merges"]
    assert actual["metadata"] == expected["metadata"]
    assert actual["weight_map"] == expected["weight_map"]
    for shard in theirs.shard_paths:
        assert header(Path("ours") / shard.name).metadata.items() >= header(shard).metadata.items()


def test_one_file_holds_a_tokenizer_that_megatensors_can_build():
    folder = model_folder({"a": torch.ones(1)})
    tokenizer = add_tokenizer(folder)
    convert(folder, "one.mega")
    text = "the river café"
    assert header("one.mega").get_hf_tokenizer().encode(text) == tokenizer.encode(text).ids
    assert header("one.mega").get_model_info().architecture == "tiny"


def test_metadata_survives_resharding_and_other_formats():
    folder = model_folder({"a": torch.ones(100), "b": torch.ones(100)})
    add_tokenizer(folder)
    given = {"acme.big": 2**40, "acme.flag": True, "acme.ratio": 0.5, "acme.ids": [1, 2], "acme.none": []}
    megatensors.convert_model(folder, "first", metadata=given)
    convert("first", "second/", "--to", "mega", "--max-shard-size", "500")
    assert "warning" not in convert("second", "third.safetensors")
    convert("third.safetensors", "fourth.mega")
    metadata = header("fourth.mega").metadata
    assert {key: metadata[key] for key in given} == given
    assert metadata["tokenizer.padding_token_id"] == -1
    assert metadata["tokenizer.tokens"] == inspect("first")["metadata"]["tokenizer.tokens"]


def text(value, length="Q"):
    return struct.pack(f"<{length}", len(value)) + value.encode()


def test_chunks_and_hint_tables_read_as_megatensors_reads_them():
    """Its writer cannot make these tables, so the file is made here and both readers are asked."""
    values = torch.arange(30, dtype=torch.int32).reshape(5, 6)
    plain = raw(values)
    shuffled = b"".join(plain[:40][plane::4] for plane in range(4))
    chunks = [(53, plain[53:], 0), (0, shuffled, 2), (40, plain[40:53], 0)]
    metadata = [text("mega.tensor_info.format") + struct.pack("<I", 11) + text("self_describing")]
    for table, count in (("chunk_directory", 3), ("segment_directory", 1), ("moe.expert_table", 1)):
        metadata.append(text(f"mega.{table}.count") + struct.pack("<II", 4, count))
        metadata.append(text(f"mega.{table}.format") + struct.pack("<I", 11) + text("v1"))
    data = b"MEGA" + struct.pack("<IQQ", 1, 1, len(metadata)) + b"".join(metadata)
    data += text("w", "I") + struct.pack("<IIQQ", 0x13, 2, 6, 5) + text("I32", "I") + struct.pack("<Q", 0)
    data += text("chunked_raw_dense", "I") + struct.pack("<QI", 0, 4)
    payload = b""
    for number, (start, stored, flags) in enumerate(chunks):
        row = (0, number, start, len(stored), len(payload), len(stored), 0, flags, 1, 0, zlib.crc32(stored))
        data += struct.pack("<2I4Q5I28x", *row)
        payload += stored
    data += struct.pack("<8I2Q6I", 7, 0, 0, 0, 0, 1, 0, 1, 0, 120, 0, 1, 0, 0, 0, 0)
    data += struct.pack("<8I", 0, 0, 0, 1, 7, 0, 0, 0)
    Path("in.mega").write_bytes(data + bytes(-len(data) % 32) + payload)

    assert_same_tensors(load("in.mega"), {"w": values})
    assert "loading hints" in convert("in.mega", "out.mega")
    assert_same_tensors(load("out.mega"), {"w": values})
    assert "checksums hold for 1" in ferry("verify", "in.mega").stdout


def test_tied_weights_keep_both_names_for_megatensors():
    weight = torch.arange(6.0)
    torch.save({"embed": weight, "head": weight}, "tied.pt")
    convert("tied.pt", "tied.mega")
    assert_same_tensors(load("tied.mega"), {"embed": weight, "head": weight})
