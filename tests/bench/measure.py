"""Timing commands in turns."""

import os
import random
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
OTHER_BUILD = "the other build"
# A command that takes this long runs only so often, which keeps the whole benchmark within an hour.
LONG_RUN_SECONDS, LONG_RUN_COUNT = 3, 3
THREADS = min(len(os.sched_getaffinity(0)), 8)

Command = list[str | Path]


@dataclass
class Contender:
    name: str
    command: Command
    prints_own_time: bool = False
    uncached: Path | None = None  # Is dropped from the page cache before each run.
    is_slow: bool = False  # Then it runs once, with no warm-up.
    seconds: list[float] = field(default_factory=list)
    own_seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0

    def median(self) -> float:
        return statistics.median(self.own_seconds or self.seconds)

    def needs_another_run(self) -> bool:
        if self.is_slow:
            return not self.seconds
        return len(self.seconds) < LONG_RUN_COUNT or min(self.seconds) < LONG_RUN_SECONDS


@dataclass
class Job:
    """The first contender is ferry, and the second is what its target refers to, or else the fastest of the rest."""

    title: str
    contenders: list[Contender]
    most_ratio: float
    most_bytes: int
    against_fastest: bool = False
    least_speedup: float = 0  # A further target, which refers to the third contender.
    least_runs: int = 0  # For a target so near the bare loop that a few runs cannot tell whether it is met.


Jobs = dict[str, Callable[[], Job]]


class Bench:
    def __init__(self, folder: Path, layers: int, with_peers: bool) -> None:
        self.folder = folder
        self.layers = layers
        self.with_peers = with_peers
        self.out = folder / "out"

    def input(self, name: str, maker: str = "inputs.py") -> Path:
        """Made once, by a script that takes the name, the layer count and the path."""
        path = self.folder / f"{self.layers}-layers" / name
        if not path.exists():
            print(f"making {path}", file=sys.stderr)
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f"draft-{name}")
            shutil.rmtree(draft, ignore_errors=True)
            subprocess.run([sys.executable, HERE / maker, name, str(self.layers), draft], check=True)
            draft.rename(path)
            os.sync()
        return path

    def ferry(self, source: str, destination: str, *options: str) -> Contender:
        command: Command = [BUILD / "bin/ferry", "convert", self.input(source), self.out / destination, *options]
        return Contender("ferry", command)

    def bare(self, mode: str, source: str, threads: int = THREADS) -> Contender:
        command: Command = [BUILD / "bin/bare_loop", mode, str(threads), self.input(source), self.out / "bare"]
        return Contender("bare loop" if mode == "copy" else f"bare loop with a {mode}", command)

    def peer(self, job: str, source: str, name: str = "torch + safetensors") -> Contender:
        return Contender(name, [sys.executable, HERE / "peer.py", job, self.input(source), self.out / "peer"], True)

    def run_once(self, contender: Contender) -> None:
        self.out.mkdir()
        if contender.uncached:
            with contender.uncached.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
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
            # A Python peer reads what the others have just read, and its imports are not timed.
            if contender is job.contenders[0] or not (contender.is_slow or contender.prints_own_time):
                self.run_once(Contender(contender.name, contender.command))
        shuffler = random.Random(0)
        for _ in range(max(runs, job.least_runs)):
            # A run leaves the page cache changed. A virtual machine also hands freed memory back every few seconds,
            # which slows the next run, and in a fixed order that can be the same contender's every time.
            for contender in shuffler.sample(job.contenders, len(job.contenders)):
                if contender.needs_another_run():
                    self.run_once(contender)
