"""Moves a stopped group's state to another shard count.

A worker that reads no input restores every shard. The new shards are checkpointed beside the old ones, under a new
layout id, and one record in the identity topic then makes that layout current. Until then, the old one is intact.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable

import msgspec
from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions
from aiokafka.errors import KafkaError

from driftwire.agents.kafka.producer import ProducerRecord
from driftwire.agents.kafka.topics import Topics, fetch_partition_counts
from driftwire.agents.kafka.trimming import Trimmer
from driftwire.agents.settings import Settings
from driftwire.agents.worker.app import Worker
from driftwire.agents.worker.checkpoints import CheckpointStore, CompressedState, compress_state
from driftwire.agents.worker.connections import Connections
from driftwire.agents.worker.group_protocol import describe_group
from driftwire.agents.worker.identity import write_identity
from driftwire.agents.worker.shard_output import ShardOutputWriter
from driftwire.agents.worker.shard_processor import ShardProcessor
from driftwire.models.errors import DriftwireError
from driftwire.models.runtime.state import pack_state
from driftwire.models.stream import resharding
from driftwire.models.stream.keys import ShardKeys
from driftwire.models.stream.messages import Watermark, encode_message
from driftwire.models.stream.shard import Shard

log = logging.getLogger(__name__)

# All chosen by hand.
_POLL_INTERVAL_SECONDS = 0.1
_GRACE_SECONDS = 10  # for the broker to expire a dead member, or to show new partitions
_CATCH_UP_SECONDS = 1  # of ingestion at a time
_MAX_CATCH_UP_COUNT = 30
_LAYOUT_ID_BYTES = 8


async def wait_for_empty_group(settings: Settings, connections: Connections) -> None:
    """A worker that was killed stays in the group until its session times out."""
    deadline = time.monotonic() + settings.service.session_timeout.seconds + _GRACE_SECONDS
    while member_count := (await describe_group(connections.admin, settings.kafka.topic_prefix)).member_count:
        if time.monotonic() > deadline:
            raise DriftwireError(
                f"the group {settings.kafka.topic_prefix} has running workers ({member_count}); stop them all first"
            )
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)


async def add_partitions(settings: Settings, connections: Connections, shard_count: int) -> None:
    """Give all the sharded topics the same number of partitions, which is at least `shard_count`."""
    names, admin = [topic.name for topic in Topics(settings.kafka).sharded], connections.admin
    counts = await fetch_partition_counts(admin)
    required_count = max(shard_count, *(counts[name] for name in names))
    if requests := {name: NewPartitions(required_count) for name in names if counts[name] < required_count}:
        try:
            await admin.create_partitions(requests)
        except KafkaError as error:
            raise DriftwireError(
                f"cannot add partitions ({error}); have {', '.join(requests)} raised to {required_count} partitions"
            ) from None
    deadline = time.monotonic() + _GRACE_SECONDS
    while any(counts[name] < required_count for name in names) and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        counts = await fetch_partition_counts(admin)


class Resharder:
    """`worker` is the group's only member, so it is assigned every partition."""

    def __init__(self, settings: Settings, connections: Connections, worker: Worker, shard_count: int) -> None:
        self._settings = settings
        self._connections = connections
        self._worker = worker
        self._shard_count = shard_count
        self._layout_id = secrets.token_hex(_LAYOUT_ID_BYTES)

    async def move_state(self) -> None:
        log.info("Restoring %d shards", self._settings.kafka.shard_count)
        await self._equalize_progress()
        for processor in self._worker.processors:
            await self._align_commands(processor)
        log.info("Writing %d shards", self._shard_count)
        stores = [processor.checkpoints.with_layout(self._layout_id) for processor in self._worker.processors]
        start_offsets: dict[TopicPartition, int] = {}
        for processor, store in zip(self._worker.processors, stores, strict=True):
            start_offsets |= await self._write_checkpoints(processor, store)
        log.info("Switching to the new shards")
        await self._commit_layout()
        log.info("Deleting the old shards")
        for store in stores:
            await self._connections.producer.send(store.delete_other_layouts())
        await Trimmer(self._connections.admin).trim_partitions(start_offsets)

    async def _equalize_progress(self) -> None:
        """If a worker stopped after sending a batch to only some of the shards, ingest that batch again."""
        for _ in range(_MAX_CATCH_UP_COUNT):
            shards_by_monitor = [await self._read_logs(processor) for processor in self._worker.processors]
            if all(map(resharding.have_equal_progress, shards_by_monitor)):
                return
            await self._worker.ingest_agent.run_for(_CATCH_UP_SECONDS)
        raise DriftwireError("some shards lack input that others have; run a worker until its lag is zero, and retry")

    async def _align_commands(self, processor: ShardProcessor) -> None:
        shards = await self._read_logs(processor)
        if (command_time := resharding.find_partly_applied_time(shards)) is not None:
            value = encode_message(Watermark(command_time))
            records = [ProducerRecord(processor.log_topic, value, partition=index) for index in range(len(shards))]
            await self._connections.producer.send(records)

    async def _read_logs(self, processor: ShardProcessor) -> list[Shard]:
        """Return the old shards, once they have reached the ends of their logs and their output is written."""
        end_offsets = await self._fetch_end_offsets(processor.log_topic, self._settings.kafka.shard_count)

        def is_finished(partition: TopicPartition) -> bool:
            task = processor.tasks.get(partition.partition)
            return task is not None and task.shard.next_offset >= end_offsets[partition] and not task.lock.locked()

        await _wait_until(lambda: all(map(is_finished, end_offsets)))
        return [processor.tasks[partition.partition].shard for partition in sorted(end_offsets)]

    async def _write_checkpoints(self, processor: ShardProcessor, store: CheckpointStore) -> dict[TopicPartition, int]:
        """Return the first offset that the new layout needs, in each partition of the log and the changelog."""
        sources = await self._read_logs(processor)
        partition_count = (await fetch_partition_counts(self._connections.admin))[processor.log_topic]
        start_offsets = await self._fetch_end_offsets(processor.log_topic, partition_count)
        start_offsets |= await self._fetch_end_offsets(store.changelog_topic, partition_count)
        for index in range(self._shard_count):
            shard = processor.shard_factory.create_shard(ShardKeys(index, self._shard_count))
            shard.next_offset = start_offsets[TopicPartition(processor.log_topic, index)]
            await asyncio.to_thread(resharding.move_state, sources, shard)
            writer = ShardOutputWriter(shard, 0, self._worker.sinks, Topics(self._settings.kafka))
            await writer.write_rows(shard.pipeline.monitor.drain_statuses())
            state = await asyncio.to_thread(_compress_shard, shard)
            await self._connections.producer.send(store.add_checkpoint(index, shard.next_offset, 0, state))
        return start_offsets

    async def _commit_layout(self) -> None:
        processor, connections = self._worker.processors[0], self._connections
        manifest = processor.checkpoints.find_latest_manifest(0)
        # This changes no offset, and proves that no worker has run since the shards were restored.
        commit = TopicPartition(processor.log_topic, 0), manifest.next_offset if manifest else 0
        if not await self._worker.consumer.commit_as_owner(processor.tasks[0].generation_id, *commit):
            raise DriftwireError("the reshard lost its membership of the group, and changed nothing; run it again")
        pinned_settings = connections.identity.pinned_settings | {"shards": self._shard_count}
        identity = msgspec.structs.replace(
            connections.identity, pinned_settings=pinned_settings, layout_id=self._layout_id
        )
        await write_identity(self._settings, connections.engine, connections.producer, identity)

    async def _fetch_end_offsets(self, topic: str, partition_count: int) -> dict[TopicPartition, int]:
        partitions = [TopicPartition(topic, index) for index in range(partition_count)]
        end_offsets: dict[TopicPartition, int] = await self._connections.offset_consumer.end_offsets(partitions)
        return end_offsets


def _compress_shard(shard: Shard) -> CompressedState:
    return compress_state(pack_state(shard.snapshot()))


async def _wait_until(condition: Callable[[], bool]) -> None:
    while not condition():
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
