"""Consolidating the files of a few ranks, and of very many."""

import sys

from measure import BUILD, HERE, MIB, Bench, Command, Contender, Job, Jobs

MAKER = "inputs_distributed.py"
TENSORS = 300


def consolidating(bench: Bench, source: str) -> Command:
    """The source's name ends in its number of ranks, which torch's Hugging Face shards do not record."""
    ranks = "ranks=" + source.rpartition("-")[2]
    return [BUILD / "bin/ferry", "convert", bench.input(source, MAKER), bench.out / "x.safetensors", "-i", ranks]


def few_ranks(bench: Bench, format_name: str) -> Job:
    source = f"{format_name}-4"
    contenders = [Contender("ferry", consolidating(bench, source)), bench.bare("copy", "model.safetensors")]
    if bench.with_peers:
        arguments: Command = [format_name, bench.input(source, MAKER), bench.out / "peer"]
        contenders.append(Contender("torch", [sys.executable, HERE / "peer_distributed.py", *arguments], True))
    return Job(f"{format_name} of 4 ranks to safetensors, rows and columns mixed", contenders, 1.5, 64 * MIB)


def many_ranks(bench: Bench, format_name: str, piece_bytes: int) -> Job:
    """Four times the pieces should take four times as long; a quadratic step would make it sixteen."""
    limit: Command = ["prlimit", "--nofile=256"]
    contenders = [
        Contender(f"ferry, {ranks:,} ranks", [*limit, *consolidating(bench, f"{format_name}-many-{ranks}")])
        for ranks in (1024, 256)
    ]
    title = f"{format_name} of {TENSORS} tensors to safetensors, with at most 256 open files"
    return Job(title, contenders, 5.0, 64 * MIB + piece_bytes * 1024 * TENSORS)


def jobs(bench: Bench) -> Jobs:
    return {
        "hf-shards": lambda: few_ranks(bench, "hf-shards"),
        "dcp": lambda: few_ranks(bench, "dcp"),
        "hf-shards-many": lambda: many_ranks(bench, "hf-shards", 512),
        "dcp-many": lambda: many_ranks(bench, "dcp", 2048),
    }
