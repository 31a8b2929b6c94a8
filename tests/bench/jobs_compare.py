"""Comparing and hashing."""

from measure import BUILD, MIB, Bench, Command, Contender, Job, Jobs


def ours(*arguments: str, inputs: Command) -> Contender:
    return Contender("ferry", [BUILD / "bin/ferry", *arguments, *inputs])


def diff(bench: Bench) -> Job:
    model = bench.input("model.safetensors")
    other = bench.input("model.pt")
    contenders = [ours("diff", inputs=[other, model]), Contender("cksum of both", ["cksum", other, model])]
    return Job("diff of .pt and safetensors, CRCs checked", contenders, 1.0, 64 * MIB)


def digest(bench: Bench) -> Job:
    model = bench.input("model.safetensors")
    contenders = [ours("inspect", "--hash", inputs=[model]), Contender("openssl sha256", ["openssl", "sha256", model])]
    return Job("inspect --hash", contenders, 1.0, 64 * MIB)


def jobs(bench: Bench) -> Jobs:
    return {"diff": lambda: diff(bench), "hash": lambda: digest(bench)}
