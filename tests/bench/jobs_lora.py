"""Folding an adapter into a model folder."""

import sys

from measure import HERE, MIB, Bench, Contender, Job, Jobs


def fold(bench: Bench, dtype: str) -> Job:
    name = f"lora-{dtype}"
    folder = bench.input(name, "lora_inputs.py")
    ours = bench.ferry(f"{name}/base", "x/", "--lora", str(folder / "adapter"))
    peer = Contender("PEFT", [sys.executable, HERE / "lora_peer.py", folder, bench.out / "peer"], True)
    return Job(f"a rank-32 adapter on every linear layer of {dtype}", [ours, peer], 0.33, 256 * MIB)


def jobs(bench: Bench) -> Jobs:
    return {"lora": lambda: fold(bench, "bfloat16"), "lora-f32": lambda: fold(bench, "float32")}
