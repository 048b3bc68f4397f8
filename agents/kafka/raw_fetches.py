"""Makes an aiokafka consumer return each partition's fetch response as record batches, for `record_batches` to read.

aiokafka's own reader decompresses without a limit, and fails permanently on a header name that is not UTF-8 or on an
empty control batch. It has no extension point, so two names in its fetcher module are replaced.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.record.memory_records import MemoryRecords

from driftwire.agents.kafka.record_batches import RecordBatch, UnreadableRange, read_chunks, split_batches


class RawFetch(NamedTuple):
    fetch_offset: int
    batches: list[RecordBatch]

    @property
    def end_offset(self) -> int:
        return self.batches[-1].end_offset if self.batches else self.fetch_offset

    def iterate_consumer_records(self, partition: TopicPartition) -> Iterator[ConsumerRecord | UnreadableRange]:
        for chunk in read_chunks(self.batches):
            if isinstance(chunk, UnreadableRange):
                yield chunk
                continue
            for record in chunk:
                yield ConsumerRecord(
                    topic=partition.topic,
                    partition=partition.partition,
                    offset=record.offset,
                    timestamp=record.timestamp,
                    timestamp_type=record.timestamp_type,
                    key=record.key,
                    value=record.value,
                    checksum=None,
                    serialized_key_size=-1 if record.key is None else len(record.key),
                    serialized_value_size=-1 if record.value is None else len(record.value),
                    headers=tuple(record.headers),
                )


class _ResponseBytes:
    """Replaces `MemoryRecords`, which does not expose its bytes."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        records = MemoryRecords(data)
        self.has_next, self.next_batch, self.size_in_bytes = records.has_next, records.next_batch, records.size_in_bytes


class RawPartitionRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    next_fetch_offset: int

    def _unpack_records(self) -> Iterator[RawFetch | ConsumerRecord]:
        if self._value_deserializer is not _select_raw_fetches:
            yield from super()._unpack_records()
            return
        batches = split_batches(self._records.data, self.next_fetch_offset, self._aborted_transactions)
        raw_fetch = RawFetch(self.next_fetch_offset, batches)
        self.next_fetch_offset = raw_fetch.end_offset
        yield raw_fetch


def install_raw_fetches() -> Callable[[Any], Any]:
    """Return the `value_deserializer` with which a consumer returns a `RawFetch` instead of records.

    Other consumers in this process behave as before.
    """
    fetcher.MemoryRecords = _ResponseBytes
    fetcher.PartitionRecords = RawPartitionRecords
    return _select_raw_fetches


def _select_raw_fetches(value: Any) -> Any:
    """Only its identity is used."""
    return value
