"""A GGUF file of one square matrix a layer, and dequantising with the gguf package, which prints its seconds.

usage: q4_k.py q4_k.gguf LAYERS PATH
       q4_k.py peer SRC DST
"""

import sys
import time

import gguf
import numpy as np
from safetensors.numpy import save_file

WIDTH = 4096
Q4_K = gguf.GGMLQuantizationType.Q4_K


def make(layers: int, path: str) -> None:
    """The package cannot quantise to Q4_K, so the blocks are random but for their two F16 scales."""
    generator = np.random.default_rng(0)
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[Q4_K]
    writer = gguf.GGUFWriter(path, "llama")
    for layer in range(layers):
        blocks = generator.integers(0, 256, (WIDTH * WIDTH // block_values, block_bytes), dtype=np.uint8)
        blocks[:, :4] = generator.uniform(1e-4, 1e-3, (len(blocks), 2)).astype(np.float16).view(np.uint8)
        writer.add_tensor(f"blk.{layer}.attn_q.weight", blocks.reshape(WIDTH, -1), raw_dtype=Q4_K)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def dequantise(source: str, destination: str) -> None:
    tensors = gguf.GGUFReader(source).tensors
    save_file({tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in tensors}, destination)


if __name__ == "__main__":
    if sys.argv[1] == "peer":
        start = time.perf_counter()
        dequantise(sys.argv[2], sys.argv[3])
        print(time.perf_counter() - start)
    else:
        make(int(sys.argv[2]), sys.argv[3])
