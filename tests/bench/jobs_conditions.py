"""The plainest conversion under other conditions, and starting up."""

import sys

from measure import BUILD, HERE, MIB, Bench, Command, Contender, Job, Jobs

SOURCE = "model.pt"


def beside_bare(title: str, *contenders: Contender) -> Job:
    return Job(f".pt to safetensors, {title}", list(contenders), 1.2, 64 * MIB)


def cold(bench: Bench) -> Job:
    job = beside_bare("from a cold cache", bench.ferry(SOURCE, "x.safetensors"), bench.bare("copy", SOURCE))
    for contender in job.contenders:
        contender.uncached = bench.input(SOURCE)
    return job


def synced(bench: Bench) -> Job:
    return beside_bare("with --sync", bench.ferry(SOURCE, "x.safetensors", "--sync"), bench.bare("sync", SOURCE))


def one_thread(bench: Bench) -> Job:
    ours = bench.ferry(SOURCE, "x.safetensors", "--threads", "1")
    return beside_bare("on one thread", ours, bench.bare("copy", SOURCE, threads=1))


def tenfold(bench: Bench) -> Job:
    small = bench.ferry("tenth.pt", "x.safetensors")
    small.name = "ferry on a tenth"
    return Job(".pt to safetensors, ten times the size", [bench.ferry(SOURCE, "x.safetensors"), small], 12, 64 * MIB)


def start_up() -> Job:
    repeated: Command = [sys.executable, HERE / "repeat.py"]
    inspect: Command = [BUILD / "bin/ferry", "inspect", HERE.parent / "fixtures/small.safetensors"]
    contenders = [
        Contender("ferry", [*repeated, *inspect], True),
        Contender("/bin/true", [*repeated, "/bin/true"], True),
    ]
    return Job("starting with every plugin, and listing a small file", contenders, 10, 64 * MIB)


def jobs(bench: Bench) -> Jobs:
    return {
        "cold": lambda: cold(bench),
        "sync": lambda: synced(bench),
        "one-thread": lambda: one_thread(bench),
        "tenfold": lambda: tenfold(bench),
        "start-up": start_up,
    }
