"""Merges a shard's source partitions by event time, behind a watermark.

A record is buffered until no source can still deliver an earlier one. A source proves that by advancing
in event time, or by reaching the end offset that a marker recorded for it. A lagging source does
neither, so a backlog is processed in the same order as live input.
"""

import math
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwire.models.monitor import MonitorSpec
from driftwire.models.runtime.state import State
from driftwire.models.stream.messages import (
    EndOffsetMarker,
    ShardBatch,
    SourcePartition,
    Tick,
    deserialize_batch,
    serialize_batch,
)
from driftwire.models.stream.reorder_buffer import ReorderBuffer
from driftwire.models.stream.source_progress import PendingMarker, SourceProgress, TopicLoss

# Above this, the oldest records are released ahead of the watermark. Chosen by hand, so that a monitor's four default
# shards, and the copies that a release or a checkpoint makes, fit in 2 GiB.
MAX_BUFFER_BYTES = 128 << 20


class SourceMerger:
    def __init__(self, spec: MonitorSpec[Any]) -> None:
        self.buffer = ReorderBuffer()
        self.sources: dict[SourcePartition, SourceProgress] = {}
        self.has_overflowed = False  # records were released ahead of a source that is still lagging
        self._spec = spec
        self._losses: list[TopicLoss] = []
        self._lateness: int | None = None  # the first marker supplies this, and the full list of sources

    @property
    def has_lagging_source(self) -> bool:
        return any(progress.pending_markers for progress in self.sources.values())

    def add_batch(self, log_offset: int, message: ShardBatch) -> bool:
        """Buffer the message's new records. Return False if it is a duplicate from a retry."""
        source = message.source
        progress = self.sources.setdefault(source, SourceProgress())
        self._losses += progress.follow_log(message)
        if not progress.is_new(message):
            return False
        if message.rows:
            rows = deserialize_batch(message.rows)
            new_rows = rows.slice(int(np.searchsorted(rows["offset"].to_numpy(), progress.next_offset)))
            if progress.id_suffix:
                new_rows = _qualify_default_ids(new_rows, source, progress.id_suffix)
            self.buffer.add((source.stream_index, source.partition, log_offset), self._spec.conform_batch(new_rows))
        self._losses += progress.advance(message)
        return True

    def add_marker(self, marker: EndOffsetMarker) -> None:
        """A source that the marker omits no longer exists. Its progress is kept, since it may be created again."""
        self._lateness = marker.lateness
        end_offsets = dict(marker.end_offsets)
        self.sources |= {source: SourceProgress() for source in end_offsets if source not in self.sources}
        for source, progress in self.sources.items():
            topic_id = marker.topic_ids.get(source.topic, "")
            pending_marker = PendingMarker(end_offsets.get(source, 0), marker.log_offset, topic_id)
            self._losses += progress.add_marker(source.topic, pending_marker)

    def add_tick(self, tick: Tick) -> None:
        for progress in self.sources.values():
            progress.add_tick(tick.elapsed)
        self.has_overflowed &= self.has_lagging_source

    def drain_losses(self) -> list[TopicLoss]:
        """Return the losses since the last call. It must be called before `snapshot`."""
        losses, self._losses = self._losses, []
        return losses

    def release(self) -> pa.RecordBatch | None:
        """Remove and return the records at or below the watermark, in order."""
        watermark = -math.inf
        for buffered in self.buffer.batches:
            batch_watermark = self._compute_watermark(log_offset=buffered.tie_breaker[-1])
            if batch_watermark == -math.inf:
                break
            watermark = max(watermark, min(batch_watermark, int(buffered.times[-1])))
        excess_bytes = self.buffer.byte_count - MAX_BUFFER_BYTES
        self.has_overflowed |= excess_bytes > 0
        for buffered in self.buffer.batches:
            if excess_bytes <= 0:
                break
            watermark = max(watermark, int(buffered.times[-1]))
            excess_bytes -= buffered.batch.nbytes
        return None if watermark == -math.inf else self.buffer.release(watermark)

    def snapshot(self) -> State:
        return {
            "buffer": [
                {"tie_breaker": each.tie_breaker, "rows": serialize_batch(each.batch)} for each in self.buffer.batches
            ],
            "sources": [
                {"source": msgspec.structs.asdict(source), "progress": progress}
                for source, progress in self.sources.items()
            ],
            "lateness": self._lateness,
            "has_overflowed": self.has_overflowed,
        }

    def restore(self, state: State) -> None:
        for buffered in state["buffer"]:
            self.buffer.add(
                tuple(buffered["tie_breaker"]), self._spec.conform_batch(deserialize_batch(buffered["rows"]))
            )
        for stored in state["sources"]:
            self.sources[SourcePartition(**stored["source"])] = msgspec.convert(stored["progress"], SourceProgress)
        self._lateness = state["lateness"]
        self.has_overflowed = state["has_overflowed"]

    def _compute_watermark(self, log_offset: int) -> float:
        """Return the watermark for the batch at `log_offset`; -inf if unknown."""
        if self._lateness is None:
            return -math.inf
        times = (each.max_event_time for each in self.sources.values() if each.caught_up_log_offset <= log_offset)
        return min((-math.inf if time is None else time - self._lateness - 1 for time in times), default=math.inf)


def _qualify_default_ids(rows: pa.RecordBatch, source: SourcePartition, suffix: str) -> pa.RecordBatch:
    """Insert `suffix` after the topic in each id of the form `topic/partition/offset`, whose offset may be reused."""
    if "id" not in rows.schema.names:
        return rows
    ids, topic_length = rows["id"], len(source.topic)
    is_default = pc.starts_with(ids, f"{source.topic}/{source.partition}/")
    if not is_default.true_count:
        return rows
    qualified_ids = pc.if_else(is_default, pc.utf8_replace_slice(ids, topic_length, topic_length, suffix), ids)
    return rows.set_column(rows.schema.get_field_index("id"), "id", qualified_ids)
