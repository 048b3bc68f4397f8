"""Starts the programs under test, and reads their CPU time, memory and progress."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.speed.baselines.common import PROGRESS_FILE_NAME, SHAPE_VARIABLE, open_shared_counter
from benchmarks.speed.results import ResourceUsage
from tests.services.server import HOST, LOG_TAIL_CHARACTERS, Server, fetch_text, find_free_port, is_responding

ROOT = Path(__file__).parents[2]
DRIFTWIRE_EXECUTABLE = Path(sys.executable).with_name("driftwire")
QUIX_PYTHON = ROOT / ".cache/baselines/bin/python"
PROGRESS_METRIC = "driftwire_processed_records_total"  # counts a record once its results are stored and published
BASE_ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("DRIFTWIRE_")}
MEMORY_SAMPLE_SECONDS = 0.01


class MeasuredConsumer(Server):
    """A program under test that consumes from Kafka."""

    def __init__(self, environment):
        super().__init__()
        self.subprocess_options = {"env": BASE_ENVIRONMENT | environment}

    def get_processed_count(self):
        raise NotImplementedError

    def list_processes(self):
        """Return the main process and all its descendants."""
        if not self.is_running():
            raise RuntimeError(f"{self.build_command()} exited:\n{self.read_log_tail()}")
        main_process = psutil.Process(self.process.pid)
        return [main_process, *main_process.children(recursive=True)]

    def get_cpu_seconds(self):
        cpu_times = [process.cpu_times() for process in self.list_processes()]
        return sum(times.user + times.system + times.children_user + times.children_system for times in cpu_times)

    def get_rss_bytes(self):
        return sum(process.memory_info().rss for process in self.list_processes())


class WorkerConsumer(MeasuredConsumer):
    """`driftwire worker`, with its default detectors, checkpoints, SQLite database and metrics."""

    def __init__(self, broker, topic_prefix, **overrides):
        self.metrics_address = f"{HOST}:{find_free_port()}"
        settings = {"broker": broker, "topic_prefix": topic_prefix, "metrics": self.metrics_address} | overrides
        super().__init__({f"DRIFTWIRE_{name.upper()}": str(value) for name, value in settings.items()})

    def build_command(self):
        return [DRIFTWIRE_EXECUTABLE, "worker"]

    def is_ready(self):
        return is_responding(f"http://{self.metrics_address}/readyz")

    def get_processed_count(self):
        metrics_text = fetch_text(f"http://{self.metrics_address}/metrics")
        progress_lines = [line for line in metrics_text.splitlines() if line.startswith(PROGRESS_METRIC)]
        families = text_string_to_metric_families("\n".join(progress_lines))
        return int(sum(sample.value for family in families for sample in family.samples))


class BaselineConsumer(MeasuredConsumer):
    """A module of `baselines`."""

    def __init__(self, module_name, broker, group_id, topic, shape):
        super().__init__({"PYTHONPATH": str(ROOT), SHAPE_VARIABLE: shape})
        self._command = [*build_baseline_command(module_name), broker, group_id, topic]
        self._progress = open_shared_counter(self.directory / PROGRESS_FILE_NAME)

    def build_command(self):
        return self._command

    def is_ready(self):
        return True  # a baseline has no readiness endpoint; the warm-up waits for it

    def get_processed_count(self):
        return self._progress[0]


def build_baseline_command(module_name):
    python = QUIX_PYTHON if module_name.startswith("quix") else sys.executable
    return [python, "-m", f"benchmarks.speed.baselines.{module_name}"]


def measure_command(command, record_count=1, extra_environment=None):
    """Run `command` until it exits, and return its resource usage."""
    environment = BASE_ENVIRONMENT | {"PYTHONPATH": str(ROOT)} | (extra_environment or {})
    peak_rss_bytes = 0
    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryFile() as log_file:
        start_time = time.perf_counter()
        start_cpu_seconds = _get_children_cpu_seconds()
        with psutil.Popen(
            command, cwd=directory, env=environment, stdout=log_file, stderr=subprocess.STDOUT
        ) as process:
            while process.poll() is None:
                peak_rss_bytes = max(peak_rss_bytes, process.memory_info().rss)
                time.sleep(MEMORY_SAMPLE_SECONDS)
        if process.returncode:
            log_file.seek(0)
            raise RuntimeError(f"{command} failed:\n{log_file.read().decode()[-LOG_TAIL_CHARACTERS:]}")
    cpu_seconds = _get_children_cpu_seconds() - start_cpu_seconds
    return ResourceUsage(record_count, cpu_seconds, time.perf_counter() - start_time, peak_rss_bytes)


def _get_children_cpu_seconds():
    times = os.times()
    return times.children_user + times.children_system
