"""Runs driftwire as users do: as commands and worker processes, configured through environment variables."""

import asyncio
import json
import os
import re
import subprocess
import sys
import urllib.error
import uuid
from contextlib import chdir, suppress
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import sqlalchemy as sa
from confluent_kafka import Producer
from prometheus_client.parser import text_string_to_metric_families

from driftwire.agents.kafka.connection import connect_admin
from driftwire.agents.kafka.reader import read_topic
from driftwire.agents.kafka.topics import fetch_partition_counts
from driftwire.agents.settings import KafkaOptions
from driftwire.agents.store import schema
from driftwire.agents.store.database import open_database
from tests.agents import command_line
from tests.services.server import WAIT_TIMEOUT_SECONDS, open_url, wait_until
from tests.streams import write_input_files

DRIFTWIRE = str(Path(sys.executable).with_name("driftwire"))
SHUTDOWN_TIMEOUT_SECONDS = 10  # the limit after SIGTERM that docs/guarantees.md states


def read_stored_rows(url):
    """Return {table name: {primary key: row}}, without `feed` incidents, which depend on the wall clock."""
    engine = open_database(url)
    tables = {}
    with engine.connect() as connection:
        for table in schema.get_tables().values():
            rows = connection.execute(sa.select(table)).mappings()
            rows_by_key = {tuple(row[column.name] for column in table.primary_key): dict(row) for row in rows}
            tables[table.name] = {key: row for key, row in rows_by_key.items() if not key[0].startswith("feed-")}
    engine.dispose()
    return tables


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


class HttpResponse(NamedTuple):
    status: int
    body: str


class ExpectedResults(NamedTuple):
    tables: dict  # as `read_stored_rows` returns them
    alerts_by_id: dict


class WorkerProcess:
    def __init__(self, directory, environment):
        self.log_path = directory / f"worker-{uuid.uuid4().hex[:6]}.log"
        with self.log_path.open("wb") as log_file:
            self.process = subprocess.Popen(
                [DRIFTWIRE, "worker"], cwd=directory, env=environment, stdout=log_file, stderr=log_file
            )

    def read_log(self):
        return self.log_path.read_text()

    def is_running(self):
        return self.process.poll() is None

    def get_metrics_address(self):
        """Return the metrics server's host:port, once the worker has logged it."""
        match = self.wait_until(lambda: re.search(r"Metrics are at http://(\S+)/metrics", self.read_log()))
        return match[1]

    def http_get(self, path):
        try:
            with open_url(f"http://{self.get_metrics_address()}{path}") as response:
                return HttpResponse(response.status, response.read().decode())
        except urllib.error.HTTPError as error:
            return HttpResponse(error.code, error.read().decode())
        except OSError as error:
            raise AssertionError(f"GET {path} failed: {error}\n{self.read_log()}") from None

    def get_metric(self, name, **labels):
        """Return the sum of the samples of metric `name` whose labels include `labels`."""
        families = text_string_to_metric_families(self.http_get("/metrics").body)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def wait_until(self, condition, timeout_seconds=WAIT_TIMEOUT_SECONDS):
        """Poll `condition()`, and fail immediately if the worker exits."""

        def check_condition():
            assert self.is_running(), f"the worker exited with status {self.process.returncode}:\n{self.read_log()}"
            return condition()

        return wait_until(check_condition, lambda: f"the worker:\n{self.read_log()}", timeout_seconds)

    def wait_until_ready(self):
        self.wait_until(lambda: self.http_get("/readyz").status == HTTPStatus.OK)
        return self

    def wait_until_processed(self, record_count):
        self.wait_until(lambda: self.get_metric("driftwire_processed_records_total") >= record_count)

    def stop(self):
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        return self.process.wait(SHUTDOWN_TIMEOUT_SECONDS)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Deployment:
    """A unique topic prefix on a broker, a database, and the workers that use them.

    Keyword arguments are driftwire settings, as in `lateness="1s"`. Leaving the `with` block kills the workers.
    """

    def __init__(self, broker, database, directory, **settings):
        self.broker = broker
        self.database = database
        self.directory = directory
        self.topic_prefix = f"test-{uuid.uuid4().hex[:8]}"
        self.settings = {
            "broker": broker,
            "database": database,
            "topic_prefix": self.topic_prefix,
            "metrics": "127.0.0.1:0",
            "session_timeout": "6s",
        } | settings
        self.workers = []
        self.needs_subprocesses = False  # for a test that changes the program, or runs another

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()

    def get_topic(self, suffix):
        return f"{self.topic_prefix}.{suffix}"

    def build_environment(self, **overrides):
        settings = self.settings | overrides
        return os.environ | {f"DRIFTWIRE_{name.upper()}": str(value) for name, value in settings.items()}

    def start_worker(self, **overrides):
        worker = WorkerProcess(self.directory, self.build_environment(**overrides))
        self.workers.append(worker)
        return worker

    def run_command(self, *arguments, check=True, **overrides):
        """A command that must succeed runs in this process, which saves its start-up, unless it needs its own."""
        command = [DRIFTWIRE, *map(str, arguments)]
        environment = self.build_environment(**overrides)
        if check and not self.needs_subprocesses and arguments[0] != "reshard":
            with chdir(self.directory), patch.dict(os.environ, environment):
                status, stdout, stderr = command_line.run_command(*arguments)
            assert not status, f"{status} {stderr}"
            return subprocess.CompletedProcess(command, 0, stdout, stderr)
        result = subprocess.run(command, cwd=self.directory, env=environment, capture_output=True, text=True)
        if check:
            assert result.returncode == 0, result.stderr
        return result

    def read_alerts(self):
        return parse_json_lines(self.run_command("alerts", "--json").stdout)

    def create_producer(self, config=None):
        return Producer({"bootstrap.servers": self.broker, "enable.idempotence": True, "log_level": 0} | (config or {}))

    def produce_records(self, records, producer_config=None, producer=None):
        """Produce (stream, value) or (stream, value, partition) tuples with a third-party client.

        A dict value is encoded as JSON. Bytes, strings and None (a tombstone) are sent unchanged.
        """
        delivery_errors = []

        def on_delivery(error, _message):
            if error:
                delivery_errors.append(error)

        producer = self.create_producer(producer_config) if producer is None else producer
        for stream, value, *partition in records:
            payload = json.dumps(value) if isinstance(value, dict) else value
            topic = self.get_topic("classifier-outputs" if stream == "predictions" else stream)
            partition_option = {"partition": partition[0]} if partition else {}
            producer.produce(topic, payload, on_delivery=on_delivery, **partition_option)
        assert producer.flush(WAIT_TIMEOUT_SECONDS) == 0
        assert not delivery_errors

    def run_replay(self, records):
        """Return the results of `driftwire replay` on (stream, record) pairs."""
        output_directory = self.directory / f"replay-{uuid.uuid4().hex[:6]}"
        self.run_command("replay", *write_input_files(self.directory, records), "--out", output_directory)
        alerts = parse_json_lines((output_directory / "alerts.jsonl").read_text())
        tables = read_stored_rows(f"sqlite:///{output_directory / 'driftwire.db'}")
        return ExpectedResults(tables, {alert["id"]: alert for alert in alerts})

    def assert_results(self, expected):
        """Wait until the database and the alerts topic equal `expected`, a result of `run_replay`."""

        def is_finished():
            return not self._has_running_worker() or read_stored_rows(self.database) == expected.tables

        with suppress(TimeoutError):  # the assertion below shows the difference
            wait_until(is_finished, "the expected rows", poll_seconds=1)
        for table_name, rows in read_stored_rows(self.database).items():
            expected_rows = expected.tables[table_name]
            differences = [
                f"{key}:\n  actual   {rows.get(key)}\n  expected {expected_rows.get(key)}"
                for key in sorted(rows.keys() | expected_rows.keys())
                if rows.get(key) != expected_rows.get(key)
            ]
            assert not differences, f"{len(differences)} rows of {table_name} differ, first {differences[0]}"
        expected_count = len(expected.alerts_by_id)
        wait_until(lambda: len(self._consume_alerts()) >= expected_count, f"{expected_count} alerts", poll_seconds=1)
        assert self._consume_alerts() == expected.alerts_by_id

    def _has_running_worker(self):
        return any(worker.is_running() for worker in self.workers)

    def _consume_alerts(self):
        """Return the alerts topic's events by id, without `feed` incidents. Duplicates must be byte-identical."""

        async def read_values():
            options = KafkaOptions(broker=self.broker)
            topic = self.get_topic("alerts")
            async with connect_admin(options) as admin:
                partition_counts = await fetch_partition_counts(admin)
                return [record.value async for record in read_topic(options, topic, partition_counts[topic])]

        events = [json.loads(value) for value in set(asyncio.run(read_values()))]
        assert len({event["id"] for event in events}) == len(events), "an alert id was resent with a different value"
        return {event["id"]: event for event in events if event["data"]["kind"] != "feed"}
