"""The `ferry` command, which the wheel carries inside the package."""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and a new program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "bin", "ferry"), ["ferry", *sys.argv[1:]])


if __name__ == "__main__":
    main()
