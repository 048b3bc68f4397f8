"""Encodes Kafka record batches byte by byte, including those that no client would send, and generates logs of them."""

import gzip
import json
import struct
import zlib
from compression import zstd
from functools import partial
from typing import NamedTuple

from aiokafka import codec
from aiokafka.record.util import calc_crc32c, encode_varint

from tests.streams import START

CODECS = {  # name: (compression type, function)
    "none": (0, bytes),
    "gzip": (1, partial(gzip.compress, compresslevel=1)),
    "snappy": (2, partial(codec.snappy_encode, xerial_compatible=False)),
    "xerial": (2, codec.snappy_encode),
    "lz4": (3, partial(codec.lz4_encode, level=1)),
    "zstd": (4, zstd.compress),
}
ABORT_KEY, COMMIT_KEY = b"\0\0\0\0", b"\0\0\0\1"
APPEND_TIME = START * 1000 + 123
# Kafka timestamps, each with the time in microseconds that it means.
TIMES = {START * 10**exponent: START * 10**6 for exponent in (0, 3, 6, 9)} | {-1: None, 0: None, -(2**40): None}


class Record(NamedTuple):
    offset: int
    value: bytes | None
    key: bytes | None = None
    timestamp: int = START * 1000
    headers: tuple = ()  # with names as bytes


def encode_integer(value):
    output = bytearray()
    encode_varint(value, output.append)
    return bytes(output)


def encode_bytes(value):
    return encode_integer(-1) if value is None else encode_integer(len(value)) + value


def encode_records(base_offset, records):
    bodies = []
    for record in records:
        deltas = encode_integer(record.timestamp) + encode_integer(record.offset - base_offset)
        headers = encode_integer(len(record.headers)) + b"".join(map(encode_bytes, sum(record.headers, ())))
        bodies.append(b"\0" + deltas + encode_bytes(record.key) + encode_bytes(record.value) + headers)
    return b"".join(map(encode_bytes, bodies))


def encode_batch(
    base_offset,
    records,
    compression="none",
    *,
    payload=None,
    end_offset=None,
    leader_epoch=0,
    producer_id=-1,
    is_control=False,
    has_append_time=False,
):
    """`payload` replaces the compressed records. A batch with a `producer_id` is transactional."""
    compression_type, compress = CODECS[compression]
    if payload is None:
        payload = bytes(compress(encode_records(base_offset, records)))
    producer_id = 0 if is_control and producer_id < 0 else producer_id
    attributes = compression_type | has_append_time << 3 | (producer_id >= 0) << 4 | is_control << 5
    last_offset = end_offset - 1 if end_offset else records[-1].offset if records else base_offset
    fields = attributes, last_offset - base_offset, 0, APPEND_TIME, producer_id, 0, -1, len(records)
    body = struct.pack(">hiqqqhii", *fields) + payload
    return struct.pack(">qiibI", base_offset, len(body) + 9, leader_epoch, 2, calc_crc32c(body)) + body


def encode_legacy_message(magic, record, attributes=0):
    body = bytes([magic, attributes]) + (struct.pack(">q", record.timestamp) if magic else b"")
    for field in (record.key, record.value):
        body += struct.pack(">i", -1 if field is None else len(field)) + (field or b"")
    return struct.pack(">qiI", record.offset, len(body) + 4, zlib.crc32(body)) + body


def encode_legacy_batch(magic, records, compression):
    if compression == "none":
        return b"".join(encode_legacy_message(magic, record) for record in records)
    base_offset = records[0].offset if magic else 0  # format 1 has relative offsets
    messages = b"".join(
        encode_legacy_message(magic, each._replace(offset=each.offset - base_offset)) for each in records
    )
    compression_type, compress = CODECS[compression]
    return encode_legacy_message(magic, Record(records[-1].offset, bytes(compress(messages))), compression_type)


def compress_zeros(length):
    return zstd.compress(bytes(length))


class Log:
    """A partition's bytes, and what a reader of committed records must find in them."""

    def __init__(self):
        self.data = b""
        self.end_offset = 0
        self.records = []
        self.unreadable_offsets = []
        self.aborted_transactions = []
        self._next_offset = 0

    def create_prediction(self, skipped_offsets=0, **fields):
        """Only its Kafka record gives the prediction an id and a timestamp."""
        offset = max(self._next_offset, self.end_offset) + skipped_offsets
        self._next_offset = offset + 1
        return Record(offset, json.dumps({"model": "generated", "margin": offset % 7}).encode(), **fields)

    def append_bytes(self, data, records):
        self.data += data
        self.end_offset = records[-1].offset + 1

    def append_batch(self, records, compression="zstd", *, is_readable=True, **options):
        self.append_bytes(encode_batch(records[0].offset, records, compression, **options), records)
        if not is_readable:
            self.unreadable_offsets += range(records[0].offset, self.end_offset)
        elif options.get("has_append_time"):
            self.records += [record._replace(timestamp=APPEND_TIME) for record in records]
        else:
            self.records += records

    def append_control_batch(self, producer_id, key):
        """Without a `key` it is empty, as the log cleaner leaves it."""
        records = [Record(self.end_offset, bytes(6), key)] if key else []
        self.data += encode_batch(self.end_offset, records, producer_id=producer_id, is_control=True)
        self.end_offset += 1


def generate_log(random, batch_count, *, has_transactions=False):
    """Transactions need an index of the aborted ones, so a log for a real broker has only their empty markers."""
    log = Log()

    def choose_bytes():
        return random.choice([b"", b"\xff\xfe", b"\0", "é".encode(), random.randbytes(40)])

    def create_records(max_skipped_offsets=2, has_headers=True):
        return [
            log.create_prediction(
                random.randint(0, max_skipped_offsets),  # as compaction leaves them
                key=random.choice([None, choose_bytes()]),
                timestamp=random.choice(list(TIMES)),
                headers=tuple(
                    (choose_bytes(), random.choice([None, choose_bytes()]))
                    for _ in range(random.choice([0, 0, 0, 1, 3]) * has_headers)
                ),
            )
            for _ in range(random.randint(1, 6))
        ]

    for index in range(batch_count):
        compression = random.choice(list(CODECS))
        kinds = ["plain"] * 4 + ["legacy", "empty", "empty control", "garbage", "corrupt"]
        match random.choice(kinds + ["committed", "aborted"] * has_transactions):
            case "plain":
                log.append_batch(create_records(), compression, has_append_time=random.random() < 0.2)
            case "legacy":
                magic, records = random.randint(0, 1), create_records(has_headers=False)
                log.append_bytes(encode_legacy_batch(magic, records, compression.replace("zstd", "gzip")), records)
                log.records += records if magic else [record._replace(timestamp=-1) for record in records]
            case "empty":
                log.data += encode_batch(log.end_offset, [], end_offset=log.end_offset + 3)
                log.end_offset += 3
            case "empty control":
                log.append_control_batch(index % 3, None)
            case "garbage":
                log.append_batch(create_records(0), compression, payload=b"\xff" * 30, is_readable=False)
            case "corrupt":
                log.append_batch(create_records(0), compression, is_readable=False)
                log.data = log.data[:-1] + bytes([log.data[-1] ^ 1])
            case "committed":
                log.append_batch(create_records(), compression, producer_id=index % 3)
                log.append_control_batch(index % 3, COMMIT_KEY)
            case "aborted":
                records = create_records()
                log.aborted_transactions.append((index % 3, records[0].offset))
                log.append_bytes(encode_batch(records[0].offset, records, compression, producer_id=index % 3), records)
                log.append_batch(create_records(), compression)  # another producer's, inside the transaction
                log.append_control_batch(index % 3, ABORT_KEY)
    return log
