"""Splits a JSON Lines file into values, a block at a time."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.agents.files.record_blocks import RecordBlock
from driftwire.agents.files.source import InputFile
from driftwire.models.batches import Stream
from driftwire.models.decoding.binary_arrays import take_byte_ranges
from driftwire.models.decoding.decoder import Decoder
from driftwire.models.decoding.limits import MAX_RECORD_BYTES
from driftwire.models.decoding.raw import DecodedBatch, Positions
from driftwire.models.errors import DriftwireError

_BLOCK_BYTES = 2**21  # measured: it amortises the fixed cost of a batch better than 2**19 or 2**20
_WHOLE_FILE_BLOCK_LINES = 8192  # chosen by hand
_MULTILINE_JSON = re.compile(rb'\s*(\[\s*\n\s*[\[{]|\{ *\n[ \t]*"|\[ *\{[^\n]*\}, *\n)')
_ARRAY_START = re.compile(rb"\s*(\[\s*\n\s*\{|\[ *\{[^\n]*\}, *\r?\n)")  # a one-line array is one batched record
_CARRIAGE_RETURN_LINES = re.compile(rb"[^\n\r]*\}\r[^\n]")
_MAX_WHOLE_FILE_BYTES = 64 << 20  # chosen by hand, since such a file is held in memory
_SNIFF_BYTES = 10_000  # the prefix in which multi-line JSON is detected; chosen by hand


@dataclass
class JsonRecordBlock(RecordBlock):
    values: pa.Array

    def decode(self, now: int) -> DecodedBatch:
        return self.decoder.decode(self.stream, self.values, self.create_envelopes(), now)

    def encode_records(self, positions: Positions) -> list[bytes]:
        return list(self.values.take(positions).to_pylist())


def read_json_blocks(file: InputFile, stream: Stream, decoder: Decoder) -> Iterator[RecordBlock]:
    for line_numbers, values in read_line_blocks(file):
        yield JsonRecordBlock(decoder, stream, file.name, line_numbers, file.progress, values)


def read_line_blocks(file: InputFile) -> Iterator[tuple[NDArray[np.int64], pa.Array]]:
    """Yield line numbers and lines, without the blank ones. An array's elements count as its lines."""
    prefix = file.content.peek(_SNIFF_BYTES)[:_SNIFF_BYTES].removeprefix(codecs.BOM_UTF8)
    if _ARRAY_START.match(prefix) or _CARRIAGE_RETURN_LINES.match(prefix):
        numbered_lines = [(number, line) for number, line in enumerate(_split_whole_file(file), 1) if line.strip()]
        for block_lines in batched(numbered_lines, _WHOLE_FILE_BLOCK_LINES, strict=False):
            line_numbers, values = zip(*block_lines, strict=True)
            yield np.array(line_numbers), pa.array(values, pa.large_binary())
        return
    first_line_number = 1
    while block := _read_block(file):
        if first_line_number == 1:
            block = block.removeprefix(codecs.BOM_UTF8)
            if _MULTILINE_JSON.match(block[:_SNIFF_BYTES]):
                raise DriftwireError(f"{file.path} spreads its JSON over many lines: write one record per line")
        line_count, line_indices, lines = _split_lines(block)
        if len(lines):
            yield first_line_number + line_indices, lines
        first_line_number += line_count


def _split_lines(block: bytes) -> tuple[int, NDArray[np.int64], pa.Array]:
    """Return the number of lines, and the indices and contents of those that are not blank."""
    data = np.frombuffer(block if block.endswith(b"\n") else block + b"\n", np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    starts = np.concatenate([[0], ends[:-1] + 1])
    is_kept = data[starts] > ord(" ")
    for index in np.flatnonzero(~is_kept).tolist():
        is_kept[index] = bool(block[starts[index] : ends[index]].strip())
    return len(ends), np.flatnonzero(is_kept), take_byte_ranges(block, starts[is_kept], ends[is_kept])


def _split_whole_file(file: InputFile) -> list[bytes]:
    """Return the elements of a JSON array, or the lines of a file that ends them with a carriage return alone."""
    content = file.content.read(_MAX_WHOLE_FILE_BYTES + 1)
    if len(content) > _MAX_WHOLE_FILE_BYTES:
        raise DriftwireError(f"{file.path} is over {_MAX_WHOLE_FILE_BYTES >> 20} MiB: write one record per line")
    content = content.removeprefix(codecs.BOM_UTF8)
    if not _ARRAY_START.match(content):
        return content.splitlines()
    try:
        return list(map(bytes, msgspec.json.decode(content, type=list[msgspec.Raw])))
    except msgspec.DecodeError as error:
        raise DriftwireError(f"{file.path} is not one JSON array ({error}): write one record per line") from None


def _read_block(file: InputFile) -> bytes:
    """Read up to the end of a line. An oversized line is truncated, but stays long enough to be rejected."""
    block = file.content.read(_BLOCK_BYTES)
    remainder = file.content.readline(MAX_RECORD_BYTES + len(b"\r\n"))
    block += remainder
    while remainder and not remainder.endswith(b"\n"):
        remainder = file.content.readline(MAX_RECORD_BYTES)
    return block.replace(b"\r\n", b"\n") if b"\r" in block else block
