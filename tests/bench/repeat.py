"""Time a command that is too quick for one run. Prints the median seconds.

usage: repeat.py COMMAND...
"""

import json
import shlex
import subprocess
import sys
import tempfile

if __name__ == "__main__":
    with tempfile.NamedTemporaryFile() as results:
        options = ["--shell=none", "--warmup=20", "--runs=100", f"--export-json={results.name}"]
        subprocess.run(["hyperfine", *options, shlex.join(sys.argv[1:])], stdout=sys.stderr, check=True)
        print(json.load(results)["results"][0]["median"])
