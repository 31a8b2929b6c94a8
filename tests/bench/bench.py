"""Time ferry beside cp, a bare loop and the peers, as medians of runs taken in turns. Run with ./dev bench."""

import argparse
import importlib
import statistics
from pathlib import Path

from chart import draw
from measure import BUILD, HERE, MIB, OTHER_BUILD, Bench, Contender, Job, Jobs


def report(job: Job) -> bool:
    ours, reference = job.contenders[:2]
    if job.against_fastest:
        reference = min(
            (one for one in job.contenders[1:] if one.name != OTHER_BUILD), key=lambda contender: contender.median()
        )
    ratio = ours.median() / reference.median()
    is_met = ratio <= job.most_ratio and ours.peak_bytes <= job.most_bytes
    print(f"\n{job.title}")
    for contender in job.contenders:
        times = contender.own_seconds or contender.seconds
        spread = f"({min(times):.3g} to {max(times):.3g})"
        line = f"{contender.median():8.3g} s {spread:22}{contender.peak_bytes / MIB:6.0f} MiB"
        imports = f"; {statistics.median(contender.seconds):.2f} s with imports" if contender.own_seconds else ""
        print(f"  {contender.name:32}{line}{imports}")
    target = f"at most {job.most_ratio} x and {job.most_bytes / MIB:.0f} MiB"
    if job.least_speedup:
        speedup = job.contenders[2].median() / ours.median()
        is_met &= speedup >= job.least_speedup
        print(f"  {speedup:.1f} x faster than {job.contenders[2].name}; the target is at least {job.least_speedup} x")
    print(f"  {ratio:.2f} x {reference.name}; the target is {target}: {'met' if is_met else 'MISSED'}", flush=True)
    return is_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help="only these jobs")
    parser.add_argument("--runs", type=int, default=9)
    parser.add_argument("--layers", type=int, default=10, help="the model's size; 10 layers are 2.3 GB")
    parser.add_argument("--folder", type=Path, default=BUILD.parent / "bench", help="keeps the inputs between runs")
    parser.add_argument("--no-peers", action="store_true", help="leave out what no target refers to")
    parser.add_argument("--chart", type=Path, help="draw the jobs that ran beside a peer into this file")
    parser.add_argument("--against", type=Path, help="also time this other build's command, such as a release's")
    options = parser.parse_args()

    bench = Bench(options.folder, options.layers, not options.no_peers)
    jobs: Jobs = {}
    for module in sorted(HERE.glob("jobs_*.py")):
        jobs |= importlib.import_module(module.stem).jobs(bench)
    if unknown := set(options.jobs) - set(jobs):
        parser.error(f"no job {', '.join(unknown)}; there are {', '.join(jobs)}")
    missed = []
    measured = {}
    for name in options.jobs or jobs:
        job = measured[name] = jobs[name]()
        ours = job.contenders[0]
        if options.against and BUILD / "bin/ferry" in ours.command:
            command = [options.against if word == BUILD / "bin/ferry" else word for word in ours.command]
            job.contenders.append(Contender(OTHER_BUILD, command, ours.prints_own_time, ours.uncached))
        bench.measure(job, options.runs)
        if not report(job):
            missed.append(name)
    print(f"\nmissed: {', '.join(missed)}" if missed else "\nevery target was met")
    if options.chart:
        draw(measured, options.chart)


if __name__ == "__main__":
    main()
