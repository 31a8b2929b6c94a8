"""The checkpoints that DeepSpeed, FSDP trainers and Paddle leave."""

import sys

from measure import BUILD, HERE, MIB, Bench, Command, Contender, Job, Jobs

MAKER = "inputs_trainers.py"


def converting(bench: Bench, source: str) -> Command:
    return [BUILD / "bin/ferry", "convert", bench.input(source, MAKER), bench.out / "x.safetensors"]


def near_bare(bench: Bench, title: str, command: Command) -> Job:
    return Job(title, [Contender("ferry", command), bench.bare("copy", "model.safetensors")], 1.5, 64 * MIB)


def zero(bench: Bench) -> Job:
    job = near_bare(bench, "ZeRO-3 of 4 ranks to safetensors", converting(bench, "zero"))
    if bench.with_peers:
        command: Command = [sys.executable, HERE / "peer_zero.py", bench.input("zero", MAKER), bench.out / "peer"]
        job.contenders.append(Contender("zero_to_fp32", command, True))
    return job


def to_paddle(bench: Bench) -> Job:
    return near_bare(bench, "safetensors to .pdparams", bench.ferry("model.safetensors", "x.pdparams").command)


def jobs(bench: Bench) -> Jobs:
    return {
        "zero": lambda: zero(bench),
        "dtensor": lambda: near_bare(bench, "DTensor files of 4 ranks to safetensors", converting(bench, "dtensor")),
        "pdparams": lambda: near_bare(bench, ".pdparams to safetensors", converting(bench, "model.pdparams")),
        "to-pdparams": lambda: to_paddle(bench),
    }
