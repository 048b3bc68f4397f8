"""The unit in which the consumer delivers records to an agent: a partition's whole fetch, still undecoded."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple, Self

from aiokafka import TopicPartition
from aiokafka.record.default_records import DefaultRecord

from driftwire.agents.kafka import record_formats
from driftwire.agents.kafka.compression import UnreadableBatchError
from driftwire.agents.kafka.record_batches import RecordBatch, read_chunks

MAX_PART_BYTES = 4 << 20  # decompressed; chosen by hand, the size of an uncompressed fetch


class FetchedBatch(NamedTuple):
    """All of a partition's records in [`start_offset`, `end_offset`). An empty one reports the position."""

    partition: TopicPartition
    start_offset: int
    end_offset: int
    record_batches: list[RecordBatch]
    generation_id: int  # of the consumer group, which changes whenever a partition may have been reassigned
    # The other fields are set only for input topics.
    topic_id: str | None = None  # empty if the broker has no topic ids
    expired_count: int = 0  # offsets from `start_offset` on that the broker had already deleted
    high_watermark: int | None = None
    reset_count: int = 0  # how often the partition's offsets have gone back, because it was recreated or truncated
    is_reset: bool = False  # they went back from `start_offset` to `end_offset`, and there are no records

    def iterate_records(self) -> Iterator[DefaultRecord]:
        """Omits those that cannot be read. Unlike a `ConsumerRecord`, these records lack `topic` and `partition`."""
        return chain.from_iterable(chunk for chunk in read_chunks(self.record_batches) if isinstance(chunk, list))

    def split_by_size(self) -> Iterator[Self]:
        """Yield decompressed parts, each of which ends with the record batch that takes it past `MAX_PART_BYTES`."""
        start_offset, byte_count = self.start_offset, 0
        batches: list[RecordBatch] = []
        for batch in self.record_batches:
            if byte_count > MAX_PART_BYTES:
                yield self._replace(start_offset=start_offset, end_offset=batch.start_offset, record_batches=batches)
                start_offset, byte_count, batches = batch.start_offset, 0, []
            if batch.data and not batch.is_corrupt and not record_formats.is_legacy(batch.data):
                with suppress(UnreadableBatchError):  # `iterate_records` omits the batch
                    data = record_formats.decompress_batch(batch.data)
                    batch, byte_count = batch._replace(data=data), byte_count + len(data)
            batches.append(batch)
        yield self._replace(start_offset=start_offset, record_batches=batches)
