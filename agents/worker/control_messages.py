"""Writes ticks and end offset markers to a monitor's shard logs.

Both depend on the wall clock. A shard reads them from its log, so reprocessing the log gives the same results.
"""

import asyncio
import logging
import math
import time
from collections.abc import Mapping
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaConnectionError

from driftwire.agents.kafka.connection import BROKER_ERRORS
from driftwire.agents.kafka.log_metadata import TopicDescription, describe_topics
from driftwire.agents.kafka.log_positions import TOPIC_ID_MAX_AGE_SECONDS
from driftwire.agents.kafka.producer import ProducerRecord, RetryingProducer
from driftwire.agents.settings import Settings
from driftwire.agents.wall_clock import get_current_time
from driftwire.agents.worker.faust_patches.metadata import get_client
from driftwire.agents.worker.shard_factory import build_silence_timeouts
from driftwire.agents.worker.shard_processor import ShardProcessor
from driftwire.models.batches import Stream
from driftwire.models.stream.messages import EndOffsetMarker, Message, SourcePartition, Tick, encode_message
from driftwire.models.times import SECOND

log = logging.getLogger(__name__)

# All chosen by hand. docs/guarantees.md gives the delays that result.
DEFAULT_LATENESS = 2 * SECOND
_MARKERS_PER_LATENESS = 4
_MIN_MARKER_INTERVAL_SECONDS = 0.04
_MAX_PENDING_MARKER_TASKS = 8  # bounds their number during a broker outage
_METADATA_TIMEOUT_SECONDS = 5
_END_OFFSETS_TIMEOUT_SECONDS = 10  # aiokafka retries a partition that was deleted meanwhile
_TICKS_PER_SILENCE = 3
_MIN_TICK_INTERVAL = SECOND // 10
_MAX_TICK_INTERVAL = 5 * SECOND


class ControlMessageSender:
    def __init__(
        self,
        processor: ShardProcessor,
        settings: Settings,
        offset_consumer: AIOKafkaConsumer,
        producer: RetryingProducer,
    ) -> None:
        self._processor = processor
        self._options = settings.service
        self._shard_count = settings.kafka.shard_count
        self._offset_consumer = offset_consumer
        self._producer = producer
        streams = processor.spec.streams
        self._stream_indices_by_topic = {
            topic: index for index, stream in enumerate(streams) for topic in settings.kafka.input_topics[stream]
        }
        self._input_topics = list(self._stream_indices_by_topic)
        self._shortest_silence = build_silence_timeouts(settings, processor.spec).shortest
        self._requesting_shards: set[int] = set()
        self._marker_requested = asyncio.Event()
        # Streams that must be merged with the first by event time, such as labels with predictions.
        self._secondary_indices = {index for index, name in enumerate(streams) if index and name != "commands"}
        self._has_several_sources = True  # assumed until the first marker
        self._descriptions: dict[str, TopicDescription] = {}
        self._description_time = -math.inf
        self._metadata_node_id: int | None = None  # the broker that last answered
        processor.request_marker = self._request_marker

    async def send_ticks(self) -> None:
        silence_interval = self._shortest_silence // _TICKS_PER_SILENCE or _MAX_TICK_INTERVAL
        interval = min(_MAX_TICK_INTERVAL, silence_interval, self._options.min_checkpoint_interval)
        interval = int(max(interval, _MIN_TICK_INTERVAL))  # msgspec cannot encode a `Duration`
        while True:
            await asyncio.sleep(interval / SECOND)
            await self._send_messages(dict.fromkeys(self._processor.tasks, Tick(get_current_time(), interval)))

    async def send_markers(self) -> None:
        """Serve marker requests. Each marker takes one lateness to measure, so several are in progress at once."""
        task_slots = asyncio.Semaphore(_MAX_PENDING_MARKER_TASKS)
        async with asyncio.TaskGroup() as task_group:
            while True:
                await self._marker_requested.wait()
                await task_slots.acquire()
                self._marker_requested.clear()
                shard_indices, self._requesting_shards = self._requesting_shards, set()
                lateness = self._get_lateness()
                marker_task = task_group.create_task(self._measure_and_send_markers(shard_indices, lateness))
                marker_task.add_done_callback(lambda _: task_slots.release())
                await asyncio.sleep(max(lateness / SECOND / _MARKERS_PER_LATENESS, _MIN_MARKER_INTERVAL_SECONDS))

    def on_records_sent(self, stream: Stream) -> None:
        """With zero lateness, request markers before the shards read the records, which saves a broker round trip."""
        if stream in self._processor.spec.streams and not self._get_lateness():
            for shard_index in self._processor.tasks:
                self._request_marker(shard_index)

    def request_all_markers(self) -> None:
        """Tell every worker's shards of the unread input, so that they do not take a stalled ingest for silence."""
        for shard_index in range(self._shard_count):
            self._request_marker(shard_index)

    def _request_marker(self, shard_index: int) -> None:
        self._requesting_shards.add(shard_index)
        self._marker_requested.set()

    def _get_lateness(self) -> int:
        """The default is zero if there is only one partition of records, and so nothing to merge."""
        if self._options.lateness is not None:
            return int(self._options.lateness)
        return DEFAULT_LATENESS if self._has_several_sources else 0

    async def _measure_and_send_markers(self, shard_indices: set[int], lateness: int) -> None:
        """After a broker error no retry is needed: a shard with buffered records requests a marker at its next tick."""
        log_partitions = [TopicPartition(self._processor.log_topic, index) for index in shard_indices]
        try:
            log_end_offsets = await self._offset_consumer.end_offsets(log_partitions)
            await asyncio.sleep(lateness / SECOND)
            # Before the end offsets: the id of a topic that is then recreated says that its records came later.
            descriptions = await self._describe_input_topics()
            sources = {
                TopicPartition(topic, partition): SourcePartition(
                    self._stream_indices_by_topic[topic], partition, topic
                )
                for topic, description in descriptions.items()
                for partition in range(description.partition_count)
            }
            async with asyncio.timeout(_END_OFFSETS_TIMEOUT_SECONDS):
                input_end_offsets = await self._offset_consumer.end_offsets(list(sources))
        except BROKER_ERRORS as error:
            log.warning("Cannot fetch the end offsets of the input topics: %r", error)
            return

        end_offsets = [(sources[partition], offset) for partition, offset in input_end_offsets.items()]
        topic_ids = {topic: description.topic_id for topic, description in descriptions.items()}
        self._has_several_sources = sum(source.stream_index == 0 for source, _ in end_offsets) > 1 or any(
            offset and source.stream_index in self._secondary_indices for source, offset in end_offsets
        )
        if lateness < self._get_lateness():  # sources have appeared, and this marker did not wait for their records
            for shard_index in shard_indices:
                self._request_marker(shard_index)
            return
        await self._send_messages(
            {
                log_partition.partition: EndOffsetMarker(log_offset, end_offsets, lateness, topic_ids)
                for log_partition, log_offset in log_end_offsets.items()
            }
        )

    async def _describe_input_topics(self) -> dict[str, TopicDescription]:
        """Ask each broker in turn, until one answers."""
        request_time = time.monotonic()
        if request_time - self._description_time < TOPIC_ID_MAX_AGE_SECONDS:
            return self._descriptions
        client = get_client(self._offset_consumer)
        for broker in sorted(client.cluster.brokers(), key=lambda broker: broker.nodeId != self._metadata_node_id):
            with suppress(*BROKER_ERRORS):
                async with asyncio.timeout(_METADATA_TIMEOUT_SECONDS):
                    self._descriptions = await describe_topics(client, broker.nodeId, self._input_topics)
                self._description_time, self._metadata_node_id = request_time, broker.nodeId
                return self._descriptions
        raise KafkaConnectionError(f"no broker describes {', '.join(self._input_topics)}")

    async def _send_messages(self, messages_by_shard: Mapping[int, Message]) -> None:
        records = [
            ProducerRecord(self._processor.log_topic, encode_message(message), partition=shard_index)
            for shard_index, message in messages_by_shard.items()
        ]
        await self._producer.send(records)
