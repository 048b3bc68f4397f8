"""Produces records to the input topics in large batches, preserving their order within each partition."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from functools import lru_cache

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.partitioner import DefaultPartitioner
from aiokafka.producer.message_accumulator import BatchBuilder

from driftwire.agents.kafka.connection import build_client_config, connect_admin
from driftwire.agents.kafka.topics import Topic, Topics, ensure_topics
from driftwire.agents.settings import KafkaOptions
from driftwire.models.batches import Stream
from driftwire.models.decoding.raw import Headers
from driftwire.models.errors import DriftwireError

MAX_BATCH_BYTES = 500_000  # half of a broker's default limit; a larger record gets a batch of its own
# Chosen by hand.
SEND_TIMEOUT_SECONDS = 60
_STOP_TIMEOUT_SECONDS = 2
_PARTITION_CACHE_SIZE = 100_000  # keys

type InputRecord = tuple[Stream | Topic, bytes, bytes, Headers]  # a stream means its first topic; key, value, headers


class InputSender:
    def __init__(self, producer: AIOKafkaProducer, topics: Topics, partition_counts: Mapping[str, int]) -> None:
        self._producer = producer

        @lru_cache(maxsize=_PARTITION_CACHE_SIZE)  # aiokafka hashes keys in pure Python
        def select_partition(destination: Stream | Topic, key: bytes) -> TopicPartition:
            topic = (destination if isinstance(destination, Topic) else topics.inputs[destination][0]).name
            indices = list(range(partition_counts[topic]))
            return TopicPartition(topic, DefaultPartitioner()(key, indices, indices))

        self._select_partition = select_partition

    async def send(self, records: Iterable[InputRecord]) -> None:
        """Return once the broker has acknowledged every record."""
        batches_by_partition: dict[TopicPartition, list[BatchBuilder]] = {}
        for destination, key, value, headers in records:
            batches = batches_by_partition.setdefault(self._select_partition(destination, key), [])
            # `append` returns None if the batch is full.
            while not batches or batches[-1].append(timestamp=None, key=key, value=value, headers=headers) is None:
                batches.append(self._producer.create_batch())
        try:
            async with asyncio.timeout(SEND_TIMEOUT_SECONDS):
                await asyncio.gather(
                    *(self._send_batches(partition, batches) for partition, batches in batches_by_partition.items())
                )
        except TimeoutError:
            raise DriftwireError(
                f"the broker confirmed nothing for {SEND_TIMEOUT_SECONDS} s; "
                "sending again is safe if the records have ids"
            ) from None

    async def _send_batches(self, partition: TopicPartition, batches: list[BatchBuilder]) -> None:
        for batch in batches:
            delivery = await self._producer.send_batch(batch, partition.topic, partition=partition.partition)
            await delivery


@asynccontextmanager
async def open_sender(options: KafkaOptions, *, to_all_topics: bool = False) -> AsyncIterator[InputSender]:
    """Create each stream's first topic, or all input topics, where missing, and yield a sender."""
    topics = Topics(options)
    destinations = topics.all_inputs if to_all_topics else [first for first, *_ in topics.inputs.values()]
    async with connect_admin(options) as admin:
        partition_counts = await ensure_topics(admin, destinations, options.replication)
        producer = AIOKafkaProducer(
            **build_client_config(options), enable_idempotence=True, max_batch_size=MAX_BATCH_BYTES
        )
        await producer.start()
        try:
            yield InputSender(producer, topics, partition_counts)
        finally:
            # `stop` flushes, which blocks for as long as the broker is unreachable.
            await asyncio.wait([asyncio.ensure_future(producer.stop())], timeout=_STOP_TIMEOUT_SECONDS)
