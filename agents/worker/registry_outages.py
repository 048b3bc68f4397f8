"""Suspends only the input partitions that need a schema, while the schema registry is unavailable."""

import asyncio
import logging

from driftwire.agents.kafka.schema_registry.errors import RegistryUnavailableError
from driftwire.agents.worker.faust_patches.app import PatchedApp
from driftwire.agents.worker.faust_patches.fetcher import FetchedBatch
lazy from driftwire.agents.kafka.schema_registry.client import SchemaRegistry

log = logging.getLogger(__name__)

_RETRY_INTERVAL_SECONDS = 1  # chosen by hand


class RegistryOutages:
    def __init__(self, app: PatchedApp, registry: SchemaRegistry) -> None:
        self.reason: str | None = None  # set while a partition is suspended
        self._app = app
        self._registry = registry
        self._retry_task: asyncio.Task[None] | None = None

    def suspend_partition(self, batch: FetchedBatch, error: RegistryUnavailableError) -> None:
        """`batch` is fetched again once the registry answers."""
        self._app.batch_consumer.suspend_partition(batch)
        self._set_reason(error)
        if self._retry_task is None or self._retry_task.done():
            self._retry_task = asyncio.create_task(self._resume_when_available())

    def _set_reason(self, error: RegistryUnavailableError) -> None:
        if self.reason != str(error):
            self.reason = str(error)
            log.warning("Waiting, because %s", error)

    async def _resume_when_available(self) -> None:
        consumer = self._app.batch_consumer
        while self.reason:
            await asyncio.sleep(_RETRY_INTERVAL_SECONDS)
            try:
                await asyncio.to_thread(self._registry.retry_schemas)
            except RegistryUnavailableError as error:
                self._set_reason(error)
            else:
                self.reason = None
                consumer.resume_suspended_partitions()
