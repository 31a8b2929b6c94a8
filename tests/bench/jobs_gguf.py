"""Dequantising GGUF blocks."""

import sys

from measure import HERE, MIB, Bench, Command, Contender, Job, Jobs


def dequantise(bench: Bench) -> Job:
    source = bench.input("q4_k.gguf", "q4_k.py")
    peer: Command = [sys.executable, HERE / "q4_k.py", "peer", source, bench.out / "peer"]
    ours = bench.ferry("q4_k.gguf", "x.safetensors", "--dtype", "f32")
    return Job("GGUF Q4_K to F32 safetensors", [ours, Contender("gguf + safetensors", peer, True)], 0.33, 64 * MIB)


def jobs(bench: Bench) -> Jobs:
    return {"gguf": lambda: dequantise(bench)}
