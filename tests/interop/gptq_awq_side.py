"""Expands a file of 4-bit weights with GPTQModel or AutoAWQ. Prints its seconds, without the imports.

usage: gptq_awq_side.py gptq|awq SRC DST
"""

import importlib.util
import runpy
import sys
import time
from pathlib import Path

from safetensors.torch import load_file, save_file


def gptqmodel():
    from gptqmodel.nn_modules.qlinear.torch import TorchLinear

    def expand(stored):
        inputs, outputs = len(stored["g_idx"]), stored["qweight"].shape[1]
        layer = TorchLinear(4, inputs // len(stored["scales"]), False, False, inputs, outputs)
        layer.load_state_dict(stored)
        layer.optimized = True  # Otherwise it would call a compiler.
        layer.post_init()
        return layer.eval().dequantize_weight()

    return expand


def autoawq():
    # The package as a whole no longer imports beside transformers.
    package = Path(importlib.util.find_spec("awq").origin).parent
    dequantize = runpy.run_path(package / "utils/packing_utils.py")["dequantize_gemm"]
    return lambda stored: dequantize(**stored, bits=4, group_size=len(stored["qweight"]) // len(stored["scales"]))


if __name__ == "__main__":
    scheme, source, destination = sys.argv[1:]
    expand = {"gptq": gptqmodel, "awq": autoawq}[scheme]()
    start = time.perf_counter()
    tensors = load_file(source)
    for module in [name.removesuffix("qweight") for name in tensors if name.endswith(".qweight")]:
        stored = {name.removeprefix(module): tensors.pop(name) for name in list(tensors) if name.startswith(module)}
        tensors[f"{module}weight"] = expand(stored).T.contiguous()
    save_file(tensors, destination)
    print(time.perf_counter() - start)
