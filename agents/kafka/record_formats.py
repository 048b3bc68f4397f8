"""Parses the records of one batch, in each of Kafka's formats: https://kafka.apache.org/documentation/#messageformat

`record_kernel` or aiokafka's compiled parser reads nearly every batch. The parsers here read those on which they fail.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from aiokafka.record.default_records import DefaultRecord, DefaultRecordBatch

from driftwire.agents.kafka.compression import UnreadableBatchError, decompress_payload

# Every format starts with an offset, the length of the rest, a 4-byte field and the format's version ("magic").
BATCH_PREFIX = struct.Struct(">qiib")
LENGTH_END = 12  # the position from which that length counts
CURRENT_MAGIC = 2
MAX_HEADER_COUNT = 4 << 20  # in one batch; chosen by hand, since a 2-byte header takes 64 bytes of memory
MAX_COMPILED_PARSER_BYTES = 2 * MAX_HEADER_COUNT  # a batch of this size cannot exceed that limit

_MAGIC_POSITION = 16
HEADER = struct.Struct(">qiibIhiqqqhii")
_CODEC_POSITION = 22  # the low byte of the attributes
_CODEC_MASK, _LOG_APPEND_TIME_MASK = 0x07, 0x08
_MAX_VARINT_BITS = 70
_NO_TIMESTAMP = -1


class BatchHeader(NamedTuple):
    """Of the current format."""

    base_offset: int
    length: int
    leader_epoch: int
    magic: int
    crc: int
    attributes: int
    last_offset_delta: int
    base_timestamp: int
    max_timestamp: int
    producer_id: int
    producer_epoch: int
    base_sequence: int
    record_count: int


_SINGLE_RECORD_HEADER = HEADER.pack(*BatchHeader(*[0] * 13)._replace(magic=CURRENT_MAGIC, record_count=1))


def parse_header(batch: memoryview) -> BatchHeader:
    return BatchHeader(*HEADER.unpack_from(batch))


def is_legacy(batch: memoryview) -> bool:
    """Brokers before Kafka 0.11 wrote the legacy formats, and later ones serve those logs unchanged."""
    return batch[_MAGIC_POSITION] < CURRENT_MAGIC


def has_valid_checksum(batch: memoryview) -> bool:
    if len(batch) <= _MAGIC_POSITION:
        return False
    if is_legacy(batch):
        return zlib.crc32(batch[_MAGIC_POSITION:]) == int.from_bytes(batch[LENGTH_END:_MAGIC_POSITION])
    return len(batch) >= HEADER.size and bool(DefaultRecordBatch(batch).validate_crc())


def decompress_batch(batch: memoryview) -> memoryview:
    """Return the batch without compression. For a legacy format, that is a sequence of messages."""
    if is_legacy(batch):
        return _decompress_legacy_batch(batch)
    return decompress_current_batch(batch)


def decompress_current_batch(batch: memoryview) -> memoryview:
    if not (codec_id := batch[_CODEC_POSITION] & _CODEC_MASK):
        return batch
    header = bytearray(batch[: HEADER.size])
    header[_CODEC_POSITION] &= ~_CODEC_MASK
    return memoryview(b"".join((header, decompress_payload(codec_id, batch[HEADER.size :]))))


def parse_records(batch: memoryview, decompressed: memoryview) -> Iterator[DefaultRecord]:
    """Yield the records of `batch` until one is malformed. Bytes of a header's name that are not UTF-8 are replaced."""
    try:
        if is_legacy(batch):
            yield from _parse_legacy_records(batch, decompressed)
        else:
            yield from _parse_current_records(decompressed)
    except IndexError, OverflowError, struct.error:
        raise UnreadableBatchError("has a malformed record") from None


def parse_record_headers(record: bytes) -> list[tuple[str, bytes | None]]:
    """`record` is one well-formed record of the current format, whose headers have ASCII names."""
    return next(iter(DefaultRecordBatch(_SINGLE_RECORD_HEADER + record))).headers  # type: ignore[no-any-return]


class _Cursor:
    """Every read raises `IndexError` at the end of the data."""

    def __init__(self, data: memoryview, position: int = 0) -> None:
        self.data, self.position = data, position

    def read_bytes(self, length: int) -> memoryview:
        start, self.position = self.position, self.position + length
        if not start <= self.position <= len(self.data):
            raise IndexError(length)
        return self.data[start : self.position]

    def read_nullable_bytes(self, length: int) -> bytes | None:
        return None if length < 0 else self.read_bytes(length).tobytes()

    def read_integer(self, length: int) -> int:
        return int.from_bytes(self.read_bytes(length), signed=True)

    def read_varint(self) -> int:
        value = 0
        for shift in range(0, _MAX_VARINT_BITS, 7):
            byte = self.data[self.position]
            self.position += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return (value >> 1) ^ -(value & 1)  # zigzag encoding
        raise OverflowError(value)


def _parse_current_records(batch: memoryview) -> Iterator[DefaultRecord]:
    header, records = parse_header(batch), _Cursor(batch, HEADER.size)
    has_append_time = bool(header.attributes & _LOG_APPEND_TIME_MASK)
    total_header_count, offset_delta = 0, -1
    for _ in range(header.record_count):
        cursor = _Cursor(records.read_bytes(records.read_varint()), position=1)  # after the unused attributes
        create_time = header.base_timestamp + cursor.read_varint()
        previous_delta, offset_delta = offset_delta, cursor.read_varint()
        if not previous_delta < offset_delta <= header.last_offset_delta:
            raise UnreadableBatchError("has a record whose offset is out of order")
        key = cursor.read_nullable_bytes(cursor.read_varint())
        value = cursor.read_nullable_bytes(cursor.read_varint())
        header_count = max(cursor.read_varint(), 0)
        total_header_count += header_count
        if total_header_count > MAX_HEADER_COUNT:
            raise UnreadableBatchError(f"is over the limit of {MAX_HEADER_COUNT:,} headers")
        headers = []
        for _ in range(header_count):
            name = str(cursor.read_bytes(cursor.read_varint()), errors="replace")
            headers.append((name, cursor.read_nullable_bytes(cursor.read_varint())))
        timestamp = header.max_timestamp if has_append_time else create_time
        yield DefaultRecord(header.base_offset + offset_delta, timestamp, has_append_time, key, value, headers)
    if records.position < len(batch):
        raise UnreadableBatchError(f"has more data than its {header.record_count:,} records")


class _LegacyMessage(NamedTuple):
    offset: int
    attributes: int
    timestamp: int
    key: bytes | None
    value: bytes | None


def _parse_legacy_messages(data: memoryview) -> Iterator[_LegacyMessage]:
    messages = _Cursor(data)
    while messages.position < len(data):
        offset = messages.read_integer(8)
        cursor = _Cursor(messages.read_bytes(messages.read_integer(4)), position=4)  # after the checksum
        magic, attributes = cursor.read_bytes(2)
        timestamp = cursor.read_integer(8) if magic else _NO_TIMESTAMP
        key = cursor.read_nullable_bytes(cursor.read_integer(4))
        yield _LegacyMessage(offset, attributes, timestamp, key, cursor.read_nullable_bytes(cursor.read_integer(4)))


def _decompress_legacy_batch(batch: memoryview) -> memoryview:
    try:
        wrapper = next(_parse_legacy_messages(batch))
    except IndexError:
        raise UnreadableBatchError("has a malformed record") from None
    codec_id = wrapper.attributes & _CODEC_MASK
    return memoryview(decompress_payload(codec_id, memoryview(wrapper.value or b""))) if codec_id else batch


def _parse_legacy_records(batch: memoryview, messages: memoryview) -> Iterator[DefaultRecord]:
    """The wrapper has the last message's absolute offset. The messages' own offsets may be relative."""
    wrapper = next(_parse_legacy_messages(batch))
    has_append_time = bool(wrapper.attributes & _LOG_APPEND_TIME_MASK)
    base_offset = wrapper.offset - max((message.offset for message in _parse_legacy_messages(messages)), default=0)
    for message in _parse_legacy_messages(messages):
        timestamp = wrapper.timestamp if has_append_time else message.timestamp
        yield DefaultRecord(base_offset + message.offset, timestamp, has_append_time, message.key, message.value, [])
