"""The part of the consumer that agents call: gap-free delivery of fetched batches, and explicit commits."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import suppress
from typing import Any

import faust
from aiokafka import TopicPartition
from faust.transport.consumer import RecordMap
from faust.transport.drivers import aiokafka as aiokafka_driver
from faust.types import TP, AppT, ChannelT, Message, StreamT
from faust.types.transports import TPorTopicSet
from mode.utils.queues import FlowControlEvent

from driftwire.agents.kafka.log_positions import LogPosition
from driftwire.agents.worker.faust_patches.consumer_thread import BatchConsumerThread
from driftwire.agents.worker.faust_patches.fetcher import FetchedBatch
from driftwire.agents.worker.faust_patches.metadata import disable_auto_creation

# All chosen by hand.
_GROUP_CHECK_INTERVAL_SECONDS = 1
_BACKPRESSURE_POLL_SECONDS = 0.1
_SLOW_INPUT_BATCH_SECONDS = 2


class BatchConsumer(aiokafka_driver.Consumer):
    _thread: BatchConsumerThread

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._committable_offsets: dict[TopicPartition, tuple[int, str]] = {}  # each with its metadata
        # The reset count and the end offset of the last batch yielded to an agent.
        self._delivered_offsets: dict[TopicPartition, tuple[int, int]] = {}
        self._agent_channels: list[ChannelT[FetchedBatch]] = []
        self._batch_dequeued = asyncio.Event()
        self._input_channel: ChannelT[FetchedBatch] | None = None  # one of `_agent_channels`
        self._input_dequeue_time = 0.0
        self._suspended_partitions: set[TopicPartition] = set()

    def set_input_topics(self, topics: Collection[str]) -> None:
        """Call before the app starts. Unlike the internal topics, these may be recreated or truncated."""
        self._thread.input_topics = topics
        disable_auto_creation(topics)

    async def iterate_batches(self, stream: StreamT[FetchedBatch]) -> AsyncIterator[FetchedBatch]:
        """Yield an agent's batches. From its committed offset on, a partition's batches may overlap but have no gap.

        An internal topic's batches have a bounded decompressed size. An input topic's are still compressed.
        """
        assert isinstance(stream.channel, ChannelT)
        self._agent_channels.append(stream.channel)
        async for batch in stream:
            self._batch_dequeued.set()
            if is_input := batch.partition.topic in self._thread.input_topics:
                self._input_channel, self._input_dequeue_time = stream.channel, time.monotonic()
            if batch.partition in self._suspended_partitions:
                continue
            delivered_offsets = self._delivered_offsets
            start = batch.reset_count - batch.is_reset, batch.start_offset
            if start > delivered_offsets.get(batch.partition, (0, -1)):
                await self.seek_to_committed()  # a gap: Faust drops queued events around a rebalance
                continue
            for part in [batch] if is_input else batch.split_by_size():
                delivered_offsets[part.partition] = part.reset_count, part.end_offset
                yield part
                if delivered_offsets is not self._delivered_offsets:
                    break  # the partition was rewound, so its remaining parts are fetched again

    def suspend_partition(self, batch: FetchedBatch) -> None:
        """Take back the last `batch` yielded, and yield none of its partition until `resume_suspended_partitions`."""
        self._suspended_partitions.add(batch.partition)
        if delivered := self._delivered_offsets.get(batch.partition):
            self._delivered_offsets[batch.partition] = min(delivered, (batch.reset_count, batch.start_offset))

    def resume_suspended_partitions(self) -> None:
        """Each reports its position, even without new records. That shows the gap, which rewinds it."""
        partitions, self._suspended_partitions = self._suspended_partitions, set()
        self._thread.request_position_reports(partitions)

    def mark_committable(self, partition: TopicPartition, position: LogPosition) -> None:
        """Let the next periodic commit include `position`."""
        self._committable_offsets[partition] = position.to_commit()

    async def refresh_metadata(self) -> None:
        """Start a rebalance now if the number of partitions has changed."""
        if self._thread._consumer:
            await self._thread.call_thread(self._thread.request_metadata_update)

    async def commit_as_owner(self, generation_id: int, partition: TopicPartition, offset: int) -> bool:
        """Commit now. True proves that no other worker has owned `partition` since `generation_id`.

        The broker rejects a commit from an earlier generation, which fences a worker that has lost the partition.
        """
        thread = self._thread
        return bool(await thread.call_thread(thread.commit_in_generation, generation_id, {partition: offset}))

    def get_partition_lags(self) -> dict[TopicPartition, int]:
        partitions = self._delivered_offsets.keys() & self.assignment()
        return {tp: max((self.highwater(tp) or 0) - self._delivered_offsets[tp][1], 0) for tp in partitions}

    async def watch_group_membership(self) -> None:
        """Run until the group coordinator reports a fatal error, and raise it."""
        while True:
            await asyncio.sleep(_GROUP_CHECK_INTERVAL_SECONDS)
            if self._thread._consumer and self._thread._consumer._coordinator:
                await self._thread.call_thread(self._thread.check_coordinator_errors)

    async def leave_group(self) -> None:
        """Trigger the rebalance now, instead of after the session timeout."""
        await self.force_commit()
        await self._thread.call_thread(self._thread._ensure_consumer()._coordinator._maybe_leave_group)

    async def force_commit(self, topics: TPorTopicSet | None = None, start_new_transaction: bool = True) -> bool:
        partitions = self._committable_offsets.keys() & self.assignment()
        offsets = {partition: self._committable_offsets.pop(partition) for partition in partitions}
        if offsets and not await self._thread.call_thread(self._thread.commit_in_generation, None, offsets):
            self._committable_offsets = offsets | self._committable_offsets  # offsets marked meanwhile take precedence
            return False
        return True

    async def seek_to_committed(self) -> Mapping[TP, int]:
        self._committable_offsets.clear()
        self._delivered_offsets = await self._thread.call_thread(self._thread.rewind_source_partitions)
        return {}  # so that Faust has no offsets by which to discard events as already processed

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> RecordMap:
        """Apply backpressure: fetch only once the agents have dequeued all earlier batches, which bounds memory.

        A highly compressed input batch can take minutes, so the other topics do not wait for a slow one.
        """
        while self.flow_active and (busy_channels := [each for each in self._agent_channels if each.queue.qsize()]):
            self._batch_dequeued.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._batch_dequeued.wait(), _BACKPRESSURE_POLL_SECONDS)
            is_input_slow = time.monotonic() - self._input_dequeue_time > _SLOW_INPUT_BATCH_SECONDS
            if is_input_slow and busy_channels == [self._input_channel]:
                active_partitions = {tp for tp in active_partitions or () if tp.topic not in self._thread.input_topics}
                break
        if self._suspended_partitions:
            active_partitions = set(active_partitions or ()) - self._suspended_partitions
        return await super()._getmany(active_partitions, timeout)

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Disable Faust's stall detection. It counts event acknowledgements, which the agents do not use."""

    def _new_consumer_thread(self) -> BatchConsumerThread:
        return BatchConsumerThread(self, loop=self.loop, beacon=self.beacon)


class BatchTransport(aiokafka_driver.Transport):
    Consumer = BatchConsumer


class IdempotentFlowControl(FlowControlEvent):
    def resume(self) -> None:
        """Ignore a repeated call, which recovery makes after fetches begin, since it clears the agents' queues."""
        if not self.is_active():
            super().resume()


class FetchedBatchSchema(faust.Schema[bytes, FetchedBatch]):
    def loads_value(self, app: AppT, message: Message, **options: object) -> FetchedBatch:
        """Skip deserialisation, since the consumer thread has put a `FetchedBatch` in the message's value."""
        assert isinstance(message.value, FetchedBatch)
        return message.value
