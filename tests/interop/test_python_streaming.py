"""The Python package's writer, block and LoRA readers, and plans."""

import io
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import tensorferry as tf
import torch
import torch.distributed.checkpoint as dcp
from harness import assert_same_tensors
from tensorferry import mergekit


def model(prefix=""):
    torch.manual_seed(0)
    names = ["embed.weight", *(f"blocks.{number}.{part}.weight" for number in (0, 1, 10) for part in "qk")]
    return {prefix + name: torch.randn(4, 6) for name in names}


def in_shards(folder, pattern="*.safetensors", load=safetensors.torch.load_file):
    return {name: tensor for shard in Path(folder).glob(pattern) for name, tensor in load(shard).items()}


def test_the_writer_appends_from_threads_and_shards():
    tensors = {name: tensor.t() for name, tensor in model().items()}
    with tf.Writer("out/", max_shard_size=200, metadata={"by": "me"}) as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(writer.append, tensors, tensors.values()))
        assert not Path("out").exists()
    assert_same_tensors(in_shards("out"), tensors)
    assert (writer.result.tensor_count, len(list(Path("out").glob("*.safetensors")))) == (7, 4)
    assert tf.open("out").metadata["by"] == "me"


def test_the_writer_fills_declared_tensors_by_boxes():
    whole = torch.randn(4, 6)
    with tf.Writer("a.pt", dtype="bf16") as writer:
        writer.declare("w", torch.float32, [4, 6])
        writer.tie("head", "w")
        for wrong in (whole.int(), whole.t()):
            with pytest.raises(tf.InvalidArgumentError, match="declared as F32"):
                writer.fill("head", wrong)
        writer.fill("w", whole[:, 2:], origin=[0, 2])
        writer.fill("w", whole[:, :2].numpy(), origin=[0, 0])
    loaded = torch.load("a.pt")
    assert_same_tensors(loaded, {"w": whole.bfloat16(), "head": whole.bfloat16()})
    assert loaded["w"].data_ptr() == loaded["head"].data_ptr()


def test_the_writer_takes_companions_from_a_model():
    tf.save(model(), "base/")
    Path("base/vocab.txt").write_text("words")
    with tf.Writer("out/", like=tf.open("base")) as writer:
        writer.append("w", torch.ones(1))
    assert Path("out/vocab.txt").read_text() == "words"
    assert (tf.open("out").companion("vocab.txt"), tf.open("out").companion("absent")) == (b"words", None)


def test_an_abandoned_writer_leaves_nothing():
    with pytest.raises(ZeroDivisionError), tf.Writer("out/") as writer:
        writer.append("w", torch.ones(2))
        writer.append("x", 1 / 0)
    with pytest.raises(tf.Error, match="'w'") as caught, tf.Writer("out/") as writer:
        writer.declare("w", "F32", [2])
    assert os.listdir() == [], caught


@pytest.mark.parametrize("prefetch", [False, True])
def test_blocks_come_in_order_under_plain_keys(prefetch):
    file = io.BytesIO(safetensors.torch.save(model("model.diffusion_model.")))
    with tf.open(file) as checkpoint:
        blocks = tf.BlockReader(checkpoint, prefetch=prefetch)
    read = [*blocks, blocks.peripheral()]
    assert [sorted(block)[0] for block in read] == [*(f"blocks.{n}.k.weight" for n in (0, 1, 10)), "embed.weight"]
    assert_same_tensors({key: tensor for block in read for key, tensor in block.items()}, model())
    last = blocks.info(-1)
    assert (len(blocks), blocks.index(10), last.stack, last.number, last.nbytes) == (3, 2, "blocks", 10, 192)
    assert blocks.name_of("embed.weight") == "model.diffusion_model.embed.weight"
    assert torch.equal(blocks.tensor("embed.weight"), model()["embed.weight"])
    with pytest.raises(IndexError):
        blocks[3]
    blocks.prefetch(0)
    del blocks  # It waits for a thread that needs the GIL.


def test_lora_entries_add_up_to_the_folded_weights():
    base = model()
    a, b = torch.randn(2, 6), torch.randn(4, 2)
    adapter = {"blocks.1.q.lora_down.weight": a, "blocks.1.q.lora_up.weight": b, "blocks.1.q.alpha": torch.tensor(1.0)}
    safetensors.torch.save_file(base, "base.safetensors")
    safetensors.torch.save_file(adapter, "lora.safetensors")
    adapters = [("lora.safetensors", 0.8), ("unopened", 0), tf.open(Path("lora.safetensors").read_bytes())]
    lora = tf.LoraReader(adapters, tf.BlockReader(tf.open("base.safetensors")))
    assert ([list(block) for block in lora], lora.peripheral()) == ([[], ["blocks.1.q.weight"], []], {})
    entries = lora[1]["blocks.1.q.weight"]
    assert [(e.adapter, e.strength, e.rank, e.alpha, e.diff) for e in entries] == [
        (0, 0.8, 2, 1, None),
        (2, 1, 2, 1, None),
    ]
    wanted = base["blocks.1.q.weight"] + 1.8 * 0.5 * b @ a
    torch.testing.assert_close(
        base["blocks.1.q.weight"] + sum(e.strength * e.scale * e.b @ e.a for e in entries), wanted
    )
    torch.testing.assert_close(
        tf.BlockReader(tf.open("base.safetensors", lora=adapters))[1]["blocks.1.q.weight"], wanted
    )


def pairs_for(*modules, size=(4, 6)):
    shapes = {"lora_A": (2, size[1]), "lora_B": (size[0], 2)}
    tensors = {f"{module}.{part}.weight": torch.ones(shape) for module in modules for part, shape in shapes.items()}
    return tf.open(safetensors.torch.save(tensors))


def keys_of(lora):
    return sorted(key for block in [*lora, lora.peripheral()] for key in block)


@pytest.mark.parametrize(
    ("modules", "keys"),
    [
        (["lora_te1_layers_0_q", "lora_te2_layers_0_q"], ["lora_te1_layers.0.q", "lora_te2_layers.0.q"]),
        (["text_encoder.h.0.q", "text_encoder_2.h.0.q"], ["text_encoder.h.0.q", "text_encoder_2.h.0.q"]),
        (["transformer.h.0.q", "transformer_2.h.0.q"], ["h.0.q", "transformer_2.h.0.q"]),
    ],
)
def test_the_parts_of_a_pipeline_keep_keys_of_their_own(modules, keys):
    for adapters in (pairs_for(*modules), [pairs_for(module) for module in modules]):
        assert keys_of(tf.LoraReader(adapters)) == [key + ".weight" for key in keys]


def test_two_dialects_for_one_part_share_a_key():
    assert keys_of(tf.LoraReader([pairs_for("transformer.h.0.q"), pairs_for("lora_unet_h_0_q")])) == ["h.0.q.weight"]


def test_the_lora_reader_checks_shapes_and_names_a_tied_head():
    tf.save({"model.embed_tokens.weight": torch.ones(4, 6), "model.layers.0.q.weight": torch.ones(8, 8)}, "base/")
    base = tf.BlockReader(tf.open("base"))
    with pytest.raises(tf.InvalidArgumentError, match="does not fit"):
        tf.LoraReader(pairs_for("layers.0.q", size=(4, 4)), base)
    assert list(tf.LoraReader(pairs_for("lm_head"), base).peripheral()) == ["lm_head.weight"]


def test_the_forms_of_the_lora_keywords():
    base = safetensors.torch.save({"q.weight": torch.zeros(4, 6)})
    for half in (np.float32(0.5), torch.tensor(0.5)):
        assert torch.equal(tf.load(base, lora=[(pairs_for("q"), half)])["q.weight"], torch.ones(4, 6))
    with pytest.raises(tf.InvalidArgumentError, match="a path or a Checkpoint"):
        tf.load(base, lora=io.BytesIO(base))
    with pytest.raises(tf.InvalidArgumentError, match="absent"):
        tf.load(base, lora=pairs_for("q", "absent"))
    with pytest.warns(Warning, match="absent"):
        assert tf.load(base, lora=pairs_for("q", "absent"), skip_unmatched=True)["q.weight"][0, 0] == 2


def test_a_slice_refuses_arrays_and_masks():
    whole = torch.arange(24).reshape(2, 3, 4)
    stored = tf.open(safetensors.torch.save({"x": whole})).slice("x")
    for index in (torch.tensor([1]), np.array([1]), [1, 0], torch.tensor(True), (0, [1])):
        with pytest.raises(IndexError, match="no list, array or mask"):
            stored[index]
    assert torch.equal(stored[torch.tensor(1), np.int64(2)], whole[1, 2])


@pytest.mark.parametrize("destination", ["o.safetensors", "folder/"])
def test_the_writer_stays_with_its_destination_when_the_working_folder_changes(destination):
    home = Path.cwd()
    tf.save({"mine": torch.ones(1)}, f"x/{destination}")
    with tf.Writer(destination, force=True) as writer:
        writer.append("w", torch.ones(1))
        os.chdir("x")
    assert (list(tf.open(home / destination)), list(tf.open(destination))) == (["w"], ["mine"])


def test_a_load_plan_fills_the_callers_tensors():
    whole = torch.arange(24.0).reshape(4, 6)
    torch.save({"w": whole}, "a.pt")
    checkpoint = tf.open("a.pt")
    parameter, strided, rows, data = (
        torch.nn.Parameter(torch.empty(4, 6)),
        torch.empty(6, 4).t(),
        np.empty((2, 6), "f4"),
        bytearray(96),
    )
    checkpoint.read(
        [tf.Read("w", parameter), tf.Read("w", strided), tf.Read("w", rows, tf.Box([1, 0], [2, 6])), tf.Read("w", data)]
    )
    assert parameter.tolist() == strided.tolist() == whole.tolist()
    assert (rows.tolist(), data) == (whole[1:3].tolist(), whole.numpy().tobytes())
    for wrong in (torch.empty(6, 4), torch.empty(4, 6).int(), bytes(96), torch.empty(4, 6, device="meta"), None):
        with pytest.raises(tf.InvalidArgumentError, match="'w'"):
            checkpoint.read({"w": wrong})


def test_a_planner_chooses_commits_and_receives():
    class Planner(tf.LoadPlanner):
        def choose(self, read, info):
            return torch.empty(info.shape[::-1]).t()

        def commit(self, read, target):
            seen[read.name] = target.tolist()

        def receive(self, name, value):
            seen[name] = value

    seen = {}
    torch.save({"w": torch.arange(6.0).reshape(2, 3), "run": {"step": 7}}, "a.pt")
    tf.open("a.pt").read([tf.Read("w", box=tf.Box([0, 1], [2, 2]))], Planner())
    assert seen == {"run.step": 7, "w": [[1, 2], [4, 5]]}


def ranks_of(whole, made):
    def half(number):
        made.append(number)
        return whole[:, 3 * number : 3 * number + 3]

    def state(number):
        deferred = tf.Deferred(lambda: half(number), torch.float32, [4, 3])
        rows = tf.Piece(whole[2 * number : 2 * number + 2], [4, 6], [2 * number, 0])
        return {"rows": rows, "columns": tf.Piece(deferred, [4, 6], [0, 3 * number]), "norm": torch.ones(2), "step": 7}

    return [tf.Rank(number, state(number)) for number in range(2)]


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_torch_reads_what_the_ranks_saved():
    whole, made = torch.randn(4, 6), []
    ranks = ranks_of(whole, made)
    with tf.JointSave([rank.plan() for rank in ranks], "out", to="dcp", consolidate="whole.safetensors") as joint:
        assert made == []
        joint.finish([ranks[0].write(joint.plan()), ranks[1].write_async(joint.plan()).result()])
    wanted = {"rows": whole, "columns": whole, "norm": torch.ones(2)}
    state = {name: torch.empty_like(tensor) for name, tensor in wanted.items()} | {"step": 0}
    dcp.load(state, checkpoint_id="out", no_dist=True)
    assert (state.pop("step"), made) == (7, [0, 1])
    assert_same_tensors(state, wanted)
    assert_same_tensors(safetensors.torch.load_file("whole.safetensors"), wanted)
    (step,) = tf.open("out").plan([tf.Read("rows", box=tf.Box([3, 0], [1, 6]))])
    assert [piece["file"] for piece in step["pieces"]] == ["__1_0.distcp"]


def test_a_joint_save_that_fails_leaves_nothing():
    rank = tf.Rank(0, {"w": tf.Deferred(lambda: torch.ones(1), "F32", [2])})
    with (
        pytest.raises(tf.InvalidArgumentError, match=r"was to be F32 \[2\]"),
        tf.JointSave([rank.plan()], "out") as joint,
    ):
        rank.write(joint.plan())
    assert os.listdir() == []


def test_the_mergekit_loader_reads_the_model_of_a_training_checkpoint():
    os.mkdir("run")
    torch.save({"state_dict": model(), "step": 1}, "run/last.ckpt")
    for loader in (
        mergekit.LazyTensorLoader.from_disk("run"),
        mergekit.LazyTensorLoader(mergekit.ShardedTensorIndex.from_file("run/last.ckpt")),
    ):
        assert (loader.index.base_path, loader.index.tensor_paths) == ("run", dict.fromkeys(model(), "last.ckpt"))
        assert torch.equal(loader.get_tensor("head", aliases=["absent", "embed.weight"]), model()["embed.weight"])
        assert loader.get_tensor("head", raise_on_missing=False) is None
        with pytest.raises(KeyError, match="head"):
            loader.get_tensor("head")


def test_the_mergekit_writer_names_its_files_as_transformers_expects():
    def write(folder, **options):
        with mergekit.TensorWriter(folder, **options) as writer:
            for name, tensor in model().items():
                writer.save_tensor(name, tensor)
            writer.finalize()
        return sorted(os.listdir(folder))

    shards = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
    assert write("a", max_shard_size=-1) == ["model.safetensors"]
    assert write("a", max_shard_size=400) == [*shards, "model.safetensors.index.json"]
    assert_same_tensors(in_shards("a"), model())
    assert write("a") == ["model.safetensors"]
    assert write("b", safe_serialization=False, max_shard_size=400)[-1] == "pytorch_model.bin.index.json"
    assert_same_tensors(in_shards("b", "*.bin", torch.load), model())
    assert write("c", override_basename="adapter_model") == ["adapter_model.safetensors"]


def test_a_writer_and_a_joint_save_give_their_report():
    with tf.Writer("a.safetensors", report=True) as writer:
        writer.append("w", torch.ones(2))
        assert writer.finish().report["files"]
    rank = tf.Rank(0, {"w": torch.ones(2)})
    with tf.JointSave([rank.plan()], "out", report=True) as joint:
        assert joint.finish([rank.write(joint.plan())]).report["files"]


@pytest.mark.parametrize("options", [{"max_shard_size": 4}, {"consolidate_options": {"force": True}}])
def test_a_joint_save_refuses_what_it_would_ignore(options):
    with pytest.raises(tf.InvalidArgumentError, match="no effect"):
        tf.JointSave([tf.Rank(0, {"w": torch.ones(2)}).plan()], "out", **options)


def test_a_block_shows_its_ties_and_takes_one_prefix_as_a_string():
    weight = torch.ones(2)
    torch.save({"wrap.layers.0.a": weight, "wrap.layers.0.b": weight}, "a.pt")
    tensors = tf.BlockReader(tf.open("a.pt"), prefixes="wrap.").info(0).tensors
    assert {key: info.tied_to for key, info in tensors.items()} == {"layers.0.a": None, "layers.0.b": "wrap.layers.0.a"}


def save_adapter(path):
    safetensors.torch.save_file(
        {"blocks.0.q.lora_A.weight": torch.ones(1, 6), "blocks.0.q.lora_B.weight": torch.ones(4, 1)}, path
    )


def test_a_lora_reader_gives_the_framework_of_its_base():
    torch.save(model(), "a.pt")
    save_adapter("l.safetensors")
    base = tf.BlockReader(tf.open("a.pt", framework="numpy"))
    for options, kind in [({}, np.ndarray), ({"framework": "torch"}, torch.Tensor)]:
        assert isinstance(tf.LoraReader("l.safetensors", base, **options)[0]["blocks.0.q.weight"][0].a, kind)


def test_a_background_save_finds_its_adapter_before_it_returns():
    with pytest.raises(tf.NotFoundError):
        tf.save_async(model(), "a.pt", lora="l.safetensors")
    save_adapter("l.safetensors")
    tf.save_async(model(), "a.pt", lora="l.safetensors").result()
    assert torch.equal(torch.load("a.pt")["blocks.0.q.weight"], model()["blocks.0.q.weight"] + 1)
