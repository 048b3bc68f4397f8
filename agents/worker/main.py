"""The worker's lifecycle: start-up checks, running, and a prompt exit on a signal or a failure."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Iterable
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from typing import NoReturn

import msgspec
from prometheus_client import REGISTRY

from driftwire.agents.kafka.connection import BROKER_ERRORS
from driftwire.agents.kafka.topics import Topics
from driftwire.agents.settings import Settings
from driftwire.agents.store.database import describe_database, open_database
from driftwire.agents.worker import metrics, resharding
from driftwire.agents.worker.allocator import configure_allocator
from driftwire.agents.worker.app import Worker
from driftwire.agents.worker.connections import open_connections
from driftwire.agents.worker.group_protocol import Standby, build_protocol_name, build_reshard_protocol_name
from driftwire.agents.worker.health import serve_health_endpoints
from driftwire.agents.worker.identity import apply_shard_count
from driftwire.models.errors import DriftwireError

log = logging.getLogger(__name__)

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# Together these keep a shutdown within the 10 s that docs/guarantees.md promises.
_FINAL_CHECKPOINT_TIMEOUT_SECONDS = 5
_LEAVE_GROUP_TIMEOUT_SECONDS = 2
# Chosen by hand: poll faster while not ready, so that "Ready" is logged promptly.
_READY_POLL_INTERVAL_SECONDS = 1
_UNREADY_POLL_INTERVAL_SECONDS = 0.05


async def run_worker(settings: Settings) -> NoReturn:
    """A failed start-up check raises `DriftwireError`. After start-up, this function exits the process."""
    configure_allocator()
    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, lambda *_: _exit_process(0))
    async with AsyncExitStack() as exit_stack:
        worker, standby = await _create_worker(settings, exit_stack)
        await standby.wait_for_admission()
        await worker.notifier.transfer_notifications()
        stop_requested = asyncio.Event()
        for signal_number in _STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(signal_number, stop_requested.set)

        awaitables = (*worker.create_consuming_tasks(), *worker.create_periodic_tasks(), _log_readiness_changes(worker))
        failure = await _run_until(stop_requested.wait(), awaitables)
        if not failure:
            log.info("Stopping")
            with suppress(DriftwireError, *BROKER_ERRORS):
                final_steps = asyncio.gather(worker.write_final_checkpoints(), worker.notifier.stop_sending())
                await asyncio.wait_for(final_steps, _FINAL_CHECKPOINT_TIMEOUT_SECONDS)
        await _leave_and_exit(worker, failure)


async def run_reshard(settings: Settings, shard_count: int) -> NoReturn:
    """Like `run_worker`, this raises `DriftwireError` at start-up, and later exits the process."""
    settings = replace(settings, kafka=msgspec.structs.replace(settings.kafka, shards=None))  # it may be old or new
    open_database(settings.service.database, create=False).dispose()  # a mistyped setting must not start a new group
    async with AsyncExitStack() as exit_stack:
        connections = await open_connections(settings, exit_stack)
        settings = apply_shard_count(settings, connections.identity)
        await resharding.wait_for_empty_group(settings, connections)
        await resharding.add_partitions(settings, connections, shard_count)
        worker = Worker(settings, connections, build_reshard_protocol_name(settings))
        worker.ingest_agent.is_paused = True
        resharder = resharding.Resharder(settings, connections, worker, shard_count)
        failure = await _run_until(resharder.move_state(), worker.create_consuming_tasks())
        if not failure:
            print(f"The group now has {shard_count} shards; it had {settings.kafka.shard_count}.", flush=True)
        await _leave_and_exit(worker, failure)


async def _create_worker(settings: Settings, exit_stack: AsyncExitStack) -> tuple[Worker, Standby]:
    connections = await open_connections(settings, exit_stack)
    settings = apply_shard_count(settings, connections.identity)
    _check_partition_counts(settings, connections.partition_counts)
    worker = Worker(settings, connections, build_protocol_name(settings))
    standby = Standby(settings, connections.admin)

    def get_unready_reason() -> str | None:
        """A standby counts as ready, or a rolling restart would never stop the workers that it waits for."""
        return None if standby.is_waiting else worker.get_unready_reason()

    def update_gauges() -> None:
        worker.update_gauges()
        metrics.STANDBY.set(standby.is_waiting)

    metrics.initialize_series(settings.kafka.input_topics)
    REGISTRY.register(metrics.IncidentCollector(worker.iterate_paging_incidents))
    metrics_address = await exit_stack.enter_async_context(
        serve_health_endpoints(settings.service.metrics, get_unready_reason, update_gauges)
    )
    database = describe_database(connections.engine)
    log.info("Reading %s.* from %s into %s", settings.kafka.topic_prefix, settings.kafka.broker, database)
    log.info("Metrics are at http://%s/metrics", metrics_address)
    gc.freeze()  # the objects created so far are permanent, so later collections can skip them
    return worker, standby


def _check_partition_counts(settings: Settings, partition_counts: dict[str, int]) -> None:
    """Faust keeps a shard's log and changelog on one worker only if the two topics have equally many partitions."""
    counts = {topic.name: partition_counts[topic.name] for topic in Topics(settings.kafka).sharded}
    shard_count = settings.kafka.shard_count
    if not shard_count <= min(counts.values()) == max(counts.values()):
        listing = ", ".join(f"{name} has {count}" for name, count in counts.items())
        raise DriftwireError(
            f"these topics need equally many partitions, and at least {shard_count}: {listing}; "
            f"`driftwire reshard --shards {shard_count}` adds the missing ones"
        )


async def _run_until(completion: Awaitable[object], others: Iterable[Awaitable[None]]) -> BaseException | None:
    """Run all until one ends. Log and return its exception, if it raised one."""
    tasks = [asyncio.ensure_future(awaitable) for awaitable in (*others, completion)]
    finished_tasks, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    if failure := next((task.exception() for task in finished_tasks if task.exception()), None):
        _log_failure(failure)
    return failure


async def _leave_and_exit(worker: Worker, failure: BaseException | None) -> NoReturn:
    with suppress(*BROKER_ERRORS):
        await asyncio.wait_for(worker.leave_group(), _LEAVE_GROUP_TIMEOUT_SECONDS)
    _exit_process(1 if failure else 0)


async def _log_readiness_changes(worker: Worker) -> None:
    logged_message = None
    while True:
        reason = worker.get_unready_reason()
        message = "Ready" if reason is None else f"Not ready: {reason}"
        if message != logged_message:
            log.info(message)
            logged_message = message
        await asyncio.sleep(_READY_POLL_INTERVAL_SECONDS if reason is None else _UNREADY_POLL_INTERVAL_SECONDS)


def _log_failure(failure: BaseException) -> None:
    while isinstance(failure, BaseExceptionGroup):
        failure = failure.exceptions[0]
    if isinstance(failure, (DriftwireError, *BROKER_ERRORS)):
        log.error("Stopping: %s", failure)
    else:
        log.error("Stopping on a fault. Nothing is lost: a restart reprocesses the same records.", exc_info=failure)


def _exit_process(status: int) -> NoReturn:
    """Skip Faust's shutdown, which can wait minutes for an unreachable broker, and on which nothing depends."""
    sys.stderr.flush()
    os._exit(status)
