"""Changing layouts, reading column views, and planning for a very large model."""

import sys
from pathlib import Path

from measure import BUILD, HERE, MIB, Bench, Command, Contender, Job, Jobs

MAKER = "inputs_layouts.py"


def converting(bench: Bench, source: str, destination: str, *options: str | Path) -> Contender:
    bench.input(source, MAKER)
    contender = bench.ferry(source, destination)
    contender.command += options
    return contender


def relayout(bench: Bench, title: str, source: str, model: str, *options: str) -> Job:
    """`model` is the same model as a folder, which gives the config, and the bytes for the bare loop."""
    ours = converting(bench, source, "x/", "--companions", bench.input(model, MAKER), *options)
    return Job(title, [ours, bench.bare("copy", f"{model}/model.safetensors")], 1.3, 64 * MIB)


def fusing(bench: Bench) -> Job:
    job = relayout(bench, "separate experts to fused", "mixture", "mixture", "--layout", "hf-fused")
    if bench.with_peers:
        peer: Command = [sys.executable, HERE / "peer_layouts.py", bench.input("mixture"), bench.out / "peer"]
        job.contenders.append(Contender("transformers", peer, prints_own_time=True))
    return job


def columns(bench: Bench, side: int) -> Job:
    source = f"columns-{side}.pt"
    contenders = [converting(bench, source, "x.safetensors"), bench.peer("to-safetensors", source)]
    return Job(f"{side:,} column views of one matrix to safetensors", contenders, 1.0, 64 * MIB)


def planning(bench: Bench, title: str, source: str, *options: str) -> Job:
    ours = converting(bench, source, "x/", "--dry-run", *options)
    listing = Contender("listing it", [BUILD / "bin/ferry", "inspect", bench.input("deepseek", MAKER)])
    return Job(f"plan DeepSeek-V3 {title}", [ours, listing], 100, 1024 * MIB)


def jobs(bench: Bench) -> Jobs:
    return {
        "from-megatron": lambda: relayout(bench, "Megatron's torch_dist to a model folder", "llama-megatron", "llama"),
        "to-megatron": lambda: relayout(
            bench, "a model folder to Megatron's layout", "llama", "llama", "--layout", "megatron", "--to", "dcp"
        ),
        "from-torchtitan": lambda: relayout(bench, "torchtitan to a model folder", "llama-torchtitan", "llama"),
        "to-torchtitan": lambda: relayout(
            bench, "a model folder to torchtitan", "llama", "llama", "--layout", "torchtitan"
        ),
        "from-fused": lambda: relayout(
            bench, "fused experts to separate", "mixture-fused", "mixture", "--layout", "hf"
        ),
        "to-fused": lambda: fusing(bench),
        "columns-small": lambda: columns(bench, 1500),
        "columns": lambda: columns(bench, 8192),
        "plan": lambda: planning(bench, "as it is", "deepseek"),
        "plan-to-fused": lambda: planning(
            bench, "to fused experts in BF16", "deepseek", "--layout", "hf-fused", "--dtype", "bf16"
        ),
        "plan-from-fused": lambda: planning(bench, "from fused experts", "deepseek-fused", "--layout", "hf"),
        "plan-dcp": lambda: planning(bench, "as DCP of 16 ranks", "deepseek", "--to", "dcp", "--ranks", "16"),
        "plan-hf-shards": lambda: planning(
            bench, "as Hugging Face shards of 16 ranks", "deepseek", "--to", "hf-shards", "--ranks", "16"
        ),
    }
