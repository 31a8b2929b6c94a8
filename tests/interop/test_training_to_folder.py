"""One command from a training checkpoint to a model folder that answers as the model did."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from harness import FERRY, ferry
from huggingface_hub import snapshot_download
from tiny_models import add_adapter, load_whole, save_dcp, tiny_llama, train_one_step
from torch.distributed.checkpoint import FileSystemReader

# A child's peak memory starts at its parent's, so a small Python stands between. Its read count includes its child's.
MEASURE = """
import resource, subprocess, sys
def read_bytes(): return int(open("/proc/self/io").readline().split()[1])
before = read_bytes()
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024, read_bytes() - before)
"""


def measure(*arguments):
    """Return ferry's peak memory and the bytes that it read."""
    result = subprocess.run(
        [sys.executable, "-S", "-c", MEASURE, FERRY, *arguments], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    return tuple(map(int, result.stdout.split()))


def destroy_optimizer(folder):
    """Overwrite its records, headers and all, and return their size."""
    records = FileSystemReader(folder).read_metadata().storage_data
    doomed = [place for index, place in records.items() if index.fqn.startswith("optimizer.")]
    for place in doomed:
        with Path(folder, place.relative_path).open("r+b") as file:
            file.seek(place.offset)
            file.write(b"\xff" * place.length)
    return sum(place.length for place in doomed)


def check_export(model, base, shard_size, tolerance):
    tokens = torch.arange(5, 21)[None]
    state = train_one_step(model, "step-1")
    save_dcp({"model": state["model"]}, "weights-only")
    with torch.no_grad():
        without_adapter = model(tokens).logits
    add_adapter(model, "adapter").merge_and_unload()
    # Casting the module itself would round its rotary frequencies too, which no checkpoint holds.
    model.save_pretrained("expected")
    expected = transformers.AutoModelForCausalLM.from_pretrained("expected", dtype=torch.bfloat16)

    optimizer_bytes = destroy_optimizer("step-1")
    options = ("--root", "model", "--strip-prefix", "module.", "--lora", "adapter", "--dtype", "bf16")
    options += ("--max-shard-size", shard_size, "--companions", base)
    peak, read = measure("convert", "step-1", "out", *options)
    _, read_without = measure("convert", "weights-only", "out-2", *options)
    assert peak < 256 * 2**20
    # The optimizer's bytes are garbage, and cost no reading but for their entries in the list of contents.
    assert read - read_without <= Path("step-1/.metadata").stat().st_size < optimizer_bytes / 20
    assert len(set(json.loads(Path("out/model.safetensors.index.json").read_text())["weight_map"].values())) > 1
    ferry("verify", "out", "--finite")

    loaded = load_whole("out")
    assert loaded.dtype == torch.bfloat16
    # Both run in F32, so that only the weights differ: by one rounding, where a sum falls next to a tie.
    with torch.no_grad():
        ours, theirs = loaded.float()(tokens).logits, expected.float()(tokens).logits
    error, effect = (ours - theirs).abs().max().item(), (without_adapter - theirs).abs().max().item()
    print(f"{peak=} {read=} {read_without=} {optimizer_bytes=} {error=} {effect=}")
    assert error <= tolerance < effect / 20


def test_a_tiny_training_checkpoint_becomes_a_folder_without_reading_the_optimizer():
    model = tiny_llama(hidden_size=128, intermediate_size=512, tie_word_embeddings=True)
    model.save_pretrained("base")
    check_export(model, "base", "200kB", tolerance=1e-3)


@pytest.mark.full
def test_a_real_training_checkpoint_becomes_a_folder_in_256_mib():
    base = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["model.safetensors", "*.json", "merges.txt"]
    )
    check_export(
        transformers.AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32), base, "100MB", tolerance=1e-2
    )
    chat = [{"role": "user", "content": "Hello"}]
    ours, theirs = (
        transformers.AutoTokenizer.from_pretrained(path).apply_chat_template(chat) for path in ("out", base)
    )
    assert ours == theirs
