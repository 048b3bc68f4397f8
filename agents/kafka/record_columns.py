"""Reads input records as columns, in parts of bounded size. They equal those of `read_chunks`, which is slower."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from aiokafka.record.default_records import DefaultRecord
from numpy.typing import NDArray

from driftwire.agents.kafka import record_batches, record_formats
from driftwire.agents.kafka import record_kernel as kernel
from driftwire.agents.kafka.compression import UnreadableBatchError
from driftwire.agents.kafka.record_batches import RecordBatch, UnreadableRange, read_chunks
from driftwire.models.decoding.binary_arrays import take_byte_ranges
from driftwire.models.decoding.raw import Headers

# Both chosen by hand.
MAX_PART_BYTES = 1 << 20  # of the values of several records. A batched response can give a row for every 2 bytes.
MAX_PART_LENGTH = 16_384


class RecordColumns(NamedTuple):
    """Consecutive records, at least one."""

    offsets: NDArray[np.int64]
    timestamps: NDArray[np.int64]
    values: pa.Array  # of `large_binary`, with null for a tombstone
    encoded_headers: pa.Array | None  # as in `EnvelopeColumns`
    get_headers: Callable[[int], Headers]


class _IndexedRecords(NamedTuple):
    data: bytes  # uncompressed batches
    rows: NDArray[np.int64]  # the kernel's index of them
    batch_count: int


def read_columns(batches: Iterable[RecordBatch]) -> Iterator[RecordColumns | UnreadableRange]:
    """Yield the records and the ranges that cannot be read, in order of offset."""
    batches = [batch for batch in batches if batch.data is not None]
    start = 0
    while start < len(batches) and (indexed := _index_batches(islice(batches, start, None))):
        data, rows, batch_count = indexed
        for part in _split_by_size(rows[:, kernel.VALUE_END] - rows[:, kernel.VALUE_START]):
            yield _slice_records(data, rows[part])
        start += batch_count
    for chunk in read_chunks(batches[start:], is_strict=True):
        if isinstance(chunk, UnreadableRange):
            yield chunk
        else:
            parts = _split_by_size(np.array([len(record.value or b"") for record in chunk]))
            yield from (_convert_records(chunk[part]) for part in parts)


def _index_batches(batches: Iterable[RecordBatch]) -> _IndexedRecords | None:
    """Take the first `CHUNK_BYTES` or so of `batches`. Return None if one of those is damaged or irregular."""
    contents, ends, start_offsets, byte_count = [], [], [], 0
    for start_offset, _, _, data, is_corrupt in batches:
        if is_corrupt or data is None or record_formats.is_legacy(data):
            return None
        try:
            content = record_formats.decompress_current_batch(data)
        except UnreadableBatchError:
            return None
        if len(content) > record_formats.MAX_COMPILED_PARSER_BYTES:
            return None
        byte_count += len(content)
        contents.append(content)
        ends.append(byte_count)
        start_offsets.append(start_offset)
        if byte_count > record_batches.CHUNK_BYTES:
            break
    joined = b"".join(contents)
    rows = np.empty((byte_count // kernel.MIN_RECORD_BYTES, kernel.COLUMN_COUNT), np.int64)
    count = kernel.index_records(np.frombuffer(joined, np.uint8), np.array(ends), np.array(start_offsets), rows)
    return None if count == kernel.MALFORMED else _IndexedRecords(joined, rows[:count], len(contents))


def _split_by_size(value_lengths: NDArray[np.int64]) -> Iterator[slice]:
    """Yield parts within the limits. They have about equal sizes, since a short one would be slow to decode."""
    ends = np.maximum(value_lengths, MAX_PART_BYTES // MAX_PART_LENGTH).cumsum()
    start, byte_count = 0, 0
    while start < len(ends):
        remaining_bytes = int(ends[-1]) - byte_count
        part_bytes = remaining_bytes / math.ceil(remaining_bytes / MAX_PART_BYTES)
        end = int(ends.searchsorted(byte_count + part_bytes)) + 1
        end -= end > start + 1 and ends[end - 1] - byte_count > MAX_PART_BYTES
        yield slice(start, end)
        start, byte_count = end, int(ends[end - 1])


def _slice_records(data: bytes, rows: NDArray[np.int64]) -> RecordColumns:
    def get_headers(index: int) -> Headers:
        if not has_headers:
            return []
        start, end = rows[index, kernel.RECORD_START], rows[index, kernel.RECORD_END]
        return record_formats.parse_record_headers(data[start:end])

    value_ends, record_ends = rows[:, kernel.VALUE_END], rows[:, kernel.RECORD_END]
    values = take_byte_ranges(data, rows[:, kernel.VALUE_START], value_ends, rows[:, kernel.IS_TOMBSTONE] > 0)
    has_headers = (record_ends - value_ends).max() > 1  # their count takes one byte
    encoded_headers = take_byte_ranges(data, value_ends, record_ends) if has_headers else None
    return RecordColumns(rows[:, kernel.OFFSET], rows[:, kernel.TIMESTAMP], values, encoded_headers, get_headers)


def _convert_records(records: list[DefaultRecord]) -> RecordColumns:
    headers = [record.headers for record in records]
    return RecordColumns(
        np.array([record.offset for record in records], np.int64),
        np.array([record.timestamp or 0 for record in records], np.int64),
        pa.array([record.value for record in records], pa.large_binary()),
        pa.array(map(msgspec.msgpack.encode, headers), pa.large_binary()) if any(headers) else None,
        headers.__getitem__,
    )
