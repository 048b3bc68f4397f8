"""Streams the scenario through the embedded broker and a real worker, and prints the alerts."""

import asyncio
import signal
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path

import msgspec

from driftwire.agents.batch import result_files
from driftwire.agents.demo.broker import run_embedded_broker
from driftwire.agents.demo.local_worker import run_local_worker
from driftwire.agents.demo.scenario import DESCRIPTION, ScenarioRecord, generate_endless_scenario, generate_scenario
from driftwire.agents.kafka.sender import InputSender, open_sender
from driftwire.agents.kafka.subscriptions import read_alerts, read_dead_letters
from driftwire.agents.registry import get_monitor_specs
from driftwire.agents.report.alerts import print_alert
from driftwire.agents.report.page import write_report
from driftwire.agents.settings import KafkaOptions
from driftwire.agents.store.database import open_database
from driftwire.agents.wall_clock import get_current_time
from driftwire.models.incidents.alerts import Alert
from driftwire.models.times import from_datetime

SEED = 0
DEFAULT_PARENT_DIRECTORY = Path("driftwire-demo")
_SEND_INTERVAL_SECONDS = 0.25  # of the endless scenario; chosen by hand


def run_until_signalled(coroutine: Coroutine[object, None, None]) -> None:
    """Run `coroutine`. SIGTERM and SIGHUP cancel it, as asyncio does on Ctrl-C, so that it can clean up."""

    async def run_with_signal_handlers() -> None:
        task = asyncio.create_task(coroutine)
        for signal_number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(signal_number, task.cancel)
        await task

    with suppress(asyncio.CancelledError):
        asyncio.run(run_with_signal_handlers())


async def run_demo(output_directory: Path | None, overwrite: bool, keep_running: bool) -> None:
    output_directory = output_directory or _find_unused_directory()
    result_files.prepare_output_directory(output_directory, overwrite=overwrite)
    for file_name in result_files.FILES:
        (output_directory / file_name).unlink(missing_ok=True)
    print(f"{DESCRIPTION}\n\nStarting a broker and a worker. The first run also compiles the detectors.\n", flush=True)
    printed_alerts: dict[str, Alert] = {}  # by id
    with run_embedded_broker() as broker_address:
        options = KafkaOptions(broker=broker_address)
        alert_printer = asyncio.create_task(_print_new_alerts(options, printed_alerts, follow=True))
        try:
            async with (
                run_local_worker(broker_address, result_files.get_database_url(output_directory)) as worker,
                open_sender(options) as sender,
            ):
                records = list(generate_scenario(SEED, get_current_time()))
                await _send_records(sender, records)
                await worker.wait_until_processed(_count_monitor_inputs(records))
                if keep_running:
                    await _write_results(options, output_directory, printed_alerts)
                    metrics_url = await worker.get_metrics_url()
                    print(f"Still running, until Ctrl-C. Broker: {broker_address}. Metrics: {metrics_url}\n")
                    await _send_endless_scenario(sender)
        finally:
            alert_printer.cancel()
            if printed_alerts:
                await _write_results(options, output_directory, printed_alerts)


async def produce_endless_scenario(options: KafkaOptions) -> None:
    """Produce the endless scenario to the user's broker."""
    async with open_sender(options) as sender:
        print(f"Producing an endless scenario to {options.broker}.", flush=True)
        await _send_endless_scenario(sender)


def _find_unused_directory() -> Path:
    directories = (DEFAULT_PARENT_DIRECTORY / str(run_number) for run_number in count(1))
    return next(directory for directory in directories if not result_files.has_results(directory))


def _count_monitor_inputs(records: list[ScenarioRecord]) -> int:
    """A record counts once for each monitor that reads its stream."""
    return sum(stream in spec.streams for spec in get_monitor_specs() for stream, _ in records)


async def _send_endless_scenario(sender: InputSender) -> None:
    """Send each record once the wall clock has reached its timestamp."""
    pending_records: list[ScenarioRecord] = []
    for stream, fields in generate_endless_scenario(SEED, get_current_time()):
        event_time = from_datetime(datetime.fromisoformat(fields["timestamp"]))
        while event_time > get_current_time():
            await _send_records(sender, pending_records)
            pending_records = []
            await asyncio.sleep(_SEND_INTERVAL_SECONDS)
        pending_records.append((stream, fields))


async def _send_records(sender: InputSender, records: Iterable[ScenarioRecord]) -> None:
    await sender.send(
        (stream, fields.get("model", "").encode(), msgspec.json.encode(fields), []) for stream, fields in records
    )


async def _print_new_alerts(options: KafkaOptions, printed_alerts: dict[str, Alert], *, follow: bool) -> None:
    async for alert in read_alerts(options, follow=follow):
        if alert.id not in printed_alerts:
            printed_alerts[alert.id] = alert
            print_alert(alert)
            print()


async def _write_results(options: KafkaOptions, output_directory: Path, printed_alerts: dict[str, Alert]) -> None:
    await _print_new_alerts(options, printed_alerts, follow=False)
    encoder = msgspec.json.Encoder()
    (output_directory / result_files.ALERTS).write_bytes(encoder.encode_lines(printed_alerts.values()))
    dead_letters = [dead_letter async for dead_letter in read_dead_letters(options)]
    (output_directory / result_files.REJECTED).write_bytes(encoder.encode_lines(dead_letters))
    report_path = output_directory / result_files.REPORT
    engine = open_database(result_files.get_database_url(output_directory))
    write_report(engine, report_path)
    engine.dispose()
    print(f"The report is at {report_path.resolve()}", flush=True)
