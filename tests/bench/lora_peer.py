"""PEFT's load, merge and save. Prints the seconds that they took without the imports.

usage: lora_peer.py FOLDER DST
"""

import sys
import time

from peft import PeftModel
from transformers import LlamaForCausalLM

if __name__ == "__main__":
    start = time.perf_counter()
    base = LlamaForCausalLM.from_pretrained(f"{sys.argv[1]}/base", dtype="auto")
    PeftModel.from_pretrained(base, f"{sys.argv[1]}/adapter").merge_and_unload().save_pretrained(sys.argv[2])
    print(time.perf_counter() - start)
