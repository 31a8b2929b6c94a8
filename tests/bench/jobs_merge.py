"""Merging a base and three fine-tunes of it."""

import functools
import json
import math
import sys

from measure import BUILD, HERE, MIB, Bench, Command, Contender, Job, Jobs

sys.path.append(str(HERE.parent / "interop"))

# How many times faster than mergekit, and at most how many times the bare loop.
TARGETS = {
    "linear": (4, 1.3),
    "task_arithmetic": (4, 1.3),
    "slerp": (8, 2.2),
    "dare_ties": (12, math.inf),
    "ties": (20, math.inf),
}
# On a shared machine, the ratio of two medians of 9 runs varies by more than the whole margin of these targets.
RUNS_AGAINST_BARE_LOOP = 101


def merge(bench: Bench, method: str) -> Job:
    base = bench.input("llama-bf16", "inputs_llama_cpp.py")
    tuned = [bench.input(f"tuned-{seed}", "inputs_merge.py") for seed in ([1] if method == "slerp" else [1, 2, 3])]
    parameters = (
        {"t": 0.3} if method == "slerp" else {"weight": 0.4, "density": 0.5} if "ties" in method else {"weight": 0.4}
    )
    recipe = base.with_name(f"{method}.yml")
    described = {"merge_method": method, "base_model": str(base), "dtype": "bfloat16", "parameters": parameters}
    recipe.write_text(json.dumps(described | {"models": [{"model": str(path)} for path in [base, *tuned]]}))

    bare = bench.bare("copy", "llama-bf16/model.safetensors")
    bare.command += [path / "model.safetensors" for path in tuned]
    contenders = [Contender("ferry", [BUILD / "bin/ferry", "merge", recipe, f"{bench.out}/x/"]), bare]
    least_speedup, most_ratio = TARGETS[method]
    if bench.with_peers:
        import real_mergekit

        script: Command = [real_mergekit.installed() / "bin/python", HERE / "peer_mergekit.py"]
        contenders.append(Contender("mergekit", [*script, recipe, bench.out / "peer"], True, is_slow=True))
    title = f"{method} of {1 + len(tuned)} BF16 Llamas"
    return Job(
        title,
        contenders,
        most_ratio,
        128 * MIB,
        least_speedup=least_speedup if bench.with_peers else 0,
        least_runs=RUNS_AGAINST_BARE_LOOP if math.isfinite(most_ratio) else 0,
    )


def jobs(bench: Bench) -> Jobs:
    return {method: functools.partial(merge, bench, method) for method in TARGETS}
