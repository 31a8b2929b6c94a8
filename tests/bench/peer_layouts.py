"""transformers fuses a model's experts as it loads them, and saves them so. Prints its seconds, without the imports.

usage: peer_layouts.py FOLDER DST
"""

import sys
import time

from transformers import Qwen3MoeForCausalLM

if __name__ == "__main__":
    start = time.perf_counter()
    model = Qwen3MoeForCausalLM.from_pretrained(sys.argv[1], dtype="auto")
    model.save_pretrained(sys.argv[2], save_original_format=False)
    print(time.perf_counter() - start)
