"""torch consolidates a distributed checkpoint. Prints the seconds that it took without the imports.

usage: peer_distributed.py FORMAT SRC DST
"""

import sys
import time
from pathlib import Path

from measure import THREADS
from torch.distributed.checkpoint import HuggingFaceStorageReader
from torch.distributed.checkpoint._consolidate_hf_safetensors import consolidate_safetensors_files
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save


def consolidate(source: str, destination: str) -> None:
    Path(destination).mkdir()
    names = HuggingFaceStorageReader(source).read_metadata().state_dict_metadata
    consolidate_safetensors_files(source, destination, dict.fromkeys(names, 1), num_threads=THREADS)


if __name__ == "__main__":
    start = time.perf_counter()
    (dcp_to_torch_save if sys.argv[1] == "dcp" else consolidate)(sys.argv[2], sys.argv[3])
    print(time.perf_counter() - start)
