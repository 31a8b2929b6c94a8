"""Loading every tensor into memory that torch tensors own."""

import sys

from measure import HERE, MIB, Bench, Contender, Job, Jobs


def loader(bench: Bench, name: str, source: str, memory: str) -> Contender:
    return Contender(
        f"{name}, {source.partition('.')[2]}",
        [sys.executable, HERE / "load_all.py", name, bench.input(source), memory],
        True,
    )


def against_fastest(
    bench: Bench, title: str, source: str, peers: list[tuple[str, str]], most_ratio: float, memory: str = "woken"
) -> Job:
    contenders = [loader(bench, "tensorferry", source, memory), *(loader(bench, *peer, memory) for peer in peers)]
    # The tensors, and torch itself.
    most_bytes = bench.input(source).stat().st_size + 384 * MIB
    return Job(title, contenders, most_ratio, most_bytes, against_fastest=True)


def jobs(bench: Bench) -> Jobs:
    flat, pickled = "model.safetensors", "model.pt"
    usual = [("safetensors-pread", flat), ("safetensors-mmap", flat), ("torch", pickled), ("torch-mmap", pickled)]
    return {
        "load": lambda: against_fastest(bench, "loading safetensors into torch", flat, usual, 0.66),
        "load-idle": lambda: against_fastest(bench, "the same, into memory that lay idle", flat, usual, 0.66, "idle"),
        "load-pt": lambda: against_fastest(bench, "loading .pt into torch, CRCs checked", pickled, usual, 0.66),
        "load-ztensor": lambda: against_fastest(
            bench, "loading safetensors, beside ztensor", flat, [("ztensor", flat)], 1.0
        ),
    }
