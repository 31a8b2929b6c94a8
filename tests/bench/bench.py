"""Time ferry beside cp, a bare loop and the peers, as medians of runs taken in turns. Run with ./dev bench."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build/release"
MIB = 1 << 20
THREADS = min(len(os.sched_getaffinity(0)), 8)

Command = list[str | Path]


@dataclass
class Contender:
    name: str
    command: Command
    prints_own_time: bool = False
    seconds: list[float] = field(default_factory=list)
    own_seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0

    def median(self) -> float:
        return statistics.median(self.own_seconds or self.seconds)


@dataclass
class Job:
    """The first contender is ferry, and the second is what its target refers to."""

    title: str
    contenders: list[Contender]
    most_ratio: float
    most_bytes: int


class Bench:
    def __init__(self, folder: Path, layers: int, with_peers: bool) -> None:
        self.folder = folder
        self.layers = layers
        self.with_peers = with_peers
        self.out = folder / "out"

    def input(self, name: str) -> Path:
        path = self.folder / f"{self.layers}-layers" / name
        if not path.exists():
            print(f"making {path}", file=sys.stderr)
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f"draft-{name}")
            shutil.rmtree(draft, ignore_errors=True)
            subprocess.run([sys.executable, HERE / "inputs.py", name, str(self.layers), draft], check=True)
            draft.rename(path)
            os.sync()
        return path

    def ferry(self, source: str, destination: str, *options: str) -> Contender:
        command: Command = [BUILD / "bin/ferry", "convert", self.input(source), self.out / destination, *options]
        return Contender("ferry", command)

    def bare(self, mode: str, source: str) -> Contender:
        command: Command = [BUILD / "bin/bare_loop", mode, str(THREADS), self.input(source), self.out / "bare"]
        return Contender("bare loop" if mode == "copy" else "bare loop with a cast", command)

    def peer(self, job: str, source: str, name: str = "torch + safetensors") -> Contender:
        return Contender(name, [sys.executable, HERE / "peer.py", job, self.input(source), self.out / "peer"], True)

    def near_bare(self, title: str, ours: Contender, bare: Contender, peer: Contender) -> Job:
        copy = Contender("cp", ["cp", "--reflink=never", bare.command[-2], self.out / "copy"])
        return Job(title, [ours, bare, *([copy, peer] if self.with_peers else [])], 1.2, 64 * MIB)

    def to_safetensors(self, title: str, source: str) -> Job:
        ours = self.ferry(source, "x.safetensors")
        return self.near_bare(title, ours, self.bare("copy", source), self.peer("to-safetensors", source))

    def from_safetensors(self, title: str, ours: Contender, mode: str, peer_job: str) -> Job:
        source = "model.safetensors"
        return self.near_bare(title, ours, self.bare(mode, source), self.peer(peer_job, source))

    def cast(self, dtype: str) -> Job:
        ours = self.ferry("model.safetensors", "x.safetensors", "--dtype", dtype)
        return self.from_safetensors(f"F32 to {dtype.upper()}", ours, "cast", dtype)

    def reshard(self) -> Job:
        ours = self.ferry("sharded", "x/", "--max-shard-size", "500MB")
        bare = self.bare("copy", "model.safetensors")
        return self.near_bare("resharding", ours, bare, self.peer("reshard", "sharded"))

    def transposed(self) -> Job:
        contenders = [self.ferry("transposed.pt", "x.safetensors"), self.peer("to-safetensors", "transposed.pt")]
        return Job("transposed matrices to safetensors", contenders, 0.5, 128 * MIB)

    def ahead_of_megatensors(self, compression: str) -> Job:
        ours = self.ferry("sharded", "x/", "--to", "mega", "-o", f"compression={compression}")
        contenders = [ours, self.peer(f"mega-{compression}", "sharded", "megatensors")]
        return Job(f"a model folder to MEGA, compression {compression}", contenders, 1.0, 64 * MIB)

    def mega(self) -> Job:
        contenders = [self.ferry("model.safetensors", "x.mega"), self.bare("copy", "model.safetensors")]
        return Job("safetensors to MEGA with CRC-32", contenders, 1.2, 64 * MIB)

    def listing(self, count: int) -> Job:
        source = f"many-{count}.safetensors"
        ours = Contender("ferry", [BUILD / "bin/ferry", "inspect", self.input(source)])
        contenders = [ours, self.peer("list", source, "safetensors")]
        return Job(f"open and list {count:,} tensors", contenders, 1.0, 64 * MIB + 1024 * count)

    def jobs(self) -> dict[str, Callable[[], Job]]:
        return {
            "zip": lambda: self.to_safetensors(".pt to safetensors, CRCs checked", "model.pt"),
            "one-tensor": lambda: self.to_safetensors("the same, all in one tensor", "one-tensor.pt"),
            "stream": lambda: self.to_safetensors("legacy stream to safetensors", "stream.pt"),
            "to-pt": lambda: self.from_safetensors(
                "safetensors to .pt", self.ferry("model.safetensors", "x.pt"), "copy", "to-torch"
            ),
            "reshard": self.reshard,
            "bf16": lambda: self.cast("bf16"),
            "f16": lambda: self.cast("f16"),
            "transposed": self.transposed,
            "mega": self.mega,
            "mega-folder": lambda: self.ahead_of_megatensors("none"),
            "mega-zstd": lambda: self.ahead_of_megatensors("zstd"),
            "list-small": lambda: self.listing(50_000),
            "list": lambda: self.listing(200_000),
        }

    def run_once(self, contender: Contender) -> None:
        self.out.mkdir()
        # GNU time reports the child's own peak; a child of this process would start with this one's.
        command: Command = ["time", "--format=%M", f"--output={self.out / 'peak'}", *contender.command]
        try:
            start = time.perf_counter()
            printed = subprocess.PIPE if contender.prints_own_time else subprocess.DEVNULL
            result = subprocess.run(command, stdout=printed, stderr=subprocess.PIPE, text=True, check=False)
            contender.seconds.append(time.perf_counter() - start)
            if result.returncode != 0:
                sys.exit(f"{contender.name} failed:\n{result.stderr}")
            if contender.prints_own_time:
                contender.own_seconds.append(float(result.stdout.split()[-1]))
            contender.peak_bytes = max(contender.peak_bytes, 1024 * int((self.out / "peak").read_text()))
        finally:
            shutil.rmtree(self.out)

    def measure(self, job: Job, runs: int) -> None:
        shutil.rmtree(self.out, ignore_errors=True)
        for contender in job.contenders:
            self.run_once(Contender(contender.name, contender.command))
        for turn in range(runs):
            # Each follows each other one equally often, since a run leaves the page cache changed.
            for contender in job.contenders if turn % 2 == 0 else reversed(job.contenders):
                self.run_once(contender)


def report(job: Job) -> bool:
    ours, reference = job.contenders[:2]
    ratio = ours.median() / reference.median()
    is_met = ratio <= job.most_ratio and ours.peak_bytes <= job.most_bytes
    print(f"\n{job.title}")
    for contender in job.contenders:
        times = contender.own_seconds or contender.seconds
        line = (
            f"{contender.median():6.2f} s ({min(times):.2f} to {max(times):.2f}) {contender.peak_bytes / MIB:6.0f} MiB"
        )
        imports = f"; {statistics.median(contender.seconds):.2f} s with imports" if contender.own_seconds else ""
        print(f"  {contender.name:24}{line}{imports}")
    target = f"at most {job.most_ratio} x and {job.most_bytes / MIB:.0f} MiB"
    print(f"  {ratio:.2f} x {reference.name}; the target is {target}: {'met' if is_met else 'MISSED'}", flush=True)
    return is_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help="only these jobs")
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--layers", type=int, default=10, help="the model's size; 10 layers are 2.3 GB")
    parser.add_argument("--folder", type=Path, default=BUILD.parent / "bench", help="keeps the inputs between runs")
    parser.add_argument("--no-peers", action="store_true", help="leave out what no target refers to")
    options = parser.parse_args()

    bench = Bench(options.folder, options.layers, not options.no_peers)
    jobs = bench.jobs()
    if unknown := set(options.jobs) - set(jobs):
        parser.error(f"no job {', '.join(unknown)}; there are {', '.join(jobs)}")
    missed = []
    for name in options.jobs or jobs:
        job = jobs[name]()
        bench.measure(job, options.runs)
        if not report(job):
            missed.append(name)
    print(f"\nmissed: {', '.join(missed)}" if missed else "\nevery target was met")


if __name__ == "__main__":
    main()
