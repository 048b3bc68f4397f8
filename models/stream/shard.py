"""One shard of a monitor: a deterministic state machine over the shard's log."""

from collections.abc import Iterable

import pyarrow as pa

from driftwire.models.batches import concat_batches
from driftwire.models.incidents.findings import FEED_KIND
from driftwire.models.runtime.state import State
from driftwire.models.stream.database_health import DatabaseHealthMonitor
from driftwire.models.stream.merger import SourceMerger
from driftwire.models.stream.messages import DatabaseGap, EndOffsetMarker, Message, ShardBatch, Tick, Watermark
from driftwire.models.stream.migrations import SHARD_FORMAT
from driftwire.models.stream.output import PipelineOutput
from driftwire.models.stream.pipeline import Effect, Pipeline
from driftwire.models.stream.silence import SilenceMonitor, SilenceTimeouts
from driftwire.models.stream.topic_health import TopicHealthMonitor
from driftwire.models.tables import Deletion


class Shard:
    def __init__(self, pipeline: Pipeline, silence_timeouts: SilenceTimeouts) -> None:
        self.next_offset = 0  # the first log offset that the state does not reflect
        self.pipeline = pipeline
        self.merger = SourceMerger(pipeline.spec)
        self.silence = SilenceMonitor(pipeline.spec.key, silence_timeouts)
        self.topic_health = TopicHealthMonitor()
        self.database_health = DatabaseHealthMonitor()

    def apply_messages(self, messages: Iterable[Message]) -> PipelineOutput:
        """Take the log's next messages. How they are grouped into calls changes no result."""
        released_batches: list[pa.RecordBatch] = []
        for message in messages:
            match message:
                case ShardBatch():
                    self._add_batch(message)
                case EndOffsetMarker():
                    self.merger.add_marker(message)
                    self.topic_health.count_losses(self.merger.drain_losses())
                case DatabaseGap():
                    self.database_health.add_gap(message)
                case Watermark():
                    released_batches += filter(None, [self.merger.buffer.release(message.time)])
                case Tick():
                    self._process_batches(released_batches)
                    released_batches = []
                    self._check_infrastructure(message)
                    if not self.merger.has_lagging_source:  # a key that seems silent may have records in a backlog
                        self._check_keys(message)
            self.next_offset += 1
            if (batch := self.merger.release()) is not None:
                if self.merger.has_overflowed:
                    self._process_batches(released_batches)
                    released_batches = []
                    self._apply_effects(self.pipeline.process_after_overflow(batch))
                else:
                    released_batches.append(batch)
        self._process_batches(released_batches)
        return self.pipeline.drain_output()

    def snapshot(self) -> State:
        state = {
            "next_offset": self.next_offset,
            "merger": self.merger.snapshot(),
            "pipeline": self.pipeline.snapshot(),
            "silence": self.silence.snapshot(),
            "topic_health": self.topic_health.snapshot(),
            "database_health": self.database_health.snapshot(),
        }
        return SHARD_FORMAT.add_version(state)

    def restore(self, state: State) -> None:
        state = SHARD_FORMAT.migrate(state)
        self.next_offset = state["next_offset"]
        self.merger.restore(state["merger"])
        self.pipeline.restore(state["pipeline"])
        self.silence.restore(state["silence"])
        self.topic_health.restore(state["topic_health"])
        self.database_health.restore(state["database_health"])

    def _add_batch(self, batch: ShardBatch) -> None:
        is_new = self.merger.add_batch(self.next_offset, batch)
        self.topic_health.count_losses(self.merger.drain_losses())
        if is_new:
            self.silence.record_source(batch)
            if batch.read_count:
                self.topic_health.count_records(batch.source.topic, batch.read_count, batch.rejected_count)

    def _process_batches(self, batches: list[pa.RecordBatch]) -> None:
        if batches:
            self._apply_effects(self.pipeline.process_batch(concat_batches(batches)))

    def _apply_effects(self, effects: list[Effect]) -> None:
        for effect in effects:
            if isinstance(effect, Deletion):
                self.silence.delete_key(effect.key)
            elif effect.kind == FEED_KIND:
                self.silence.accept(effect)

    def _check_infrastructure(self, tick: Tick) -> None:
        """Runs even while a source lags, since a backlog is when records expire."""
        self.merger.add_tick(tick)
        for finding in self.topic_health.process_tick(tick) + self.database_health.process_tick(tick):
            self.pipeline.tracker.apply_finding(finding)

    def _check_keys(self, tick: Tick) -> None:
        pipeline = self.pipeline
        self._apply_effects(pipeline.process_tick(tick))
        record_counts = pipeline.monitor.get_record_counts()
        silence_findings = self.silence.process_tick(tick, record_counts, is_backfilling=pipeline.is_backfilling)
        for finding in silence_findings:
            pipeline.tracker.apply_finding(finding)
        pipeline.tracker.expire_mutes(lambda subject: tick.time if subject.kind == FEED_KIND else None)
