"""Expanding packed weights, and writing FP8."""

import functools
import sys

from measure import HERE, MIB, Bench, Command, Contender, Job, Jobs

sys.path.append(str(HERE.parent / "interop"))

MOST_RATIOS = {"nf4": 1.5, "mxfp4": 1.5, "w4a16": 1.5, "gptq": 2.5, "awq": 2.5}
LIBRARIES = {
    "nf4": "bitsandbytes",
    "mxfp4": "transformers",
    "w4a16": "compressed-tensors",
    "gptq": "GPTQModel",
    "awq": "AutoAWQ",
}


def library(bench: Bench, name: str, job: str, folder: str) -> Contender:
    import apart

    packages, side = (
        ("gptq-awq", apart.HERE / "gptq_awq_side.py")
        if job in ("gptq", "awq")
        else ("quantisers", HERE / "peer_packed.py")
    )
    script: Command = ["env", f"PYTHONPATH={apart.installed(packages)}", sys.executable, side]
    source = bench.input(folder) / "model.safetensors"
    return Contender(name, [*script, job, source, bench.out / "peer"], prints_own_time=True, is_slow=True)


def expand(bench: Bench, scheme: str) -> Job:
    source, result = f"packed-{scheme}", "packed-result.safetensors"
    for name in (source, result):
        bench.input(name, "inputs_packed.py")
    contenders = [bench.ferry(source, "x/", "--dtype", "bf16"), bench.bare("copy", result)]
    if bench.with_peers:
        contenders.append(library(bench, LIBRARIES[scheme], scheme, source))
    return Job(f"{scheme.upper()} to BF16, against a copy of the result", contenders, MOST_RATIOS[scheme], 64 * MIB)


def to_fp8(bench: Bench, kind: str) -> Job:
    bench.input("llama-bf16", "inputs_llama_cpp.py")
    contenders = [
        bench.ferry("llama-bf16", "x/", "--quantize", kind),
        bench.bare("copy", "llama-bf16/model.safetensors"),
    ]
    if bench.with_peers and kind == "fp8":
        contenders.append(library(bench, "compressed-tensors", "to-fp8", "llama-bf16"))
    return Job(f"a BF16 Llama to {kind}, against a copy of the source", contenders, 2, 64 * MIB)


def jobs(bench: Bench) -> Jobs:
    expanding: Jobs = {scheme: functools.partial(expand, bench, scheme) for scheme in MOST_RATIOS}
    return expanding | {f"to-{kind}": functools.partial(to_fp8, bench, kind) for kind in ("fp8", "fp8-block")}
