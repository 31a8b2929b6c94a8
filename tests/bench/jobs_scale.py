"""A tenfold step in the number of tensors, and files that declare more than the limits allow."""

import shlex

from measure import BUILD, MIB, Bench, Command, Contender, Job, Jobs

FERRY = BUILD / "bin/ferry"
MAKER = "inputs_scale.py"
MANY = 1_000_000
OVERSIZED = [".safetensors", ".pt", ".gguf", ".mega", ".npy", ".index.json"]


def tenfold(bench: Bench, suffix: str, output: str | None, bytes_each: int) -> Job:
    """Lists the file, unless there is an output to convert it to."""

    def contender(count: int) -> Contender:
        source = bench.input(f"scale-{count}{suffix}", MAKER)
        command: Command = ["inspect", source] if output is None else ["convert", source, bench.out / f"x{output}"]
        return Contender(f"{count:,} tensors", [FERRY, *command])

    title = f"list {suffix}" if output is None else f"{suffix} to {output}"
    return Job(
        f"{title}, with ten times the tensors",
        [contender(MANY), contender(MANY // 10)],
        13,
        64 * MIB + bytes_each * MANY,
    )


def refusals(bench: Bench) -> Job:
    paths = [str(bench.input(f"oversized{suffix}", MAKER)) for suffix in OVERSIZED]
    each = [f"{shlex.join([str(FERRY), 'inspect', path])} 2>&1 | grep -q 'above the limit'" for path in paths]
    contenders = [
        Contender(f"ferry, {len(paths)} formats in turn", ["sh", "-c", " && ".join(each)]),
        Contender("a second", ["sleep", "1"]),
    ]
    return Job("refuse files of 8 GiB that declare huge headers", contenders, 1.0, 256 * MIB)


def jobs(bench: Bench) -> Jobs:
    return {
        "scale-list": lambda: tenfold(bench, ".safetensors", None, 1024),
        "scale-list-pt": lambda: tenfold(bench, ".pt", None, 1024),
        "scale-to-pt": lambda: tenfold(bench, ".safetensors", ".pt", 3072),
        "scale-from-pt": lambda: tenfold(bench, ".pt", ".safetensors", 3072),
        "refusals": lambda: refusals(bench),
    }
