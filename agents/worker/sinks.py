"""Writes results: to SQL first, so that an alert's rows exist when it arrives, then to Kafka, then to metrics."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence

import msgspec
import sqlalchemy as sa

from driftwire.agents.kafka.producer import ProducerRecord, RetryingProducer
from driftwire.agents.store.database import describe_database, get_error_reason, translate_database_errors
from driftwire.agents.store.progress import ShardPosition, write_shard_rows
from driftwire.agents.terminal import escape_controls
from driftwire.agents.worker import metrics
from driftwire.models.incidents.alerts import CONTENT_TYPE, Alert
from driftwire.models.stream.output import PipelineOutput
from driftwire.models.tables import Row

log = logging.getLogger(__name__)

_ALERT_HEADERS = [("content-type", CONTENT_TYPE.encode())]
_RETRIABLE_DATABASE_ERRORS = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError)
_RETRY_BACKOFF_SECONDS = 0.5  # chosen by hand


class Sinks:
    """Each write returns once it is acknowledged, however long an outage lasts, and is safe to repeat."""

    def __init__(self, engine: sa.Engine, producer: RetryingProducer, alerts_topic: str) -> None:
        self.is_database_available = True
        self.alert_listeners: list[Callable[[Sequence[Alert]], Awaitable[None]]] = []  # each must be idempotent
        self._engine = engine
        self.producer = producer
        self._alerts_topic = alerts_topic

    async def write_rows(self, position: ShardPosition, rows: Sequence[Row], expected_offset: int) -> None:
        await self.run_database_operation(lambda engine: write_shard_rows(engine, position, rows, expected_offset))

    async def publish_output(self, monitor_name: str, output: PipelineOutput) -> None:
        """Call this once the output's rows are stored."""
        await self.producer.send([self._build_alert_record(alert) for alert in output.alerts])
        for listener in self.alert_listeners if output.alerts else ():
            await listener(output.alerts)
        metrics.PROCESSED_RECORDS.labels(monitor_name).inc(output.record_count)
        for reason, count in output.irregular_counts.items():
            metrics.IRREGULAR_RECORDS.labels(monitor_name, reason).inc(count)
        for alert in output.alerts:
            change = alert.type.rpartition(".")[2]
            metrics.ALERTS.labels(alert.data.kind, change).inc()
            description = escape_controls(alert.data.resolution or alert.data.summary)
            log.info("Incident %s %s: %s", alert.data.incident, change, description)

    async def run_database_operation[Result](self, operation: Callable[[sa.Engine], Result]) -> Result:
        """Run `operation` in a thread, and retry it for as long as the database is unavailable."""
        with translate_database_errors(self._engine):
            while True:
                try:
                    result = await asyncio.to_thread(operation, self._engine)
                except _RETRIABLE_DATABASE_ERRORS as error:
                    if self.is_database_available:
                        log.warning("Waiting for %s: %s", describe_database(self._engine), get_error_reason(error))
                    self.is_database_available = False
                    self._engine.dispose()  # after a failover, pooled connections may lead to a read-only server
                    await asyncio.sleep(_RETRY_BACKOFF_SECONDS)
                else:
                    if not self.is_database_available:
                        log.info("The database is back")
                    self.is_database_available = True
                    return result

    def _build_alert_record(self, alert: Alert) -> ProducerRecord:
        key = alert.data.incident.encode()
        return ProducerRecord(self._alerts_topic, msgspec.json.encode(alert), key, headers=_ALERT_HEADERS)
