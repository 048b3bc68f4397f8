"""Queues this worker's alerts as notifications, and runs one sender for each destination."""

import asyncio
import logging
from collections.abc import Awaitable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

from driftwire.agents.notifications import outbox
from driftwire.agents.notifications.destinations import Destination
from driftwire.agents.notifications.enqueuing import enqueue_alerts
from driftwire.agents.notifications.tables import Status
from driftwire.agents.worker import metrics
from driftwire.agents.worker.sinks import Sinks
from driftwire.models.incidents.alerts import Alert

log = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 1  # for retries, and for what another worker left; chosen by hand
_OUTCOMES = {Status.DELIVERED: "delivered", Status.PENDING: "failed", Status.ABANDONED: "abandoned"}


class Notifier:
    def __init__(self, destinations: Sequence[Destination], sinks: Sinks) -> None:
        self._destination_ids = [destination.id for destination in destinations]
        self._sinks = sinks
        self._senders = [_Sender(destination, sinks) for destination in destinations]
        if destinations:
            sinks.alert_listeners.append(self._enqueue_alerts)

    async def transfer_notifications(self) -> None:
        """Call this before any alert is published, and not while workers with other URLs are running."""
        destination_ids = self._destination_ids
        await self._sinks.run_database_operation(
            lambda engine: outbox.transfer_notifications(engine, destination_ids, datetime.now(UTC))
        )
        counts = await self._sinks.run_database_operation(outbox.count_pending_notifications)
        if other_count := sum(count for each, count in counts.items() if each not in destination_ids):
            log.warning("%d notifications are pending for URLs that are no longer in DRIFTWIRE_NOTIFY", other_count)

    def create_tasks(self) -> list[Awaitable[None]]:
        """Each runs indefinitely."""
        return [sender.send_continually() for sender in self._senders]

    async def stop_sending(self) -> None:
        """Wait for the attempts in progress to be recorded, so that the next worker does not repeat them."""
        await asyncio.gather(*(sender.attempt_lock.acquire() for sender in self._senders))

    async def _enqueue_alerts(self, alerts: Sequence[Alert]) -> None:
        await self._sinks.run_database_operation(
            lambda engine: enqueue_alerts(engine, alerts, self._destination_ids, datetime.now(UTC))
        )
        for sender in self._senders:
            sender.outbox_changed.set()


class _Sender:
    def __init__(self, destination: Destination, sinks: Sinks) -> None:
        self.outbox_changed = asyncio.Event()
        self.attempt_lock = asyncio.Lock()
        self._destination = destination
        self._run_database_operation = sinks.run_database_operation
        self._executor = ThreadPoolExecutor(1)  # the default executor's threads are needed for monitoring
        for outcome in _OUTCOMES.values():
            metrics.NOTIFICATION_ATTEMPTS.labels(destination.name, outcome)

    async def send_continually(self) -> None:
        destination = self._destination
        while True:
            self.outbox_changed.clear()
            counts = await self._run_database_operation(outbox.count_pending_notifications)
            metrics.PENDING_NOTIFICATIONS.labels(destination.name).set(counts.get(destination.id, 0))
            if not (destination.id in counts and await self._attempt_next()):
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.outbox_changed.wait(), _POLL_INTERVAL_SECONDS)

    async def _attempt_next(self) -> bool:
        """Return False if no notification is due."""
        destination, loop = self._destination, asyncio.get_running_loop()
        async with self.attempt_lock:
            claim = await self._run_database_operation(
                lambda engine: outbox.claim_notification(engine, destination.id, datetime.now(UTC))
            )
            if claim is None:
                return False
            failure = await loop.run_in_executor(self._executor, destination.send_notification, claim.notification)
            status = await self._run_database_operation(
                lambda engine: outbox.record_attempt(engine, claim, failure, datetime.now(UTC))
            )
        metrics.NOTIFICATION_ATTEMPTS.labels(destination.name, _OUTCOMES[status]).inc()
        description = f"{destination.name} that {claim.notification.page} {claim.notification.change}"
        if status == Status.DELIVERED:
            log.info("Notified %s", description)
        elif status == Status.PENDING:
            log.warning("Attempt %d to notify %s failed, because %s", claim.attempt_count, description, failure)
        else:
            log.error("Abandoned notifying %s after %d days, because %s", description, outbox.MAX_AGE.days, failure)
        return True
