"""A worker's CPU and memory use while idle, and its memory growth with records and with models."""

import time
from contextlib import ExitStack

from benchmarks.speed.comparison import Workload
from benchmarks.speed.generators import PredictionGenerator
from benchmarks.speed.results import DRIFTWIRE_PROGRAM, ScalarResult, get_label

# The workloads' sizes are chosen by hand.
MODEL_COUNT = 100
IDLE_SECONDS = 12
MIN_IDLE_SECONDS = 2
IDLE_WARMUP_RECORDS = 100_000
STEP_COUNT = 20
RECORDS_PER_STEP = 1_000_000
PRODUCER_LEAD_STEPS = 2  # keeps a backlog in front of the worker
EXTRA_MODEL_COUNT = 400
EXTRA_STEP_COUNT = 12  # gives each model more predictions than the default deduplication horizon, of 20,000


def measure_idle_usage(context):
    idle_seconds = max(MIN_IDLE_SECONDS, context.scale_count(IDLE_SECONDS))
    with ExitStack() as stack:
        consumers = {}
        for program in ("decode_only", DRIFTWIRE_PROGRAM):
            workload = stack.enter_context(Workload(context.broker, PredictionGenerator(MODEL_COUNT)))
            consumers[program] = stack.enter_context(workload.create_consumer(program))
            workload.run_warmup([consumers[program]], IDLE_WARMUP_RECORDS)
        start_cpu_seconds = {program: consumer.get_cpu_seconds() for program, consumer in consumers.items()}
        time.sleep(idle_seconds)
        for program, consumer in consumers.items():
            cpu_seconds = consumer.get_cpu_seconds() - start_cpu_seconds[program]
            yield ScalarResult(f"{get_label(program)}: load", 100 * cpu_seconds / idle_seconds, "% of a core")
            yield ScalarResult(f"{get_label(program)}: memory", consumer.get_rss_bytes() / 1e6, "MB")


def measure_memory_growth(context):
    """Measure peak RSS over 20 million predictions, and then after further models have become busy."""
    with (
        Workload(context.broker, PredictionGenerator(MODEL_COUNT), compression="lz4") as workload,
        workload.create_consumer(DRIFTWIRE_PROGRAM) as worker,
    ):
        step_size = context.scale_count(RECORDS_PER_STEP)
        peak_bytes = _measure_peaks(workload, worker, step_size, STEP_COUNT)
        first_peak, second_peak = max(peak_bytes[: STEP_COUNT // 2]), max(peak_bytes[STEP_COUNT // 2 :])
        yield ScalarResult(f"peak over {STEP_COUNT * step_size:,} predictions", max(peak_bytes) / 1e6, "MB")
        yield ScalarResult("peak of the second half over the first's", second_peak / first_peak, "times", at_most=1.1)
        workload.generator.model_count += EXTRA_MODEL_COUNT
        extra_bytes = max(_measure_peaks(workload, worker, step_size, EXTRA_STEP_COUNT)) - max(peak_bytes)
    yield ScalarResult("each further busy model", extra_bytes / EXTRA_MODEL_COUNT / 1e6, "MB", at_most=0.4)


def _measure_peaks(workload, worker, step_size, step_count):
    """Return the peak RSS in each step. Records are produced faster than the worker consumes them."""
    initial_count, peak_bytes = workload.produced_count, []
    for step in range(1, step_count + 1):
        target_count = initial_count + min(step + PRODUCER_LEAD_STEPS, step_count) * step_size
        workload.produce_records(target_count - workload.produced_count)
        peak_bytes.append(workload.wait_until_processed([worker], initial_count + step * step_size))
    return peak_bytes
