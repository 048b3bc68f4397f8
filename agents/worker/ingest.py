"""The ingest agent: decodes each fetched batch of input, and repartitions its rows by key into the shard logs."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest

import msgspec
from faust.types import StreamT

from driftwire.agents.kafka.log_positions import LogPosition
from driftwire.agents.kafka.producer import ProducerRecord, RetryingProducer
from driftwire.agents.kafka.schema_registry.errors import RegistryUnavailableError
from driftwire.agents.kafka.topic_decoder import build_topic_decoders, create_schema_registry
from driftwire.agents.kafka.topics import Topics
from driftwire.agents.registry import get_monitor_specs
from driftwire.agents.settings import Settings
from driftwire.agents.worker import metrics
from driftwire.agents.worker.faust_patches.app import PatchedApp
from driftwire.agents.worker.faust_patches.fetcher import FetchedBatch
from driftwire.agents.worker.input_decoding import Segment, decode_segments
from driftwire.agents.worker.registry_outages import RegistryOutages
from driftwire.models.batches import Stream
from driftwire.models.stream.messages import UNKNOWN_EPOCH, ShardBatch, SourcePartition, encode_message
from driftwire.models.stream.partitioner import partition_batch


class IngestAgent:
    """Stateless. A batch that is fetched twice is sent twice, and each shard drops duplicates by source offset."""

    def __init__(
        self,
        app: PatchedApp,
        settings: Settings,
        producer: RetryingProducer,
        on_records_sent: Callable[[Stream], None],
    ) -> None:
        self.is_paused = False  # a paused agent discards its batches, and commits none
        self._batch_lock = asyncio.Lock()
        self._app = app
        self._producer = producer
        self._on_records_sent = on_records_sent
        self._topics = Topics(settings.kafka)
        self._shard_count = settings.kafka.shard_count
        registry = create_schema_registry(settings)
        self._registry_outages = RegistryOutages(app, registry) if registry else None
        self._decoders_by_topic = build_topic_decoders(settings, registry)
        self._executor = ThreadPoolExecutor(1, "ingest")  # each further thread would retain its own memory

    @property
    def registry_outage_reason(self) -> str | None:
        """Set while a partition waits for the schema registry."""
        return self._registry_outages.reason if self._registry_outages else None

    async def process_stream(self, batches: StreamT[FetchedBatch]) -> None:
        async for batch in self._app.batch_consumer.iterate_batches(batches):
            async with self._batch_lock:
                if self.is_paused:
                    continue
                try:
                    await self._process_batch(batch)
                except RegistryUnavailableError as error:
                    assert self._registry_outages is not None
                    self._registry_outages.suspend_partition(batch, error)

    async def run_for(self, seconds: float) -> None:
        """Resume from the committed offsets, then pause again at the end of a batch."""
        await self._app.batch_consumer.seek_to_committed()
        self.is_paused = False
        await asyncio.sleep(seconds)
        self.is_paused = True
        async with self._batch_lock:
            await self._app.batch_consumer.force_commit()

    async def _process_batch(self, batch: FetchedBatch) -> None:
        """Decode the next segment only once the previous one is acknowledged, which bounds memory."""
        decoder = self._decoders_by_topic[batch.partition.topic]
        stream, segments = decoder.stream, decode_segments(decoder, batch)
        while True:
            segment, send_groups = await asyncio.get_running_loop().run_in_executor(
                self._executor, self._build_send_groups, stream, batch, segments
            )
            for records in send_groups:
                await self._producer.send(records)
            if segment.read_count:
                self._on_records_sent(stream)
            _update_metrics(stream, batch.partition.topic, segment)
            # A batch without records is not committed, since its position lacks the leader epoch.
            if batch.record_batches or batch.expired_count or batch.is_reset:
                position = LogPosition(segment.end_offset, batch.topic_id, segment.leader_epoch)
                self._app.batch_consumer.mark_committable(batch.partition, position)
            if segment.end_offset == batch.end_offset:
                return

    def _build_send_groups(
        self, stream: Stream, batch: FetchedBatch, segments: Iterator[Segment]
    ) -> tuple[Segment, list[list[ProducerRecord]]]:
        """Return the next segment and its records to produce, in groups that must be sent one after another.

        Dead letters come first. A group has at most one message for each shard, so that a retry cannot reorder those.
        """
        segment = next(segments)
        dead_letter_records = [
            ProducerRecord(
                self._topics.dead_letters.name, msgspec.json.encode(dead_letter), dead_letter.origin.encode()
            )
            for dead_letter in segment.dead_letters
        ]
        send_groups = [dead_letter_records]
        for records in zip_longest(*self._partition_rows(stream, batch, segment)):
            send_groups.append([record for record in records if record is not None])
        return segment, send_groups

    def _partition_rows(self, stream: Stream, batch: FetchedBatch, segment: Segment) -> list[list[ProducerRecord]]:
        """Return the log records, in order, of each shard of each monitor that reads `stream`."""
        rows = segment.concat_rows()
        shard_queues = []
        specs = [spec for spec in get_monitor_specs() if stream in spec.streams]
        for spec in specs:
            source = SourcePartition(spec.streams.index(stream), batch.partition.partition, batch.partition.topic)
            messages_by_shard = partition_batch(spec.key, self._shard_count, source, rows, segment.end_offset)
            if spec is specs[0]:  # only one shard of one monitor reports a topic, so that a cause opens one incident
                messages_by_shard[0] = _add_losses(messages_by_shard[0], segment)
            topic = self._topics.get_shard_log(spec.name).name
            for shard_index, messages in enumerate(messages_by_shard):
                values = [encode_message(_add_position(message, batch, segment)) for message in messages]
                shard_queues.append([ProducerRecord(topic, value, partition=shard_index) for value in values])
        return shard_queues


def _add_position(message: ShardBatch, batch: FetchedBatch, segment: Segment) -> ShardBatch:
    return msgspec.structs.replace(
        message,
        topic_id=batch.topic_id or "",
        leader_epoch=segment.leader_epoch if batch.topic_id else UNKNOWN_EPOCH,  # epochs restart in a recreated topic
        start_offset=segment.start_offset,
        high_watermark=batch.high_watermark,
    )


def _add_losses(messages: list[ShardBatch], segment: Segment) -> list[ShardBatch]:
    """Every message gets all the ranges, and the shard counts the offsets that the message covers."""
    messages = [msgspec.structs.replace(message, lost_ranges=segment.lost_ranges) for message in messages]
    messages[-1] = msgspec.structs.replace(
        messages[-1], read_count=segment.read_count, rejected_count=segment.rejected_count
    )
    return messages


def _update_metrics(stream: Stream, topic: str, segment: Segment) -> None:
    offset_count = segment.end_offset - segment.start_offset
    metrics.SKIPPED_OFFSETS.labels(stream, topic).inc(max(offset_count - segment.read_count, 0))
    if segment.read_count:
        metrics.READ_RECORDS.labels(stream, topic).inc(segment.read_count)
        metrics.TOMBSTONES.labels(stream, topic).inc(segment.tombstone_count)
        metrics.LAST_RECORD_TIME.labels(stream, topic).set_to_current_time()
    for dead_letter in segment.dead_letters:
        metrics.REJECTED_RECORDS.labels(stream, topic, dead_letter.code).inc()
