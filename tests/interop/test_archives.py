"""Checkpoints that real tools compressed or packed."""

import base64
import bz2
import gzip
import io
import json
import lzma
import os
import pickle
import shutil
import subprocess
import tarfile
import zipfile
import zlib
from pathlib import Path

import pytest
import torch
import zstandard
from apart import FIXTURES, python
from harness import FERRY, assert_same_tensors, convert, ferry, inspect, refusal
from safetensors.torch import load_file, save, save_file

STATE = {"w": torch.arange(4096.0).reshape(64, 64), "b": torch.arange(3)}
OTHER = {"w": torch.ones(2)}
EVIL = (FIXTURES / "runs_a_command.pt").read_bytes()


def run_tool(*words, **options):
    if not shutil.which(words[0]):
        pytest.skip(f"{words[0]} is not installed")
    return subprocess.run(words, capture_output=True, check=True, **options).stdout


def piped(*words):
    return lambda data: run_tool(*words, input=data)


COMPRESSORS = {
    "gz": gzip.compress,
    "zst": zstandard.ZstdCompressor(write_checksum=True).compress,
    "xz": lzma.compress,
    "lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE),
    "bz2": bz2.compress,
    "z": zlib.compress,
    "lz4": piped("lz4", "-c"),
}


def saved(state):
    torch.save(state, buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(members, form=tarfile.PAX_FORMAT):
    """A member whose content is a str is a symbolic link to that path."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w", format=form) as archive:
        for name, data in members.items() if isinstance(members, dict) else members:
            entry = tarfile.TarInfo(name)
            if isinstance(data, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, data
                archive.addfile(entry)
            else:
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


def written(name, data):
    Path(name).write_bytes(data)
    return name


def assert_gives(expected, *arguments):
    said = convert(arguments[0], "out.safetensors", "--force", *arguments[1:])
    assert_same_tensors(load_file("out.safetensors"), expected)
    return said


def tensors_of(*arguments):
    convert(arguments[0], "reference.safetensors", "--force", *arguments[1:])
    return load_file("reference.safetensors")


def scanned(path, status):
    files = json.loads(ferry("scan", "--json", path, status=status).stdout)["files"]
    return {file["path"]: [one["name"] for one in file["globals"] if one["verdict"] == "deny"] for file in files}


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_reads_a_compressed_file_by_its_content(suffix):
    assert_gives(STATE, written(f"a.pt.{suffix}", COMPRESSORS[suffix](saved(STATE))), "--strict")
    assert_gives(STATE, written("unnamed", COMPRESSORS[suffix](save(STATE))))
    assert_gives(STATE, written(f"a.tar.{suffix}", COMPRESSORS[suffix](tarred({"./run/a.pt": saved(STATE)}))))
    assert "it is empty" in refusal(written("empty.pt", COMPRESSORS[suffix](b"")), "empty.safetensors")


@pytest.mark.parametrize("suffix", ["gz", "zst", "xz", "bz2", "lz4"])
def test_streams_that_follow_each_other_are_one_file(suffix):
    data = save(STATE)
    assert_gives(STATE, written("a", COMPRESSORS[suffix](data[:999]) + COMPRESSORS[suffix](data[999:])))


@pytest.mark.parametrize("words", ["pzstd -c", "lz4 -l -c", "lz4 -BD -B4 -c", "xz -T2 --block-size=4096 -c", "gzip -9"])
def test_reads_the_variants_of_the_tools(words):
    assert_gives(STATE, written("a", piped(*words.split())(save(STATE))))


def test_reads_a_compressed_pipe():
    run_tool(FERRY, "convert", "-", "out.safetensors", input=gzip.compress(saved(STATE)))
    assert_same_tensors(load_file("out.safetensors"), STATE)


def test_a_zstd_window_that_is_too_large_is_not_damage():
    said = refusal(written("a.zst", piped("zstd", "--long=30", "-c")(save(STATE))), "out.safetensors")
    assert "zstd -d --long=31" in said
    assert run_tool("zstd", "-d", "--long=31", "-c", "a.zst") == save(STATE)


def test_an_lzma_window_is_bounded():
    data = COMPRESSORS["lzma"](save(STATE))
    assert "window of more than 128 MiB" in refusal(written("a", data[:1] + bytes([0, 0, 0, 64]) + data[5:]), "out.pt")


def test_an_xz_window_is_bounded_in_every_stream():
    def with_window(size):
        return piped("xz", f"--lzma2=preset=0,dict={size}", "-c")(save(STATE))

    assert_gives(STATE, written("a", with_window("128MiB")))
    for data in (with_window("192MiB"), lzma.compress(b"") + with_window("192MiB")):
        assert "window of more than 128 MiB" in refusal(written("a", data), "refused.pt")


@pytest.mark.parametrize("pack", ["xz", "lzma", "bz2", "lz4"])
def test_only_zeros_may_follow_the_last_stream(pack):
    data = COMPRESSORS[pack](save(STATE))
    assert_gives(STATE, written("a", data + bytes(512)))
    assert "is damaged" in refusal(written("a", data + bytes(512) + b"more than zeros."), "refused.pt")


# An .lzma file has no checksum.
@pytest.mark.parametrize("pack", ["gz", "zst", "xz", "bz2", "z", "lz4", "zip", "stored zip"])
def test_damage_never_gives_other_values(pack):
    packers = COMPRESSORS | {
        "zip": lambda data: zipped({"a.safetensors": data}),
        "stored zip": lambda data: zipped({"a.safetensors": data}, zipfile.ZIP_STORED),
    }
    big = {"w": torch.arange(300_000, dtype=torch.int32) % 251}
    data = packers[pack](save(big))
    for at in [*range(0, len(data), len(data) // 12), *range(len(data) - 6, len(data))]:
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            words = [FERRY, "convert", written("a", damaged), "out.safetensors", "--force"]
            status = subprocess.run(words, capture_output=True, check=False).returncode
            assert status in (0, 2)
            if status == 0:
                assert_same_tensors(load_file("out.safetensors"), big)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_reads_the_only_checkpoint_of_a_zip(method):
    members = {"__MACOSX/._a.pt": b"\0\5\26\7", "docs\\README.md": b"# A", "weights\\a.pt": saved(STATE)}
    assert_gives(STATE, written("a.zip", zipped(members, method)), "--strict")


@pytest.mark.parametrize("form", ["gnu", "pax", "ustar", "v7"])
def test_reads_what_gnu_tar_writes(form):
    folder = Path("d" * (3 if form == "v7" else 90), "e" * 40)
    folder.mkdir(parents=True)
    torch.save(STATE, folder / "a.pt")
    run_tool("tar", f"--format={form}", "-cf", "a.tar", folder.parent)
    assert_gives(STATE, "a.tar", "--strict")
    assert_gives(STATE, "a.tar", "--root", folder / "a.pt")


@pytest.mark.parametrize("form", ["gnu", "pax"])
def test_a_sparse_member_is_refused(form):
    save_file({"w": torch.zeros(100_000)}, "dense")
    run_tool("cp", "--sparse=always", "dense", "a.safetensors")
    run_tool("tar", f"--format={form}", "--sparse", "--hole-detection=raw", "-cf", "a.tar", "a.safetensors")
    if Path("a.tar").stat().st_size > 400_000:
        pytest.skip("this file system keeps no holes")
    assert "'a.safetensors' is stored as a sparse file" in refusal("a.tar", "out.pt")


def test_a_tar_that_ends_between_members_is_incomplete():
    data = tarred({"a.pt": saved(OTHER), "b.pt": saved(STATE)})
    second = data.index(b"b.pt\0")
    assert "truncated" in refusal(written("cut.tar", data[:second]), "out.pt")
    assert "more data follows" in refusal(
        written("hole.tar", data[:second] + bytes(512) + data[second + 512 :]), "o.pt"
    )


def test_the_last_member_of_a_name_counts_but_all_are_scanned():
    written("a.tar", tarred([("a.pt", EVIL), ("./a.pt", saved(STATE))]))
    assert "the last counts" in assert_gives(STATE, "a.tar")
    ferry("scan", "a.tar", status=1)


def test_the_root_chooses_among_several():
    members = {
        "policy.pth": saved({"net": STATE}),
        "policy.optimizer.pth": saved(OTHER),
        "old/twin.pt": saved(OTHER),
        "old/twin.safetensors": save(STATE),
        "inner.tar.gz": gzip.compress(tarred({"x.pt": saved(OTHER), "y.pt": saved(STATE)})),
    }
    written("a.zip", zipped({f"run/{name}": data for name, data in members.items()}))
    said = refusal("a.zip", "out.pt")
    assert "'inner.tar', 'policy.optimizer', 'policy', 'old/twin.pt', 'old/twin.safetensors'" in said
    for root in ("policy", "policy.pth", "run/policy", "run/policy.pth"):
        assert_gives({f"net.{name}": one for name, one in STATE.items()}, "a.zip", "--root", root)
    for root in ("policy.net", "policy.pth.net", "old/twin.safetensors", "inner.tar.y"):
        assert_gives(STATE, "a.zip", "--root", root)
    assert_gives(OTHER, "a.zip", "--root", "policy.optimizer")
    assert "'policy'" in refusal("a.zip", "out.pt", "--root", "polcy")
    assert "several checkpoints" in refusal("a.zip", "out.pt", "--root", "old/")


def test_the_root_of_the_only_checkpoint_is_within_it():
    written("a.zip", zipped({"model/model.pt": saved({"model": STATE, "other": OTHER})}))
    assert_gives(STATE, "a.zip", "--root", "model")


@pytest.mark.parametrize("rival", [b"", bytes(999), "elsewhere.pt"])
def test_a_broken_checkpoint_does_not_leave_another_as_the_only_one(rival):
    assert "several checkpoints" in refusal(written("a.tar", tarred({"a.pt": saved(OTHER), "best.pt": rival})), "o.pt")


def test_a_data_pkl_does_not_make_a_zip_a_torch_file():
    written("a.zip", zipped({"run/data.pkl": pickle.dumps([1]), "run/model.pt": saved(STATE)}))
    assert_gives(STATE, "a.zip", "--root", "model")


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_a_packed_model_folder_converts_as_the_folder_does(form):
    from tiny_models import load_whole, tiny_llama

    tiny_llama().save_pretrained("llama", max_shard_size="20KB", variant="fp32")
    Path("llama/tokenizer_config.json").write_text("{}")
    torch.save(OTHER, "llama/optimizer.pt")
    packed = shutil.make_archive("packed", form, ".", "llama")
    convert("llama", "plain/")
    convert(packed, "unpacked/")
    plain, unpacked = (
        {path.name: path.read_bytes() for path in Path(name).iterdir()} for name in ("plain", "unpacked")
    )
    assert unpacked == plain
    assert "tokenizer_config.json" in unpacked
    load_whole("unpacked", variant="fp32")
    ferry("verify", packed)
    assert_gives(OTHER, packed, "--root", "optimizer.pt")


@pytest.mark.parametrize(
    "name", ["dcp", "hf_shards", "zero/stage3", "dtensor/grid", "model_parallel/megatron", "model_parallel/meta"]
)
def test_a_packed_folder_of_ranks_files_is_joined(name):
    path = FIXTURES / name
    assert_gives(tensors_of(path), shutil.make_archive("a", "gztar", path.parent, path.name))
    assert_gives(tensors_of(path), shutil.make_archive("a", "zip", path))


def test_a_folder_of_ranks_files_does_not_hide_the_model_beside_it():
    shutil.copytree(FIXTURES / "dcp", "all/ranks")
    os.mkdir("all/final")
    save_file(STATE, "all/final/model.safetensors")
    packed = shutil.make_archive("a", "tar", "all")
    assert "several checkpoints: 'final', 'ranks'" in refusal(packed, "out.pt")
    assert_gives(STATE, packed, "--root", "final")
    assert_gives(tensors_of("all/ranks"), packed, "--root", "ranks")


def test_a_file_that_tar_was_given_twice():
    torch.save(STATE, "a.pt")
    run_tool("tar", "-cf", "a.tar", "a.pt", "a.pt")
    assert_gives(STATE, "a.tar", "--strict")
    assert "is a link" in refusal(written("b.tar", tarred([("a.pt", saved(STATE)), ("a.pt", "b.pt")])), "out.pt")


def test_many_members_take_little_memory():
    noise = os.urandom(20_000) * 10
    written("a.zip", zipped({f"images/{at}.jpg": noise for at in range(1000)} | {"a.pt": saved(STATE)}))
    for verb in ("inspect", "scan"):
        run_tool("time", "--format=%M", "--output=peak", FERRY, verb, "a.zip")
        assert int(Path("peak").read_text()) < 48 << 10


def test_a_packed_adapter_brings_its_own_config():
    save_file({"q.weight": torch.zeros(2, 2)}, "base.safetensors")
    factors = {
        "base_model.model.q.lora_A.weight": torch.ones(1, 2),
        "base_model.model.q.lora_B.weight": torch.ones(2, 1),
    }
    settings = {"peft_type": "LORA", "r": 1, "lora_alpha": 8}
    Path("adapter_config.json").write_text(json.dumps(settings | {"lora_alpha": 1}))
    written("a.zip", zipped({"adapter_model.safetensors": save(factors), "adapter_config.json": json.dumps(settings)}))
    assert_gives({"q.weight": torch.full((2, 2), 8.0)}, "base.safetensors", "--lora", "a.zip")


def test_a_named_format_is_that_of_the_content():
    path = FIXTURES / "zero/stage2"
    shutil.copytree(path, "run")
    save_file(OTHER, "run/model.safetensors")
    packed = shutil.make_archive("a", "gztar", ".", "run")
    assert_gives(OTHER, packed)
    assert_gives(tensors_of(path), packed, "--from", "zero")


def test_a_compressed_file_of_one_rank_is_known_by_its_neighbour():
    for rank in range(2):
        written(f"consolidated.0{rank}.pth.gz", gzip.compress(saved(STATE)))
    assert "pass --from torch-zip" in refusal("consolidated.00.pth.gz", "out.pt")
    assert_gives(STATE, "consolidated.00.pth.gz", "--from", "torch-zip")


def test_a_damaged_companion_is_refused():
    for size in (10, 2_000_000):
        data = zipped({"model.safetensors": save(STATE), "vocab.txt": b"needle" + bytes(size)}, zipfile.ZIP_STORED)
        assert "CRC-32" in refusal(written("a.zip", data.replace(b"needle", b"noodle")), "out/")
        ferry("verify", "a.zip", status=1)


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_names_choose_no_path(pack):
    os.mkdir("deep")
    for name in ("../escape.txt", "a/../../escape.txt", "..\\escape.txt"):
        assert "points outside" in refusal(
            written("a", pack({"model.safetensors": save(STATE), name: b"x"})), "deep/out/"
        )
    convert(written("a", pack({"model.safetensors": save(STATE), "/absolute.txt": b"x"})), "deep/out/")
    assert sorted(map(str, Path().rglob("*.txt"))) == ["deep/out/absolute.txt"]


def test_nothing_outside_the_archive_is_reached():
    save_file(STATE, "secret.safetensors")
    secret = str(Path("secret.safetensors").resolve())
    assert "is a link" in refusal(written("a.tar", tarred({"model.safetensors": secret})), "out.pt")
    assert "is a link" in refusal(written("a.tar", tarred({"model.safetensors": save(OTHER), "v.txt": secret})), "out/")
    assert_gives(OTHER, "a.tar")
    index = json.dumps({"weight_map": dict.fromkeys(STATE, "secret.safetensors")}).encode()
    assert "is missing" in refusal(written("a.zip", zipped({"model.safetensors.index.json": index})), "out.pt")
    os.symlink(secret, "model.safetensors")
    run_tool("zip", "--symlinks", "links.zip", "model.safetensors")
    assert "is a link" in refusal("links.zip", "out.pt")


def test_an_encrypted_zip_is_not_damage():
    torch.save(STATE, "a.pt")
    run_tool("zip", "-P", "word", "a.zip", "a.pt")
    assert "is encrypted" in refusal("a.zip", "out.pt")
    scanned("a.zip", 2)


def test_nesting_is_bounded():
    data = saved(STATE)
    for _ in range(4):
        data = gzip.compress(data)
    assert_gives(STATE, written("a", data))
    scanned("a", 0)
    assert "nest more than 4 deep" in refusal(written("a", gzip.compress(data)), "out.pt")
    scanned("a", 2)


@pytest.mark.full
def test_the_expansion_limit_holds_in_little_memory():
    written("a.zst", zstandard.compress(bytes(64 << 20)) * 64)
    words = ["time", "--format=%M", "--output=peak", FERRY, "inspect", "a.zst"]
    assert "--limit expansion" in subprocess.run(words, capture_output=True, text=True, check=False).stderr
    assert int(Path("peak").read_text().split()[-1]) < 64 << 10


def test_a_tiny_archive_cannot_hold_millions_of_values():
    written("a.gz", gzip.compress(pickle.dumps([None] * 500_000)))
    assert "--limit expansion=N" in refusal("a.gz", "out.pt")
    convert("a.gz", "out.pt", "--limit", "expansion=5000")


def test_scan_looks_at_every_member():
    hidden = {".hidden/notes.txt": b"cos\nsystem\n(S'true'\ntR.", "__MACOSX/x": EVIL}
    written("a.zip", zipped({"good.pt": saved(STATE), "in.tar.xz": lzma.compress(tarred(hidden))}))
    denied = {path: names for path, names in scanned("a.zip", 1).items() if names}
    assert denied == {
        "a.zip/in.tar.xz/in.tar/.hidden/notes.txt": ["os.system"],
        "a.zip/in.tar.xz/in.tar/__MACOSX/x": ["posix.system"],
    }
    scanned(written("b.tar", tarred({"good.pt": saved(STATE), "link": "/etc/passwd", "a.txt": b"text"})), 0)
    scanned(written("c.tar", tarred({"bad.pt": saved(STATE)[:-99]})), 2)
    scanned(written("cut.tar", tarred({"evil.pt": EVIL, "big": bytes(9999)})[:5000]), 1)
    scanned(written("d.tar", tarred({"../evil.pt": EVIL})), 1)


def test_scan_looks_inside_a_zip_that_is_another_format_too():
    for disguise in (FIXTURES / "arrays.npz", FIXTURES / "views.pt"):
        with zipfile.ZipFile(disguise) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        assert ["posix.system"] in scanned(written("a.npz", zipped(members | {"policy.pth": EVIL})), 1).values()


def test_scan_reads_the_pickles_in_stable_baselines_settings():
    setting = {":serialized:": base64.b64encode(b"cos\nsystem\n(S'true'\ntR.").decode()}
    written("a.zip", zipped({"data": json.dumps({"gamma": float("nan"), "rate": setting}), "policy.pth": saved(STATE)}))
    assert scanned("a.zip", 1)["a.zip/data/rate.pkl"] == ["os.system"]


@pytest.mark.full
def test_reads_what_stable_baselines_and_joblib_write():
    script = """
import joblib, stable_baselines3, torch
model = stable_baselines3.PPO("MlpPolicy", "CartPole-v1")
model.save("ppo.zip")
torch.save(model.policy.state_dict(), "policy.pt")
for name in ("zlib", "gzip", "bz2", "lzma", "xz", "lz4"):
    joblib.dump({"steps": list(range(9999))}, f"{name}.joblib", compress=(name, 3))
"""
    python("-c", script, packages="archives")
    assert_gives(torch.load("policy.pt"), "ppo.zip", "--root", "policy")
    assert "ActorCriticPolicy" in ferry("scan", "--strict", "ppo.zip", status=1).stdout
    for name in ("zlib", "gzip", "bz2", "lzma", "xz", "lz4"):
        convert(f"{name}.joblib", f"{name}.pt")
        assert torch.load(f"{name}.pt") == {"steps": list(range(9999))}


def test_an_ordinary_open_loads_none_of_this():
    def libraries(path):
        environment = os.environ | {"LD_DEBUG": "files"}
        return subprocess.run(
            [FERRY, "convert", path, "output", "--force"], env=environment, capture_output=True, text=True, check=True
        ).stderr

    os.mkdir("model")
    save_file(STATE, "model/model.safetensors")
    for path in ("model", "model/model.safetensors", written("a.pt", saved(STATE))):
        loaded = libraries(path)
        assert not [name for name in ("archive.so", "pt2.so", "unread.so", "torch_tar.so") if name in loaded]
    assert "libarchive" not in libraries(written("a.tgz", gzip.compress(tarred({"a.pt": saved(STATE)}))))
    assert "libarchive.so.1" in libraries(written("a.bz2", COMPRESSORS["bz2"](saved(STATE))))
    assert inspect("a.bz2")["format"] == "torch-zip"
