"""Dequantising FP8, and editing and reporting on very many tensors."""

import sys

from measure import HERE, MIB, Bench, Command, Contender, Job, Jobs

MANY = 200_000


def dequantise(bench: Bench) -> Job:
    source = bench.input("fp8.safetensors", "fp8.py")
    bench.input("bf16.safetensors", "fp8.py")
    contenders = [bench.ferry("fp8.safetensors", "x.safetensors", "--dtype", "bf16")]
    contenders.append(bench.bare("copy", "bf16.safetensors"))
    if bench.with_peers:
        script: Command = [sys.executable, HERE / "fp8.py"]
        contenders.append(Contender("torch + safetensors", [*script, "peer", source, bench.out / "peer"], True))
    return Job("FP8 in blocks to BF16, against a copy of the result", contenders, 1.2, 64 * MIB)


def many(bench: Bench) -> Job:
    source = f"many-{MANY}.safetensors"
    edits = ["--exclude", "*.7.weight", "--rename", r"experts\.(\d+)=e\1", "--report", str(bench.out / "report.json")]
    plain = bench.ferry(source, "x.safetensors")
    plain.name = "ferry with no edits"
    contenders = [bench.ferry(source, "x.safetensors", *edits), plain]
    return Job(f"select, rename and report on {MANY:,} tensors", contenders, 3.0, 64 * MIB + 2048 * MANY)


def jobs(bench: Bench) -> Jobs:
    return {"fp8": lambda: dequantise(bench), "edit-many": lambda: many(bench)}
