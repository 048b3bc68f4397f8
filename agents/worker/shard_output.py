"""Sends a shard's output to the sinks, and repairs a database that has lost some of its earlier output."""

import logging
from collections.abc import Sequence
from typing import Any

from driftwire.agents.kafka.producer import ProducerRecord
from driftwire.agents.kafka.topics import Topics
from driftwire.agents.registry import get_monitor_specs
from driftwire.agents.store.progress import MissingRowsError, ShardPosition, rewrite_incidents
from driftwire.agents.worker.sinks import Sinks
from driftwire.models.incidents.findings import FEED_KIND
from driftwire.models.stream.messages import DatabaseGap, encode_message
from driftwire.models.stream.output import PipelineOutput
from driftwire.models.stream.shard import Shard
from driftwire.models.tables import Row

log = logging.getLogger(__name__)


class ShardOutputWriter:
    """The shard must not change during a call."""

    def __init__(self, shard: Shard, stored_offset: int, sinks: Sinks, topics: Topics) -> None:
        self._shard = shard
        self._stored_offset = stored_offset  # which the database is known to have reached
        self._sinks = sinks
        self._topics = topics

    async def write_output(self, output: PipelineOutput) -> None:
        if output.rows:
            await self.write_rows(output.rows)
        await self._sinks.publish_output(self._shard.pipeline.spec.name, output)

    async def write_rows(self, rows: Sequence[Row]) -> None:
        """Even without rows, this records the shard's offset in the database."""
        await self._write_at_offset(self._shard.next_offset, rows)

    async def check_database(self) -> None:
        await self._write_at_offset(self._stored_offset, [])

    async def _write_at_offset(self, next_offset: int, rows: Sequence[Row]) -> None:
        while True:
            try:
                await self._sinks.write_rows(self._get_position(next_offset), rows, self._stored_offset)
            except MissingRowsError as error:
                await self._repair_database(error.last_write_time)
            else:
                self._stored_offset = max(self._stored_offset, next_offset)
                return

    async def _repair_database(self, last_write_time: int) -> None:
        """Report the gap first, since the repair removes the evidence. One shard takes all shards' reports."""
        position = self._get_position(self._stored_offset)
        log.warning("The database has lost results of %s, shard %d", position.monitor, position.shard)
        report_topic = self._topics.get_shard_log(get_monitor_specs()[0].name).name
        await self._sinks.producer.send(
            [ProducerRecord(report_topic, encode_message(DatabaseGap(last_write_time)), partition=0)]
        )
        open_incidents = self._shard.pipeline.tracker.open_incidents.values()
        rows = [incident.to_row(incident.finding.time, None) for incident in open_incidents]
        await self._sinks.run_database_operation(
            lambda engine: rewrite_incidents(engine, position, rows, self._owns_incident)
        )

    def _get_position(self, next_offset: int) -> ShardPosition:
        return ShardPosition(self._shard.pipeline.spec.name, self._shard.pipeline.keys.shard_index, next_offset)

    def _owns_incident(self, row: Any) -> bool:
        spec, keys = self._shard.pipeline.spec, self._shard.pipeline.keys
        if key := getattr(row, spec.key):
            return row.kind in (*spec.incident_kinds, FEED_KIND) and key in keys
        topic_names = [topic.name for stream in spec.streams for topic in self._topics.inputs[stream]]
        return keys.shard_index == 0 and row.subject in topic_names
