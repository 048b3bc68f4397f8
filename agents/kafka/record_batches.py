"""Reads the bytes of a fetch response: committed records only, in bounded memory, and past any batch that is faulty."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, dropwhile, islice
from typing import NamedTuple

from aiokafka.record.default_records import DefaultRecord, DefaultRecordBatch
from google_crc32c import value as compute_crc32c  # six times as fast as that of aiokafka

from driftwire.agents.kafka import record_formats
from driftwire.agents.kafka.compression import UnreadableBatchError
from driftwire.agents.kafka.record_formats import BATCH_PREFIX, LENGTH_END
from driftwire.models.stream.messages import UNKNOWN_EPOCH

CHUNK_LENGTH = 2048  # records; chosen by hand, so that their Python objects stay in the CPU cache
CHUNK_BYTES = 4 << 20  # chosen by hand: a chunk also ends with the batch that takes it past this decompressed size

_TRANSACTIONAL_MASK, _CONTROL_MASK = 0x10, 0x20
_unpack_header = struct.Struct(">qiibIhi").unpack_from  # the first fields of a `BatchHeader`
_CHECKSUM_END = 21  # the position in a batch from which its checksum counts
_ABORT_MARKER_KEY = b"\0\0\0\0"  # version 0, type 0


class RecordBatch(NamedTuple):
    """A batch as the broker sent it. It accounts for the offsets in [`start_offset`, `end_offset`)."""

    start_offset: int  # its records below this offset precede the fetch offset
    end_offset: int
    leader_epoch: int  # of the leader that appended it
    data: memoryview | None  # None for a control batch, or a batch of an aborted transaction
    is_corrupt: bool = False


class UnreadableRange(NamedTuple):
    """The offsets of a batch whose records cannot be read."""

    start_offset: int
    end_offset: int
    reason: str
    data: memoryview  # the whole batch


def split_batches(
    response: bytes, fetch_offset: int, aborted_transactions: Iterable[tuple[int, int]] = ()
) -> list[RecordBatch]:
    """Return the complete batches from `fetch_offset` on. An aborted transaction is a producer id and first offset."""
    upcoming_aborts = sorted(((offset, producer_id) for producer_id, offset in aborted_transactions), reverse=True)
    aborted_producers: set[int] = set()
    batches: list[RecordBatch] = []
    next_offset = fetch_offset
    view, position = memoryview(response), 0
    while True:
        special_mask = _CONTROL_MASK | (_TRANSACTIONAL_MASK if upcoming_aborts or aborted_producers else 0)
        position = _append_plain_batches(batches, view, position, next_offset, special_mask)
        next_offset = batches[-1].end_offset if batches else fetch_offset
        if (data := _slice_batch(view, position)) is None:
            return batches
        position += len(data)
        if not record_formats.has_valid_checksum(data):
            batch = _describe_corrupt_batch(data, next_offset)
        elif record_formats.is_legacy(data):
            batch = RecordBatch(next_offset, BATCH_PREFIX.unpack_from(data)[0] + 1, UNKNOWN_EPOCH, data)
        else:
            header = record_formats.parse_header(data)
            while upcoming_aborts and upcoming_aborts[-1][0] <= header.base_offset:
                aborted_producers.add(upcoming_aborts.pop()[1])
            is_control = header.attributes & _CONTROL_MASK
            is_aborted = header.attributes & _TRANSACTIONAL_MASK and header.producer_id in aborted_producers
            if is_control and is_aborted and _is_abort_marker(data):
                aborted_producers.remove(header.producer_id)
            batch = RecordBatch(
                max(header.base_offset, next_offset),
                header.base_offset + header.last_offset_delta + 1,
                header.leader_epoch,
                None if is_control or is_aborted else data,
            )
        if batch.end_offset > next_offset:
            batches.append(batch)
            next_offset = batch.end_offset


def read_chunks(
    batches: Iterable[RecordBatch], *, is_strict: bool = False
) -> Iterator[list[DefaultRecord] | UnreadableRange]:
    """Yield non-empty lists of records, and the ranges that cannot be read, in order of offset.

    `is_strict` avoids aiokafka's compiled parser, which does not check the order of a batch's offsets.
    """
    chunk: list[DefaultRecord] = []
    byte_count = 0
    for next_offset, end_offset, _, data, is_corrupt in batches:
        if data is None:
            continue
        try:
            if is_corrupt:
                raise UnreadableBatchError("does not match its checksum")
            decompressed = record_formats.decompress_batch(data)
            byte_count += len(decompressed)
            is_compiled = len(decompressed) <= record_formats.MAX_COMPILED_PARSER_BYTES
            is_compiled &= not (is_strict or record_formats.is_legacy(data))
            records = _open_records(data, decompressed, next_offset, is_compiled=is_compiled)
            while True:
                try:
                    chunk.extend(islice(records, CHUNK_LENGTH - len(chunk)))  # keeps the records before a failure
                except Exception:
                    next_offset = max(next_offset, chunk[-1].offset + 1) if chunk else next_offset
                    if not is_compiled:
                        raise
                    is_compiled = False
                    records = _open_records(data, decompressed, next_offset, is_compiled=False)
                    continue
                if len(chunk) < CHUNK_LENGTH:
                    break
                next_offset = chunk[-1].offset + 1
                yield chunk
                chunk, byte_count = [], len(decompressed)
        except UnreadableBatchError as error:
            if chunk:
                yield chunk
            chunk, byte_count = [], 0
            yield UnreadableRange(min(next_offset, end_offset - 1), end_offset, f"the record batch {error}", data)
        if chunk and byte_count > CHUNK_BYTES:
            yield chunk
            chunk, byte_count = [], 0
    if chunk:
        yield chunk


def _append_plain_batches(
    batches: list[RecordBatch], response: memoryview, position: int, next_offset: int, special_mask: int
) -> int:
    """Append the intact batches from `position` on that have no attribute of `special_mask`, and return their end.

    A producer may send a batch for each record, so this loop calls no Python function.
    """
    response_length, min_length = len(response), record_formats.HEADER.size
    while position + min_length <= response_length:
        base_offset, length, leader_epoch, magic, crc, attributes, last_delta = _unpack_header(response, position)
        end = position + LENGTH_END + length
        if (
            magic != record_formats.CURRENT_MAGIC
            or attributes & special_mask
            or not position + min_length <= end <= response_length
            or not next_offset <= base_offset <= base_offset + last_delta
            or compute_crc32c(response[position + _CHECKSUM_END : end]) != crc
        ):
            break
        next_offset = base_offset + last_delta + 1
        batches.append(
            tuple.__new__(RecordBatch, (base_offset, next_offset, leader_epoch, response[position:end], False))
        )
        position = end
    return position


def _slice_batch(response: memoryview, position: int) -> memoryview | None:
    """Return None at the end of `response`, which may hold part of a batch that the next fetch returns whole."""
    remainder = response[position:]
    if len(remainder) < LENGTH_END:
        return None
    size = LENGTH_END + int.from_bytes(remainder[LENGTH_END - 4 : LENGTH_END], signed=True)
    if size > len(remainder):
        return None
    return remainder[:size] if size >= BATCH_PREFIX.size else remainder  # after an invalid length, no boundary is known


def _describe_corrupt_batch(data: memoryview, next_offset: int) -> RecordBatch:
    """Trust the header's offsets only if its record count confirms them. Otherwise advance by one offset."""
    end_offset = next_offset + 1
    with suppress(struct.error):
        header = record_formats.parse_header(data)
        if header.magic == record_formats.CURRENT_MAGIC and header.record_count == header.last_offset_delta + 1:
            end_offset = max(end_offset, header.base_offset + header.record_count)
    return RecordBatch(next_offset, end_offset, UNKNOWN_EPOCH, data, is_corrupt=True)


def _is_abort_marker(batch: memoryview) -> bool:
    """The log cleaner can leave a control batch without its record."""
    with suppress(UnreadableBatchError):
        return any(record.key == _ABORT_MARKER_KEY for record in record_formats.parse_records(batch, batch))
    return False


def _open_records(
    batch: memoryview, decompressed: memoryview, start_offset: int, *, is_compiled: bool
) -> Iterator[DefaultRecord]:
    if is_compiled:
        compiled_batch = DefaultRecordBatch(decompressed)
        records = chain(compiled_batch)  # its own `__iter__` can be called only once
        if compiled_batch.base_offset >= start_offset:
            return records
    else:
        records = chain(record_formats.parse_records(batch, decompressed))
    return dropwhile(lambda record: record.offset < start_offset, records)
