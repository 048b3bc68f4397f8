"""Applies one monitor's shard logs, and orders the writes and commits so that a crash changes no result.

"Crash recovery" in docs/guarantees.md follows the numbered steps of `ShardProcessor._write_checkpoint`.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from faust.types import TP, StreamT

from driftwire.agents.kafka.producer import RetryingProducer
from driftwire.agents.kafka.topics import Topics
from driftwire.agents.kafka.trimming import Trimmer
from driftwire.agents.settings import Settings
from driftwire.agents.worker import metrics
from driftwire.agents.worker.checkpoint_schedule import UncheckpointedWork, compute_next_run_time
from driftwire.agents.worker.checkpoints import CheckpointStore, Manifest, compress_state
from driftwire.agents.worker.faust_patches.app import PatchedApp
from driftwire.agents.worker.faust_patches.fetcher import FetchedBatch
from driftwire.agents.worker.shard_factory import ShardFactory
from driftwire.agents.worker.shard_output import ShardOutputWriter
from driftwire.agents.worker.sinks import Sinks
from driftwire.models.errors import DriftwireError
from driftwire.models.monitor import MonitorSpec
from driftwire.models.runtime.state import pack_state
from driftwire.models.stream.keys import ShardKeys
from driftwire.models.stream.messages import EndOffsetMarker, Message, ShardBatch, decode_message
from driftwire.models.stream.output import PipelineOutput
from driftwire.models.stream.shard import Shard

log = logging.getLogger(__name__)

# All chosen by hand.
_SCHEDULER_INTERVAL_SECONDS = 0.25
_STATUS_INTERVAL_SECONDS = 2
_DATABASE_CHECK_INTERVAL_SECONDS = 10


@dataclass
class ShardTask:
    """A shard that this worker owns, and its checkpoint schedule. Times are those of `time.monotonic`."""

    shard: Shard
    writer: ShardOutputWriter
    generation_id: int  # in which the state was last known to be current
    checkpoint_size: int
    next_checkpoint_time: float
    next_status_time: float = 0
    next_database_check_time: float = 0
    needs_status_write: bool = False
    uncheckpointed: UncheckpointedWork = field(default_factory=UncheckpointedWork)
    # Held from applying messages until their output is acknowledged, so that no snapshot is ahead of the sinks.
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class ShardProcessor:
    def __init__(
        self,
        app: PatchedApp,
        spec: MonitorSpec[Any],
        checkpoints: CheckpointStore,
        settings: Settings,
        sinks: Sinks,
        producer: RetryingProducer,
        admin: AIOKafkaAdminClient,
    ) -> None:
        self.spec = spec
        self._topics = Topics(settings.kafka)
        self.log_topic = self._topics.get_shard_log(spec.name).name
        self.tasks: dict[int, ShardTask] = {}  # by shard index, which is the partition of the log and the changelog
        self.request_marker: Callable[[int], None] = lambda shard_index: None  # set by the `ControlMessageSender`
        self._app = app
        self._sinks = sinks
        self._producer = producer
        self._trimmer = Trimmer(admin)
        self.checkpoints = checkpoints
        self._checkpoint_interval_seconds = settings.service.min_checkpoint_interval.seconds
        self._amortises_checkpoints = settings.service.checkpoint_every is None
        self._shard_count = settings.kafka.shard_count
        self.shard_factory = ShardFactory(spec, settings)
        self._assigned_indices: set[int] = set()
        self._checkpoint_lock = asyncio.Lock()
        self._executor = ThreadPoolExecutor(1, spec.name)  # each further thread would retain its own memory

    @property
    def is_restored(self) -> bool:
        return self._assigned_indices <= self.tasks.keys()

    async def process_stream(self, batches: StreamT[FetchedBatch]) -> None:
        async for batch in self._app.batch_consumer.iterate_batches(batches):
            shard_index = batch.partition.partition
            if shard_index >= self._shard_count:  # a reshard cannot remove the partitions that it no longer uses
                continue
            task = await self._get_or_restore_task(shard_index, batch.generation_id)
            if shard_index not in self._assigned_indices:  # it was revoked while its state was being restored
                continue
            self.tasks[shard_index] = task
            async with task.lock:
                await self._apply_batch(batch, task)

    async def checkpoint_periodically(self) -> None:
        """Runs concurrently with `process_stream`, which a checkpoint blocks only while the state is copied."""
        while True:
            await asyncio.sleep(_SCHEDULER_INTERVAL_SECONDS)
            for shard_index, task in list(self.tasks.items()):
                async with self._checkpoint_lock:
                    if self._app.rebalancing or self.tasks.get(shard_index) is not task:
                        break
                    await self._run_due_write(shard_index, task)

    async def checkpoint_changed_shards(self) -> None:
        async with self._checkpoint_lock:
            for shard_index, task in list(self.tasks.items()):
                if task.uncheckpointed.has_changes:
                    await self._write_checkpoint(shard_index, task)

    def apply_assignment(self, assignment: Iterable[TP]) -> None:
        """Drop the shards that a rebalance revoked. A new shard is restored when its first batch arrives."""
        partitions = {partition for topic, partition in assignment if topic == self.log_topic}
        self._assigned_indices = {index for index in partitions if index < self._shard_count}
        self.tasks = {index: task for index, task in self.tasks.items() if index in self._assigned_indices}
        self.checkpoints.evict_unassigned_shards(partitions)

    def update_gauges(self) -> None:
        buffered_count = sum(task.shard.merger.buffer.record_count for task in self.tasks.values())
        metrics.OWNED_SHARDS.labels(self.spec.name).set(len(self.tasks))
        metrics.BUFFERED_RECORDS.labels(self.spec.name).set(buffered_count)
        metrics.CHECKPOINT_SIZE.labels(self.spec.name).set(self.checkpoints.count_bytes())

    async def _run_in_executor[*Arguments, Result](
        self, function: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._executor, function, *arguments)

    async def _get_or_restore_task(self, shard_index: int, generation_id: int) -> ShardTask:
        """In a new generation, reuse the state in memory unless another worker has checkpointed a later offset."""
        task = self.tasks.get(shard_index)
        if task is None or task.generation_id != generation_id:
            manifest = self.checkpoints.find_latest_manifest(shard_index)
            if task is None or (manifest and manifest.next_offset > task.shard.next_offset):
                task = await self._restore_task(shard_index, generation_id, manifest)
            task.generation_id = generation_id
        return task

    async def _restore_task(self, shard_index: int, generation_id: int, manifest: Manifest | None) -> ShardTask:
        state = self.checkpoints.read_state(manifest) if manifest else None
        keys = ShardKeys(shard_index, self._shard_count)
        shard = await self._run_in_executor(self.shard_factory.create_shard, keys, state)
        return ShardTask(
            shard=shard,
            writer=ShardOutputWriter(shard, manifest.stored_offset if manifest else 0, self._sinks, self._topics),
            generation_id=generation_id,
            checkpoint_size=len(state.data) if state else 0,
            next_checkpoint_time=time.monotonic() + self._checkpoint_interval_seconds,
        )

    async def _apply_batch(self, batch: FetchedBatch, task: ShardTask) -> None:
        shard = task.shard
        new_messages = [
            decode_message(record.value) for record in batch.iterate_records() if record.offset >= shard.next_offset
        ]
        has_gap = shard.next_offset + len(new_messages) < batch.end_offset
        if has_gap:
            # A gap is data loss only if this worker still owns the shard. Otherwise the new owner has trimmed the log.
            if await self._app.batch_consumer.commit_as_owner(task.generation_id, batch.partition, shard.next_offset):
                raise DriftwireError(
                    f"records are missing from {self.checkpoints.changelog_topic} or {self.log_topic}, partition "
                    f"{batch.partition.partition}, so its state cannot be rebuilt; "
                    "see 'Lost state' in docs/guarantees.md"
                )
            return
        if new_messages:
            output = await self._run_in_executor(_apply_messages, task, new_messages)
            await task.writer.write_output(output)
        if _needs_marker(shard, new_messages):
            self.request_marker(batch.partition.partition)

    async def _run_due_write(self, shard_index: int, task: ShardTask) -> None:
        now, work = time.monotonic(), task.uncheckpointed
        size_to_justify = task.checkpoint_size if self._amortises_checkpoints else 0
        if now >= task.next_checkpoint_time and work.justifies_checkpoint(size_to_justify):
            await self._write_checkpoint(shard_index, task)
        elif task.needs_status_write and now >= task.next_status_time:
            async with task.lock:
                await self._write_statuses(task)
            task.next_status_time = compute_next_run_time(now, time.monotonic(), _STATUS_INTERVAL_SECONDS)
        elif now >= task.next_database_check_time:
            self.checkpoints.release_chunks(shard_index, task.shard.next_offset)  # those that recovery has read
            async with task.lock:
                await task.writer.check_database()
            task.next_database_check_time = time.monotonic() + _DATABASE_CHECK_INTERVAL_SECONDS

    async def _write_statuses(self, task: ShardTask) -> None:
        task.needs_status_write = False
        await task.writer.write_rows(await self._run_in_executor(task.shard.pipeline.monitor.drain_statuses))

    async def _write_checkpoint(self, shard_index: int, task: ShardTask) -> None:
        """A crash between any two steps only causes reprocessing, which gives the same results."""
        async with task.lock:
            start_time = time.monotonic()
            next_offset = task.shard.next_offset
            generation_id = task.generation_id

            # 1. Flush the sinks. All other output that the snapshot reflects is already acknowledged.
            await self._write_statuses(task)
            packed_state = await self._run_in_executor(lambda: pack_state(task.shard.snapshot()))
            task.uncheckpointed = UncheckpointedWork()

        # 2. Write the state's chunks, then its manifest.
        state = await asyncio.to_thread(compress_state, packed_state)
        del packed_state  # sending makes further copies
        if self.tasks.get(shard_index) is not task:
            return
        changelog_records = self.checkpoints.add_checkpoint(shard_index, next_offset, generation_id, state)
        self.checkpoints.release_chunks(shard_index, next_offset)
        changelog_offsets = await self._producer.send(changelog_records)
        task.checkpoint_size = len(state.data)

        # 3. Commit the log offset, which succeeds only for the shard's current owner.
        log_partition = TopicPartition(self.log_topic, shard_index)
        if await self._app.batch_consumer.commit_as_owner(generation_id, log_partition, next_offset):
            # 4. Delete older checkpoints, and trim the log and the changelog.
            await self._producer.send(self.checkpoints.delete_older_checkpoints(shard_index, next_offset))
            changelog_partition = TopicPartition(self.checkpoints.changelog_topic, shard_index)
            await self._trimmer.trim_partitions({log_partition: next_offset, changelog_partition: changelog_offsets[0]})
            metrics.CHECKPOINT_DURATION.labels(self.spec.name).observe(time.monotonic() - start_time)
            metrics.LAST_CHECKPOINT_TIME.labels(self.spec.name).set_to_current_time()
        else:
            task.uncheckpointed.has_changes = True
        task.next_checkpoint_time = compute_next_run_time(
            start_time, time.monotonic(), self._checkpoint_interval_seconds
        )


def _apply_messages(task: ShardTask, messages: Sequence[Message]) -> PipelineOutput:
    start_cpu_seconds = time.thread_time()
    output = task.shard.apply_messages(messages)
    task.uncheckpointed.add(messages, output, time.thread_time() - start_cpu_seconds)
    task.needs_status_write |= bool(output.record_count or output.rows)
    return output


def _needs_marker(shard: Shard, new_messages: Sequence[Message]) -> bool:
    """True if rows arrived after the last marker, or if rows are still buffered.

    Markers alone never request another, or a lagging source would cause an endless sequence of them.
    """
    since_last_marker = takewhile(lambda message: not isinstance(message, EndOffsetMarker), reversed(new_messages))
    if any(isinstance(message, ShardBatch) and message.rows for message in since_last_marker):
        return True
    has_only_markers = bool(new_messages) and all(isinstance(message, EndOffsetMarker) for message in new_messages)
    return bool(shard.merger.buffer.batches) and not has_only_markers
