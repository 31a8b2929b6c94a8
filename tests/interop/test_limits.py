"""Small files, made from torch's own classes, that would cost much. tests/cli/limits_test.cpp has the rest."""

import pickle
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorferry as tf
import torch
import torch.distributed.checkpoint as dcp
from harness import FERRY, ROOT, ferry
from torch.distributed.checkpoint._extension import ZStandard

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")

GIB = 1 << 30


def cheap_refusal(*arguments):
    result = subprocess.run(
        ["time", "--format=%M", "--output=peak", FERRY, *arguments], capture_output=True, text=True, check=False
    )
    assert result.returncode == 2, result.stderr
    assert int(Path("peak").read_text().split()[-1]) < 256 << 10
    return result.stderr


class Call:
    """Is pickled as that call."""

    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


def rewrite(source, destination, edit=lambda name, content: content, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(destination, "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, edit(name, old.read(name)))


def edit_metadata(folder, edit):
    path = Path(folder, ".metadata")
    metadata = pickle.loads(path.read_bytes())
    edit(metadata)
    path.write_bytes(pickle.dumps(metadata))


def sparse(indices, values, size):
    return Call(torch._utils._rebuild_sparse_tensor, torch.sparse_coo, (indices, values, torch.Size([size])))


def deflated_pickle():
    torch.save([None] * 2_000_000, "plain.pt")
    rewrite("plain.pt", "a.pt", compression=zipfile.ZIP_DEFLATED)
    return "a.pt"


def deflated_million():
    """Takes 1.2 kB."""
    with zipfile.ZipFile("a.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/data.pkl", b"\x80\x02](" + b"N" * 1_000_000 + b"e.")
    return "a.pt"


def compressed_dcp_value():
    dcp.save({"v": [None] * 2_000_000}, storage_writer=dcp.FileSystemWriter("a", _extensions=[ZStandard()]))
    return "a"


def ties_to_a_long_name():
    tensor = torch.ones(1)
    torch.save({"n" * 40_000: tensor} | {str(number): tensor for number in range(4000)}, "a.pt")
    return "a.pt"


def far_list_position():
    dcp.save({"steps": [torch.ones(1)]}, checkpoint_id="a")
    edit_metadata("a", lambda metadata: metadata.planner_data.update({"steps.0": ("steps", 2_000_000)}))
    return "a"


def expanded_sparse_parts():
    count = 50_000_000
    torch.save(sparse(torch.zeros(1, 1, dtype=torch.int64).expand(1, count), torch.ones(1).expand(count), 1), "a.pt")
    return "a.pt"


def shared_sparse_parts():
    indices, values = torch.zeros(1, 10_000, dtype=torch.int64), torch.ones(10_000)
    torch.save([sparse(indices, values, 1) for _ in range(1000)], "a.pt")
    return "a.pt"


def large_split_factor():
    def edit(name, content):
        if not name.endswith("data.pkl"):
            return content
        place = content.index(b"K\2", content.index(b"split_factor"))
        return content[:place] + b"J" + (2_000_000).to_bytes(4, "little") + content[place + 2 :]

    Path("a").mkdir()
    for file in (ROOT / "tests/fixtures/dtensor/grid").iterdir():
        rewrite(file, Path("a", file.name), edit)
    return "a"


@pytest.mark.parametrize(
    "make",
    [
        deflated_pickle,
        deflated_million,
        compressed_dcp_value,
        far_list_position,
        expanded_sparse_parts,
        shared_sparse_parts,
        large_split_factor,
    ],
)
def test_a_small_file_is_refused_before_it_grows(make):
    assert "--limit expansion=N" in cheap_refusal("inspect", make())


def test_a_compressed_pickle_is_not_scanned_past_the_limit_unless_that_is_raised():
    np.savez_compressed("a.npz", objects=np.array([None] * 2_000_000))
    for path in (deflated_pickle(), "a.npz"):
        assert "--limit expansion=N" in cheap_refusal("scan", path)
        ferry("scan", path, "--limit", "expansion=30000")


def test_a_deflated_checkpoint_that_is_all_header_opens():
    torch.save({f"layers.{index}.weight": torch.empty(64, 64, device="meta") for index in range(20_000)}, "plain.pt")
    rewrite("plain.pt", "a.pt", compression=zipfile.ZIP_DEFLATED)
    assert len(tf.inspect("a.pt").tensors) == 20_000


def test_the_values_of_a_distributed_checkpoint_count_together():
    dcp.save({f"v{index}": (None,) * 1000 for index in range(8)}, checkpoint_id="a")
    assert "--limit objects=N" in cheap_refusal("inspect", "a", "--limit", "objects=5000")
    ferry("inspect", "a", "--limit", "objects=9000")


def test_a_sparse_tensor_cannot_be_the_values_of_another():
    indices = torch.zeros(1, 1, dtype=torch.int64)
    torch.save(sparse(indices, sparse(indices, torch.ones(1), 1), 1), "a.pt")
    assert "a sparse tensor is built on another" in cheap_refusal("inspect", "a.pt")


def test_python_lists_expanded_tensors_and_reads_no_more_than_a_box():
    torch.save({f"layers.0.w{index}": torch.ones(1).expand(GIB // 8) for index in range(3)}, "several.pt")
    torch.save({"layers.0.w": torch.ones(1).expand(100 * GIB)}, "one.pt")
    for path in ("several.pt", "one.pt"):
        for read in (
            tf.load,
            tf.digest,
            lambda path: tf.diff(path, path),
            lambda path: tf.convert(path, "out.safetensors"),
            lambda path: tf.open(path).tensors(),
            lambda path: tf.BlockReader(tf.open(path))[0],
        ):
            with pytest.raises(tf.LimitError, match="expansion"):
                read(path)
    with tf.open("one.pt") as checkpoint:
        assert checkpoint.slice("layers.0.w")[GIB : GIB + 2].tolist() == [1, 1]
        with pytest.raises(tf.LimitError, match="expansion"):
            checkpoint.tensor("layers.0.w")


def test_ties_may_not_repeat_a_long_name():
    assert "--limit expansion=N" in cheap_refusal("inspect", ties_to_a_long_name())


def test_a_scan_obeys_the_limit_on_compressed_pickles():
    np.savez_compressed("one.npz", a=np.array([None] * 50_000))
    ferry("scan", "one.npz")
    np.savez_compressed("many.npz", *[np.array([None] * 50_000)] * 8)
    for path in ("many.npz", compressed_dcp_value()):
        result = ferry("scan", path, status=2)
        assert "unpack to" in result.stdout + result.stderr
