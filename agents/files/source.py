"""Opens an input file, plain or gzip, and tells its format."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from driftwire.models.errors import DriftwireError

CSV_SUFFIXES = (".csv", ".tsv")
PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_UNSUPPORTED_SUFFIXES = (".xlsx", ".xls", ".ods", ".avro", ".zip", ".bz2", ".xz", ".zst")
_PARQUET_MAGIC = b"PAR1\x15"  # with the first byte of a page header, so that no text matches
_GZIP_MAGIC = b"\x1f\x8b"
_ERROR_CONTEXT_BYTES = 20  # quoted on each side of an encoding error


@dataclass
class InputFile:
    path: Path
    name: str  # in the origins of its records; a file in a directory of Parquet files has its relative path
    content: io.BufferedReader | gzip.GzipFile  # decompressed, and in UTF-8 if it is text
    _raw_file: io.BufferedReader

    @property
    def is_parquet(self) -> bool:
        return get_format(self.path) in PARQUET_SUFFIXES or _starts_with(self.content, _PARQUET_MAGIC)

    @property
    def is_seekable(self) -> bool:
        """Whether `content` has random access, unlike a pipe or a gzip file."""
        return self.content is self._raw_file and self._raw_file.seekable()

    @property
    def progress(self) -> float:
        """The fraction read so far. A pipe has no size, so its progress stays at zero."""
        size = os.fstat(self._raw_file.fileno()).st_size
        return min(self._raw_file.tell() / size, 1.0) if size and self._raw_file.seekable() else 0.0


def get_format(path: Path) -> str:
    """Return the suffix that names the format, such as `.csv` for `Tags.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_input_file(path: Path, directory: Path | None = None) -> Iterator[InputFile]:
    """An I/O, gzip or encoding error within the context becomes a `DriftwireError` that names the file."""
    if get_format(path) in _UNSUPPORTED_SUFFIXES:
        raise DriftwireError(f"cannot read {path}: save it as Parquet, or as JSON Lines or CSV, plain or gzip")
    name = str(Path(directory.resolve().name, path.relative_to(directory))) if directory else path.name
    name = name.encode(errors="replace").decode()  # a file name need not be UTF-8
    try:
        with path.open("rb") as raw_file:
            content = gzip.GzipFile(fileobj=raw_file) if _starts_with(raw_file, _GZIP_MAGIC) else raw_file
            if _starts_with(content, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):  # as Excel and PowerShell write it
                content = io.BufferedReader(pa.transcoding_input_stream(pa.PythonFile(content, "r"), "utf-16", "utf-8"))
            with content:
                yield InputFile(path, name, content, raw_file)
    except UnicodeDecodeError as error:
        start = max(error.start - _ERROR_CONTEXT_BYTES, 0)
        excerpt = error.object[start : error.end + _ERROR_CONTEXT_BYTES].decode(errors="replace")
        raise DriftwireError(f"{path} is not in the UTF-8 encoding, near {excerpt!r}: save it as UTF-8") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DriftwireError(f"{path} is a damaged or incomplete gzip file: {error}") from None
    except OSError as error:
        raise DriftwireError(f"cannot read {path}: {error.strerror or error}") from None


def _starts_with(content: io.BufferedReader | gzip.GzipFile, *prefixes: bytes) -> bool:
    return content.peek(max(map(len, prefixes))).startswith(prefixes)
