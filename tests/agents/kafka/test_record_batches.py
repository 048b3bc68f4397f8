"""Seeded fuzzing of everything that surrounds a record's value, from a fetch response's bytes to decoded rows."""

import json
from random import Random

import pytest
from aiokafka import TopicPartition

from driftwire.agents.kafka import compression, record_batches, record_columns, record_formats, topic_decoder
from driftwire.agents.kafka.record_batches import UnreadableRange, read_chunks, split_batches
from driftwire.agents.worker import input_decoding
from driftwire.agents.worker.faust_patches import fetcher
from driftwire.agents.worker.faust_patches.fetcher import FetchedBatch
from driftwire.models.decoding.decoder import Decoder
from tests.agents.kafka.raw_batches import (
    APPEND_TIME,
    CODECS,
    TIMES,
    Record,
    encode_batch,
    encode_records,
    generate_log,
)

DECODER = Decoder()
NOW = 1_800_000_000_000_000


def fetch_bytes(data, fetch_offset=0, aborted_transactions=()):
    batches = split_batches(data, fetch_offset, aborted_transactions)
    return FetchedBatch(TopicPartition("t", 0), fetch_offset, batches[-1].end_offset, batches, generation_id=1)


def decode_segments(batch):
    segments = list(input_decoding.decode_segments(topic_decoder.TopicDecoder("predictions", DECODER), batch))
    assert [segment.end_offset == batch.end_offset for segment in segments] == [False] * (len(segments) - 1) + [True]
    return segments


def list_lost_offsets(segments):
    ranges = [lost for segment in segments for lost in segment.lost_ranges]
    return [offset for lost in ranges for offset in range(lost.start_offset, lost.end_offset)]


@pytest.mark.parametrize("seed", range(20))
def test_every_committed_record_of_a_generated_log_is_read_once(seed, monkeypatch):
    random = Random(seed)
    monkeypatch.setattr(record_batches, "CHUNK_LENGTH", random.choice([1, 3, 2048]))
    monkeypatch.setattr(record_formats, "MAX_COMPILED_PARSER_BYTES", random.choice([0, 10**6, 10**6]))
    monkeypatch.setattr(input_decoding, "MAX_SEGMENT_BYTES", random.choice([2000, 10**6]))
    monkeypatch.setattr(record_columns, "MAX_PART_BYTES", random.choice([100, 10**6]))
    monkeypatch.setattr(topic_decoder, "get_current_time", lambda: NOW)
    log = generate_log(random, batch_count=60, has_transactions=True)
    fetch_offset = random.choice(log.records[:20]).offset
    partial_batch = encode_batch(log.end_offset, [log.create_prediction()])[: random.randrange(70)]
    batch = fetch_bytes(
        log.data[find_batch_position(log.data, fetch_offset) :] + partial_batch,
        fetch_offset,
        [*log.aborted_transactions[count_ended_transactions(log, fetch_offset) :]],
    )
    expected = [record for record in log.records if record.offset >= fetch_offset]

    assert batch.end_offset == log.end_offset
    assert [(each.offset, each.key, each.value, each.headers) for each in batch.iterate_records()] == [
        (each.offset, each.key, each.value, [(name.decode(errors="replace"), value) for name, value in each.headers])
        for each in expected
    ]
    segments = decode_segments(batch)
    times = TIMES | {APPEND_TIME: APPEND_TIME * 1000}
    rows = [row for segment in segments for row in segment.concat_rows().to_pylist()]
    assert [(row["id"], row["time"]) for row in rows] == [
        (f"t/0/{record.offset}", times[record.timestamp] or NOW) for record in expected
    ]
    assert list_lost_offsets(segments) == [offset for offset in log.unreadable_offsets if offset >= fetch_offset]


def find_batch_position(data, offset):
    """Return the byte position at which a broker starts its response."""
    position = 0
    while True:
        end = position + 12 + int.from_bytes(data[position + 8 : position + 12])
        if split_batches(data[:end], 0)[-1].end_offset > offset:
            return position
        position = end


def count_ended_transactions(log, offset):
    """An aborted transaction's marker follows the next readable batch."""
    end_offsets = [batch.end_offset for batch in split_batches(log.data, 0, log.aborted_transactions) if batch.data]
    return sum(min(end for end in end_offsets if end > start) <= offset for _, start in log.aborted_transactions)


@pytest.mark.parametrize("seed", range(10))
def test_a_mutated_batch_never_affects_the_next(seed):
    """Half the mutations keep a valid checksum, as a faulty producer's would."""
    random = Random(seed)
    value = b'{"model": "m", "margin": 1}'
    records = [Record(offset, value, b"key", headers=((b"name", b"value"),)) for offset in range(5)]
    for _ in range(60):
        name = random.choice(list(CODECS))
        target = random.choice(["records", "payload", "batch", "batch"])

        def mutate(data, part, start=0, target=target):
            data = bytearray(data)
            for _ in range(random.randint(1, 3) * (part == target)):
                data[random.randrange(start, len(data))] = random.choice([0, 1, 0x7F, 0xFF, random.randrange(256)])
            return bytes(data)

        payload = mutate(bytes(CODECS[name][1](mutate(encode_records(0, records), "records"))), "payload")
        data = mutate(encode_batch(0, records, name, payload=payload), "batch", start=16)
        segments = decode_segments(fetch_bytes(data + encode_batch(5, [Record(5, b'{"model": "next", "margin": 1}')])))
        rows = [row for segment in segments for row in segment.concat_rows().to_pylist()]
        assert (rows[-1]["model"], rows[-1]["offset"]) == ("next", 5)
        offsets = [row["offset"] for row in rows]
        assert offsets == sorted(set(offsets))
        assert len(rows) + sum(segment.tombstone_count for segment in segments) == 6 or list_lost_offsets(segments)


@pytest.mark.parametrize("seed", range(3))
def test_the_kernel_reads_what_the_strict_parser_reads(seed, monkeypatch):
    """Half the fetches have a mutated byte under a valid checksum. The kernel must take all the others."""
    random = Random(seed)
    monkeypatch.setattr(record_batches, "CHUNK_BYTES", 300)
    monkeypatch.setattr(record_columns, "MAX_PART_BYTES", 200)
    monkeypatch.setattr(record_columns, "MAX_PART_LENGTH", 4)

    def draw_bytes():
        return random.choice([None, b"", random.randbytes(3), random.randbytes(130)])

    for is_mutated in [False, True] * 60:
        data = b""
        for base_offset in range(0, 40, 10):
            records = [
                Record(offset, draw_bytes(), draw_bytes(), random.choice(list(TIMES)), headers)
                for offset in sorted(random.sample(range(base_offset, base_offset + 10), random.randint(1, 4)))
                for headers in [((b"name", draw_bytes()),) * random.choice([0, 0, 1, 2])]
            ]
            payload, name = bytearray(encode_records(base_offset, records)), random.choice(["none", "lz4"])
            if is_mutated and base_offset == 10:
                payload[random.randrange(len(payload)) % 16] = random.choice([0, 1, 2, 0x7F, 0x80, 0xFF])
            payload = bytes(CODECS[name][1](bytes(payload)))
            data += encode_batch(base_offset, records, name, payload=payload, has_append_time=random.random() < 0.2)
        batches, expected, actual = split_batches(data, random.randrange(10)), [], []
        for chunk in read_chunks(batches, is_strict=True):
            is_lost = isinstance(chunk, UnreadableRange)
            expected += [chunk] if is_lost else [(r.offset, r.timestamp, r.value, r.headers) for r in chunk]
        with monkeypatch.context() as patch:
            if not is_mutated:
                patch.delattr(record_formats, "parse_records")
            for part in record_columns.read_columns(batches):
                if isinstance(part, UnreadableRange):
                    actual.append(part)
                    continue
                values = part.values.to_pylist()
                assert len(values) == 1 or sum(map(len, filter(None, values))) <= 200
                headers = map(part.get_headers, range(len(values)))
                actual += zip(part.offsets.tolist(), part.timestamps.tolist(), values, headers, strict=True)
        assert actual == expected


@pytest.mark.parametrize("name", sorted(CODECS.keys() - {"none"}))
def test_a_batch_that_expands_beyond_the_limit_is_refused(name, monkeypatch):
    monkeypatch.setattr(compression, "MAX_DECOMPRESSED_BYTES", 100_000)
    data = encode_batch(0, [Record(0, bytes(99_000))], name)
    data += encode_batch(1, [Record(1, bytes(60_000)), Record(2, bytes(60_000))], name)
    [record], refusal = read_chunks(split_batches(data, 0))
    assert len(record.value) == 99_000
    assert refusal[:3] == (1, 3, "the record batch expands beyond the limit of 100,000 bytes")


def test_the_number_of_headers_is_limited(monkeypatch):
    monkeypatch.setattr(record_formats, "MAX_HEADER_COUNT", 100)
    monkeypatch.setattr(record_formats, "MAX_COMPILED_PARSER_BYTES", 200)
    records = [Record(offset, b"", headers=((b"", None),) * 60) for offset in range(3)]
    [record], refusal = read_chunks(split_batches(encode_batch(0, records, "zstd"), 0))
    assert record.offset == 0
    assert isinstance(refusal, UnreadableRange)
    assert refusal[:3] == (1, 3, "the record batch is over the limit of 100 headers")


def test_a_compressed_backlog_is_decoded_in_bounded_segments(monkeypatch):
    monkeypatch.setattr(record_columns, "MAX_PART_BYTES", 5000)
    monkeypatch.setattr(input_decoding, "MAX_SEGMENT_BYTES", 50_000)
    response = json.dumps({"model": "m", "probabilities": [[0.2, 0.8]] * 200}).encode()
    data = encode_batch(0, [Record(offset, response) for offset in range(50)], "zstd")
    row_counts = [len(segment.concat_rows()) for segment in decode_segments(fetch_bytes(data))]
    assert len(data) < 500
    assert sum(row_counts) == 50 * 200
    assert max(row_counts) <= 1600


def test_a_compressed_shard_log_is_delivered_in_bounded_parts(monkeypatch):
    monkeypatch.setattr(fetcher, "MAX_PART_BYTES", 25_000)
    data = b"".join(encode_batch(offset, [Record(offset, bytes(10_000))], "zstd") for offset in range(7))
    parts = list(fetch_bytes(data).split_by_size())
    assert [(part.start_offset, part.end_offset) for part in parts] == [(0, 3), (3, 6), (6, 7)]
    assert [[record.offset for record in part.iterate_records()] for part in parts] == [[0, 1, 2], [3, 4, 5], [6]]
