"""zero_to_fp32 consolidates a ZeRO checkpoint. Prints the seconds that it took without the imports.

usage: peer_zero.py SRC DST
"""

import importlib
import sys
import time

from measure import HERE

if __name__ == "__main__":
    sys.path.append(str(HERE.parent / "interop"))
    sys.path.append(str(importlib.import_module("apart").installed("deepspeed")))
    from deepspeed.utils.zero_to_fp32 import convert_zero_checkpoint_to_fp32_state_dict

    start = time.perf_counter()
    convert_zero_checkpoint_to_fp32_state_dict(sys.argv[1], sys.argv[2], safe_serialization=True)
    print(time.perf_counter() - start)
