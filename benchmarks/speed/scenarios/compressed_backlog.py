"""A worker's peak memory on a backlog that is tiny on the broker, and expands into 20 million rows."""

import json
import threading
import time
from types import SimpleNamespace

from benchmarks.speed.comparison import Workload
from benchmarks.speed.processes import MEMORY_SAMPLE_SECONDS
from benchmarks.speed.results import DRIFTWIRE_PROGRAM, ScalarResult
from tests.services.server import wait_until

RESPONSE_COUNT = 2000
ROWS_PER_RESPONSE = 10_000
MEMORY_LIMIT_BYTES = 2 << 30
MEBIBYTE = 1 << 20
TIMEOUT_SECONDS, POLL_SECONDS = 3600, 2  # chosen by hand


def measure_backlog(context):
    """All responses are in one partition. Their rows are equal, and have the Kafka records' nearly equal times."""
    response = json.dumps({"model": "m", "probabilities": [[0.2, 0.8]] * ROWS_PER_RESPONSE}).encode()
    generator = SimpleNamespace(
        topic_suffix="classifier-outputs", generate_chunks=lambda count: [([b"m"] * count, [response] * count)]
    )
    response_count = context.scale_count(RESPONSE_COUNT)
    row_count = response_count * ROWS_PER_RESPONSE
    with Workload(context.broker, generator, compression="zstd") as workload:
        workload.produce_records(response_count)
        with workload.create_consumer(DRIFTWIRE_PROGRAM) as worker, MemoryWatchdog(worker) as watchdog:
            # The first rows wait in the reorder buffer, which `Workload.wait_until_processed` would take for a stall.
            wait_until(lambda: worker.get_processed_count() >= row_count, "the backlog", TIMEOUT_SECONDS, POLL_SECONDS)
            cpu_seconds = worker.get_cpu_seconds()
    peak_mebibytes = watchdog.peak_rss_bytes / MEBIBYTE
    yield ScalarResult(f"peak over {row_count:,} rows", peak_mebibytes, "MiB", at_most=MEMORY_LIMIT_BYTES / MEBIBYTE)
    yield ScalarResult("CPU time for each row", 1e6 * cpu_seconds / row_count, "µs")


class MemoryWatchdog(threading.Thread):
    """Kills the worker once its RSS exceeds the limit. Unlike a cgroup, this needs no privileges."""

    def __init__(self, worker):
        super().__init__()
        self.peak_rss_bytes = 0
        self._process = worker.list_processes()[0]
        self._is_stopping = False

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._is_stopping = True
        self.join()
        if self.peak_rss_bytes > MEMORY_LIMIT_BYTES:
            raise RuntimeError(f"the worker was killed at an RSS of {self.peak_rss_bytes:,} bytes")

    def run(self):
        while not self._is_stopping and self._process.is_running():
            self.peak_rss_bytes = max(self.peak_rss_bytes, self._process.memory_info().rss)
            if self.peak_rss_bytes > MEMORY_LIMIT_BYTES:
                self._process.kill()
                return
            time.sleep(MEMORY_SAMPLE_SECONDS)
