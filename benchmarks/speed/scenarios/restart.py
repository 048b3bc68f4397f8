"""The wall time to restore a corpus of 70,000 concepts from a checkpoint, compared with rebuilding its state."""

import time
from typing import NamedTuple

from benchmarks.speed.comparison import Workload
from benchmarks.speed.generators import DocumentGenerator
from benchmarks.speed.results import DRIFTWIRE_PROGRAM, ScalarResult

CORPUS_DOCUMENTS = 300_000  # the size of the 2017 paper's corpus
WARMUP_DOCUMENTS = 2000
SMALL_BACKLOG_DOCUMENTS = 100


class RestartTimes(NamedTuple):
    """Both are measured from the start of the process."""

    ready_seconds: float
    caught_up_seconds: float


def measure_restart(context):
    document_count = context.scale_count(CORPUS_DOCUMENTS)
    with (
        Workload(context.broker, DocumentGenerator(tag_count=30)) as workload,
        workload.create_consumer(DRIFTWIRE_PROGRAM) as worker,
    ):
        workload.run_warmup([worker], WARMUP_DOCUMENTS)  # creates the topics, and fills Numba's cache
        small_state = _time_restart(workload, worker, SMALL_BACKLOG_DOCUMENTS)
        rebuild = _time_restart(workload, worker, document_count)
        full_state = _time_restart(workload, worker, SMALL_BACKLOG_DOCUMENTS)
    yield ScalarResult("ready, with almost no state", small_state.ready_seconds, "s")
    yield ScalarResult(f"rebuilding from {document_count:,} documents", rebuild.caught_up_seconds, "s")
    yield ScalarResult("ready, with that state", full_state.ready_seconds, "s")
    yield ScalarResult("the next documents done, after the wait for late ones", full_state.caught_up_seconds, "s")
    ratio = full_state.ready_seconds / rebuild.caught_up_seconds
    yield ScalarResult("ready over rebuilding", ratio, "times", at_most=0.1)


def _time_restart(workload, worker, backlog_count):
    """Stop the worker, produce `backlog_count` documents, and start it again."""
    worker.stop()
    workload.produce_records(backlog_count)
    start_time = time.perf_counter()
    worker.start()
    ready_seconds = time.perf_counter() - start_time
    workload.wait_until_processed([worker], backlog_count)
    return RestartTimes(ready_seconds, time.perf_counter() - start_time)
