"""From a BF16 model folder to a GGUF model, as it is and quantised."""

import shlex
import sys
from pathlib import Path

from measure import MIB, THREADS, Bench, Command, Contender, Job, Jobs

MOST_BYTES = 128 * MIB


def made(bench: Bench, name: str) -> Path:
    return bench.input(name, "inputs_llama_cpp.py")


def ours(bench: Bench, mix: str) -> Contender:
    made(bench, "llama-bf16")
    return bench.ferry("llama-bf16", "x.gguf", "--quantize", mix)


def script(bench: Bench, output: Path, dtype: str) -> Command:
    path = made(bench, "llama.cpp-script") / "convert_hf_to_gguf.py"
    return [sys.executable, path, made(bench, "llama-bf16"), "--outfile", output, "--outtype", dtype]


def quantiser(bench: Bench, source: Path) -> Command:
    return [made(bench, "llama.cpp-programs") / "llama-quantize", source, bench.out / "peer", "Q4_K_M", str(THREADS)]


def bf16(bench: Bench) -> Job:
    made(bench, "llama-bf16")
    contenders = [bench.ferry("llama-bf16", "x.gguf"), bench.bare("copy", "llama-bf16/model.safetensors")]
    if bench.with_peers:
        contenders.append(Contender("llama.cpp's script", script(bench, bench.out / "peer", "bf16"), is_slow=True))
    return Job("a BF16 Llama to a BF16 GGUF model", contenders, 1.5, MOST_BYTES)


def q8_0(bench: Bench) -> Job:
    contenders = [ours(bench, "Q8_0"), bench.bare("copy", "llama-bf16/model.safetensors")]
    if bench.with_peers:
        contenders.append(Contender("llama.cpp's script", script(bench, bench.out / "peer", "q8_0"), is_slow=True))
    return Job("a BF16 Llama to Q8_0", contenders, 2, MOST_BYTES)


def beside_quantiser(bench: Bench) -> Job:
    contender = ours(bench, "Q4_K_M")
    made(bench, "llama.cpp-script")
    peer = Contender("llama-quantize alone", quantiser(bench, made(bench, "llama-bf16.gguf")), is_slow=True)
    return Job("a BF16 Llama to Q4_K_M", [contender, peer], 0.166, MOST_BYTES)


def beside_both_steps(bench: Bench) -> Job:
    between = bench.out / "bf16.gguf"
    steps = " && ".join(
        shlex.join(map(str, one)) for one in (script(bench, between, "bf16"), quantiser(bench, between))
    )
    peer = Contender("the script and llama-quantize", ["sh", "-c", steps], is_slow=True)
    return Job("a BF16 Llama to Q4_K_M", [ours(bench, "Q4_K_M"), peer], 0.1, MOST_BYTES)


def jobs(bench: Bench) -> Jobs:
    return {
        "gguf-bf16": lambda: bf16(bench),
        "q8_0": lambda: q8_0(bench),
        "q4_k_m": lambda: beside_quantiser(bench),
        "q4_k_m-steps": lambda: beside_both_steps(bench),
    }
