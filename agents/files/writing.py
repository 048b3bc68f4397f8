"""Writes output files atomically, so that an interrupted command leaves no partial file."""

import gzip
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from driftwire.agents.files.source import CSV_SUFFIXES, PARQUET_SUFFIXES, get_format
from driftwire.models.errors import DriftwireError


def write_lines(blocks: Iterable[bytes], output_path: Path | None) -> None:
    """Write to `output_path`, compressed if its name ends in `.gz`, or to standard output if it is None."""
    if output_path is None:
        sys.stdout.buffer.writelines(blocks)
        sys.stdout.buffer.flush()
        return
    if get_format(output_path) in (*CSV_SUFFIXES, *PARQUET_SUFFIXES):
        raise DriftwireError(f"the records are JSON Lines, so end the name of {output_path} in .jsonl or .jsonl.gz")
    if output_path.suffix.lower() == ".gz":
        blocks = (gzip.compress(block, compresslevel=1, mtime=0) for block in blocks)
    with open_atomically(output_path) as file:
        file.writelines(blocks)


def check_output_is_not_input(output_path: Path, input_paths: Iterable[Path | None]) -> None:
    if output_path.exists() and any(path and path.exists() and output_path.samefile(path) for path in input_paths):
        raise DriftwireError(f"{output_path} is one of the inputs; choose another file for --out")


@contextmanager
def open_atomically(path: Path) -> Iterator[BinaryIO]:
    if path.exists() and not path.is_file():  # a pipe or a device is written to, never replaced
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".unfinished-") as temporary_directory:
        temporary_path = Path(temporary_directory, path.name)
        with temporary_path.open("wb") as file:
            yield file
        temporary_path.replace(path)
