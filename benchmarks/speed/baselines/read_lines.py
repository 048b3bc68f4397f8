"""The lower bound on the CPU time for a file: only decodes each line."""

import sys
from pathlib import Path

import msgspec


def main(path):
    with path.open("rb") as lines:
        for line in lines:
            msgspec.json.decode(line)


main(Path(sys.argv[1]))
