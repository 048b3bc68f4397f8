"""Reads a topic outside any consumer group, so that it causes no rebalance and commits no offset."""

import logging
from collections.abc import AsyncGenerator

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from driftwire.agents.kafka.connection import build_client_config
from driftwire.agents.kafka.raw_fetches import install_raw_fetches
from driftwire.agents.kafka.record_batches import UnreadableRange
from driftwire.agents.settings import KafkaOptions

log = logging.getLogger(__name__)

# Chosen by hand: both are short, so that a read ends soon after it reaches the end offsets.
_FETCH_MAX_WAIT_MS = 100
_POLL_TIMEOUT_MS = 200


def create_standalone_consumer(options: KafkaOptions) -> AIOKafkaConsumer:
    """Return a consumer without a group, which returns each `RawFetch`. Start it with `async with`."""
    return AIOKafkaConsumer(
        **build_client_config(options),
        isolation_level="read_committed",
        auto_offset_reset="earliest",
        fetch_max_wait_ms=_FETCH_MAX_WAIT_MS,
        value_deserializer=install_raw_fetches(),
    )


async def read_topic(
    options: KafkaOptions,
    topic: str,
    partition_count: int,
    *,
    follow: bool = False,
    tail_length: int | None = None,
    start_time: int | None = None,  # in microseconds; earlier records, by their Kafka timestamps, are skipped
) -> AsyncGenerator[ConsumerRecord]:
    """Yield the topic's records up to its current end offsets or, if `follow`, indefinitely.

    With `tail_length`, start that many offsets before the end of each partition. An unreadable batch is logged.
    """
    partitions = [TopicPartition(topic, index) for index in range(partition_count)]
    async with create_standalone_consumer(options) as consumer:
        consumer.assign(partitions)
        start_offsets = await consumer.beginning_offsets(partitions)
        end_offsets = await consumer.end_offsets(partitions)
        if start_time is not None:
            found = await consumer.offsets_for_times(dict.fromkeys(partitions, max(start_time // 1000, 0)))
            start_offsets = end_offsets | {partition: each.offset for partition, each in found.items() if each}
        for partition in partitions:
            requested_offset = 0 if tail_length is None else end_offsets[partition] - tail_length
            consumer.seek(partition, max(start_offsets[partition], requested_offset))

        async def has_unread_records() -> bool:
            return any([await consumer.position(partition) < end_offsets[partition] for partition in partitions])

        while follow or await has_unread_records():
            responses = await consumer.getmany(timeout_ms=_POLL_TIMEOUT_MS)
            for partition, [raw_fetch] in responses.items():
                for record in raw_fetch.iterate_consumer_records(partition):
                    if isinstance(record, UnreadableRange):
                        log.warning("Skipping %s/%d/%d: %s", *partition, record.start_offset, record.reason)
                    elif follow or record.offset < end_offsets[partition]:
                        yield record
