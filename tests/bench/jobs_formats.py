"""Converting between formats, casting and listing."""

from measure import BUILD, MIB, Bench, Contender, Job, Jobs


def near_bare(bench: Bench, title: str, ours: Contender, bare: Contender, peer: Contender) -> Job:
    copy = Contender("cp", ["cp", "--reflink=never", bare.command[-2], bench.out / "copy"])
    return Job(title, [ours, bare, *([copy, peer] if bench.with_peers else [])], 1.2, 64 * MIB)


def to_safetensors(bench: Bench, title: str, source: str) -> Job:
    ours = bench.ferry(source, "x.safetensors")
    return near_bare(bench, title, ours, bench.bare("copy", source), bench.peer("to-safetensors", source))


def from_safetensors(bench: Bench, title: str, ours: Contender, mode: str, peer_job: str) -> Job:
    source = "model.safetensors"
    return near_bare(bench, title, ours, bench.bare(mode, source), bench.peer(peer_job, source))


def cast(bench: Bench, dtype: str) -> Job:
    ours = bench.ferry("model.safetensors", "x.safetensors", "--dtype", dtype)
    return from_safetensors(bench, f"F32 to {dtype.upper()}", ours, "cast", dtype)


def reshard(bench: Bench) -> Job:
    ours = bench.ferry("sharded", "x/", "--max-shard-size", "500MB")
    bare = bench.bare("copy", "model.safetensors")
    return near_bare(bench, "resharding", ours, bare, bench.peer("reshard", "sharded"))


def transposed(bench: Bench) -> Job:
    contenders = [bench.ferry("transposed.pt", "x.safetensors"), bench.bare("copy", "transposed.pt")]
    if bench.with_peers:
        contenders.append(bench.peer("to-safetensors", "transposed.pt"))
    return Job("transposed matrices to safetensors", contenders, 2.0, 128 * MIB)


def ahead_of_megatensors(bench: Bench, compression: str) -> Job:
    ours = bench.ferry("sharded", "x/", "--to", "mega", "-o", f"compression={compression}")
    contenders = [ours, bench.peer(f"mega-{compression}", "sharded", "megatensors")]
    # It shows how much of the time is the machine's.
    contenders.append(bench.bare("copy", "model.safetensors"))
    return Job(f"a model folder to MEGA, compression {compression}", contenders, 1.0, 64 * MIB)


def mega(bench: Bench) -> Job:
    contenders = [bench.ferry("model.safetensors", "x.mega"), bench.bare("copy", "model.safetensors")]
    return Job("safetensors to MEGA with CRC-32", contenders, 1.2, 64 * MIB)


def listing(bench: Bench, count: int) -> Job:
    source = f"many-{count}.safetensors"
    ours = Contender("ferry", [BUILD / "bin/ferry", "inspect", bench.input(source)])
    contenders = [ours, bench.peer("list", source, "safetensors")]
    return Job(f"open and list {count:,} tensors", contenders, 1.0, 64 * MIB + 1024 * count)


def jobs(bench: Bench) -> Jobs:
    return {
        "zip": lambda: to_safetensors(bench, ".pt to safetensors, CRCs checked", "model.pt"),
        "one-tensor": lambda: to_safetensors(bench, "the same, all in one tensor", "one-tensor.pt"),
        "stream": lambda: to_safetensors(bench, "legacy stream to safetensors", "stream.pt"),
        "to-pt": lambda: from_safetensors(
            bench, "safetensors to .pt", bench.ferry("model.safetensors", "x.pt"), "copy", "to-torch"
        ),
        "reshard": lambda: reshard(bench),
        "bf16": lambda: cast(bench, "bf16"),
        "f16": lambda: cast(bench, "f16"),
        "transposed": lambda: transposed(bench),
        "mega": lambda: mega(bench),
        "mega-folder": lambda: ahead_of_megatensors(bench, "none"),
        "mega-zstd": lambda: ahead_of_megatensors(bench, "zstd"),
        "list-small": lambda: listing(bench, 50_000),
        "list": lambda: listing(bench, 200_000),
    }
