"""Assembles the ingest agent and one shard processor for each registered monitor, and reports their status."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Any

import faust
import sqlalchemy as sa
from faust.types import TP, StreamT

from driftwire.agents.kafka.connection import BROKER_ERRORS
from driftwire.agents.kafka.topics import Topics, fetch_partition_counts
from driftwire.agents.registry import get_monitor_specs
from driftwire.agents.settings import Settings
from driftwire.agents.store.retention import delete_expired_rows
from driftwire.agents.wall_clock import get_current_time
from driftwire.agents.worker import metrics
from driftwire.agents.worker.checkpoints import CheckpointStore
from driftwire.agents.worker.connections import Connections
from driftwire.agents.worker.control_messages import ControlMessageSender
from driftwire.agents.worker.faust_app import create_faust_app
from driftwire.agents.worker.faust_patches.consumer import FetchedBatchSchema
from driftwire.agents.worker.faust_patches.fetcher import FetchedBatch
from driftwire.agents.worker.identity import read_identity
from driftwire.agents.worker.ingest import IngestAgent
from driftwire.agents.worker.notifier import Notifier
from driftwire.agents.worker.shard_processor import ShardProcessor
from driftwire.agents.worker.sinks import Sinks
from driftwire.models.batches import Stream
from driftwire.models.errors import DriftwireError
from driftwire.models.incidents.open_incident import OpenIncident
from driftwire.models.monitor import MonitorSpec

_INGEST_AGENT_NAME = "intake"  # the name that Faust registers and logs, which stays the same across releases

# All chosen by hand.
_UNREADY_WRITE_WAIT_SECONDS = 5  # the worker is not ready while a Kafka write has waited longer
_DEPENDENCY_POLL_INTERVAL_SECONDS = 5
_LAYOUT_RETRY_SECONDS = 0.5
_RECOVERY_BUFFER_LENGTH = 16  # changelog records, each of up to 1 MB
_EXPIRY_PASSES_PER_RETENTION = 10
_MIN_EXPIRY_INTERVAL_SECONDS = 1
_MAX_EXPIRY_INTERVAL_SECONDS = 600

type AgentFunction = Callable[[StreamT[FetchedBatch]], Awaitable[None]]


class Worker:
    def __init__(self, settings: Settings, connections: Connections, protocol_name: str) -> None:
        """`settings` has the group's shard count."""
        self._settings = settings
        self._connections = connections
        self._producer = producer = connections.producer
        self._topics = Topics(settings.kafka)
        self._input_partition_counts = self._select_input_counts(connections.partition_counts)
        self._app = create_faust_app(settings, protocol_name)
        self.consumer = self._app.batch_consumer
        self.sinks = Sinks(connections.engine, producer, self._topics.alerts.name)
        self.notifier = Notifier(connections.destinations, self.sinks)
        self._agent_failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._group_joined = asyncio.Event()
        self._layout_confirmed = asyncio.Event()

        self.ingest_agent = IngestAgent(self._app, settings, producer, self._on_records_sent)
        input_topics = [topic.name for topic in self._topics.all_inputs]
        self.consumer.set_input_topics(input_topics)
        self._add_agent(_INGEST_AGENT_NAME, self.ingest_agent.process_stream, input_topics)
        self.processors = [self._add_shard_processor(spec) for spec in get_monitor_specs()]
        self._control_senders = [
            ControlMessageSender(processor, settings, connections.offset_consumer, producer)
            for processor in self.processors
        ]
        self._app.on_partitions_assigned.connect(self._on_partitions_assigned)  # type: ignore[arg-type]

    def create_consuming_tasks(self) -> list[Awaitable[None]]:
        """Each runs indefinitely, so the worker must exit when any of them ends."""
        return [self._agent_failure, self._run_faust(), self._watch_group()]

    def create_periodic_tasks(self) -> list[Awaitable[None]]:
        """These too run indefinitely. A reshard omits them, so that the shard logs do not change."""
        tasks: list[Awaitable[None]] = [self._poll_dependencies(), *self.notifier.create_tasks()]
        if self._settings.service.retention:
            tasks.append(self._enforce_retention())
        for sender in self._control_senders:
            tasks += [sender.send_ticks(), sender.send_markers()]
        tasks += [processor.checkpoint_periodically() for processor in self.processors]
        return tasks

    async def write_final_checkpoints(self) -> None:
        """Reduce the reprocessing after a shutdown. Correctness does not depend on this."""
        self.consumer.stop_flow()
        await self.consumer.force_commit()
        for processor in self.processors:
            await processor.checkpoint_changed_shards()

    async def leave_group(self) -> None:
        if self._group_joined.is_set():
            await self.consumer.leave_group()

    def get_unready_reason(self) -> str | None:
        """Return None if the worker is ready."""
        if not self._has_stable_assignment:
            return "joining the group"
        if self._producer.longest_wait_seconds > _UNREADY_WRITE_WAIT_SECONDS:
            return "waiting for the broker"
        if not self.sinks.is_database_available:
            return "waiting for the database"
        if reason := self.ingest_agent.registry_outage_reason:
            return f"waiting, because {reason}"
        if not all(processor.is_restored for processor in self.processors):
            return "restoring state"
        return None

    def iterate_paging_incidents(self) -> Iterator[OpenIncident]:
        """Yield the open incidents that are neither muted nor backfilled."""
        for processor in self.processors:
            for task in processor.tasks.values():
                # Copied, because the processor's thread may change the dictionary.
                for incident in list(task.shard.pipeline.tracker.open_incidents.values()):
                    is_muted = (incident.muted_until or 0) > get_current_time()
                    if not incident.backfilled and not is_muted:
                        yield incident

    def update_gauges(self) -> None:
        metrics.READY.set(self.get_unready_reason() is None)
        for processor in self.processors:
            processor.update_gauges()
        if self._has_stable_assignment:
            lags_by_topic: Counter[str] = Counter()
            for partition, lag in self.consumer.get_partition_lags().items():
                lags_by_topic[partition.topic] += lag
            metrics.LAG.clear()
            for topic, lag in lags_by_topic.items():
                metrics.LAG.labels(topic).set(lag)

    @property
    def _has_stable_assignment(self) -> bool:
        return self._group_joined.is_set() and not self._app.rebalancing

    def _add_shard_processor(self, spec: MonitorSpec[Any]) -> ShardProcessor:
        schema: faust.Schema[bytes, bytes] = faust.Schema(key_serializer="raw", value_serializer="raw")
        changelog_name = self._topics.get_changelog(spec.name).name
        changelog = self._app.topic(changelog_name, schema=schema, acks=False, allow_empty=True)
        table = self._app.Table(
            spec.name, schema=schema, changelog_topic=changelog, recovery_buffer_size=_RECOVERY_BUFFER_LENGTH
        )
        checkpoints = CheckpointStore(table.data, changelog_name, self._connections.identity.layout_id)
        processor = ShardProcessor(
            self._app, spec, checkpoints, self._settings, self.sinks, self._producer, self._connections.admin
        )
        self._add_agent(spec.name, processor.process_stream, [processor.log_topic])
        return processor

    def _add_agent(self, name: str, process_stream: AgentFunction, topics: list[str]) -> None:
        async def run_agent(stream: StreamT[FetchedBatch]) -> None:
            """Make a failure stop the worker. Faust would restart the agent, and skip the batch that failed."""
            try:
                await self._layout_confirmed.wait()
                await process_stream(stream)
            except Exception as error:
                if not self._agent_failure.done():
                    self._agent_failure.set_exception(error)
                await asyncio.Future()  # block until the process exits

        channel = self._app.topic(*topics, schema=FetchedBatchSchema(key_serializer="raw"), acks=False)
        self._app.agent(channel, name=name)(run_agent)

    def _on_records_sent(self, stream: Stream) -> None:
        for sender in self._control_senders:
            sender.on_records_sent(stream)

    async def _on_partitions_assigned(self, sender: object, assigned: set[TP], **_: object) -> None:
        self._group_joined.set()
        for processor in self.processors:
            processor.apply_assignment(assigned)

    async def _run_faust(self) -> None:
        await self._app.start()
        await self._app.wait_until_stopped()
        raise self._app.crash_reason or RuntimeError("Faust stopped")

    async def _watch_group(self) -> None:
        await asyncio.gather(self._confirm_layout(), self.consumer.watch_group_membership())

    async def _confirm_layout(self) -> None:
        """A reshard may have finished between this worker's start and its join. None can while it is a member."""
        await self._group_joined.wait()
        while True:
            with suppress(*BROKER_ERRORS):
                identity = await read_identity(self._settings)
                if identity and identity.layout_id != self._connections.identity.layout_id:
                    raise DriftwireError("the group was resharded while this worker was starting; start it again")
                self._layout_confirmed.set()
                return
            await asyncio.sleep(_LAYOUT_RETRY_SECONDS)

    async def _poll_dependencies(self) -> None:
        """Detect new and deleted input partitions, and a database outage while there is nothing to write."""
        while True:
            await asyncio.sleep(_DEPENDENCY_POLL_INTERVAL_SECONDS)
            with suppress(*BROKER_ERRORS):
                partition_counts = self._select_input_counts(await fetch_partition_counts(self._connections.admin))
                # Also while a topic is missing, since the consumer may have seen that before this poll did.
                if partition_counts != self._input_partition_counts or 0 in partition_counts:
                    self._input_partition_counts = partition_counts
                    await self.consumer.refresh_metadata()
            if self.ingest_agent.registry_outage_reason:
                for sender in self._control_senders:
                    sender.request_all_markers()
            await self.sinks.run_database_operation(_ping_database)

    def _select_input_counts(self, partition_counts: dict[str, int]) -> list[int]:
        return [partition_counts.get(topic.name, 0) for topic in self._topics.all_inputs]

    async def _enforce_retention(self) -> None:
        retention = self._settings.service.retention
        interval = max(retention.seconds / _EXPIRY_PASSES_PER_RETENTION, _MIN_EXPIRY_INTERVAL_SECONDS)
        while True:
            await self.sinks.run_database_operation(lambda engine: delete_expired_rows(engine, retention))
            await asyncio.sleep(min(interval, _MAX_EXPIRY_INTERVAL_SECONDS))


def _ping_database(engine: sa.Engine) -> None:
    with engine.connect() as connection:
        connection.execute(sa.select(1))
