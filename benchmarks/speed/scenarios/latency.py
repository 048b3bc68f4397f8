"""The latency from producing an alert's trigger record to consuming the alert, with one input partition.

The margins of one model at a time are shifted towards zero, until its alert arrives. The bare loop raises an alert
for every margin that is too small to be unshifted.
"""

import time
from contextlib import closing

import msgspec
import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from benchmarks.speed.comparison import METADATA_TIMEOUT_SECONDS, Workload
from benchmarks.speed.generators import START_TIME_MS, PredictionGenerator
from benchmarks.speed.results import DRIFTWIRE_PROGRAM, ScalarResult, get_label
from benchmarks.speed.shapes import draw_margins

# The workload's parameters are chosen by hand.
STABLE_MODEL_COUNT = 10
DRIFTING_MODEL_COUNT = 300
MODEL_COUNT = STABLE_MODEL_COUNT + DRIFTING_MODEL_COUNT
WARMUP_RECORDS_PER_MODEL = 1000
MAX_SHIFTED_RECORDS_PER_SECOND = 100  # the remaining records belong to the stable models
MAX_SHIFTED_RECORDS_PER_MODEL = 100  # after these, the next model drifts even if no alert has arrived
SHIFTED_MARGIN_DIVISOR = 20  # a burst of much smaller margins would be near-duplicates, which raise no alert
MIN_DURATION_SECONDS = 3
GRACE_PERIOD_SECONDS = 2  # alerts are consumed for this long after the last record


def measure_latency(context, records_per_second, duration_seconds):
    scaled_seconds = max(duration_seconds * context.scale, MIN_DURATION_SECONDS)
    p99_ms = {}
    for program in ("bare_loop", DRIFTWIRE_PROGRAM):
        with (
            Workload(context.broker, PredictionGenerator(MODEL_COUNT), partition_count=1) as workload,
            workload.create_consumer(program) as consumer,
        ):
            workload.run_warmup([consumer], WARMUP_RECORDS_PER_MODEL * MODEL_COUNT)
            start_cpu_seconds = consumer.get_cpu_seconds()
            start_time = time.perf_counter()
            latencies_ms = 1000 * np.array(_collect_latencies(workload, records_per_second, scaled_seconds))
            cpu_utilization = (consumer.get_cpu_seconds() - start_cpu_seconds) / (time.perf_counter() - start_time)
        if not len(latencies_ms):
            raise RuntimeError(f"{program} raised no alert")
        label = get_label(program)
        p99_ms[program] = np.percentile(latencies_ms, 99)
        yield ScalarResult(f"{label}: median of {len(latencies_ms)} alerts", np.median(latencies_ms), "ms")
        yield ScalarResult(f"{label}: 99th percentile", p99_ms[program], "ms")
        yield ScalarResult(f"{label}: load", 100 * cpu_utilization, "% of a core")
    excess_ms = p99_ms[DRIFTWIRE_PROGRAM] - p99_ms["bare_loop"]
    yield ScalarResult("99th percentile beyond the bare loop's", excess_ms, "ms", at_most=250)


class _DriftSchedule:
    """Tracks which model is drifting, and how many of its records have been shifted."""

    def __init__(self):
        self._model_index = 0
        self.shifted_count = 0

    def get_model(self):
        return f"model-{STABLE_MODEL_COUNT + self._model_index}"

    def advance_model(self):
        self._model_index = (self._model_index + 1) % DRIFTING_MODEL_COUNT
        self.shifted_count = 0


def _collect_latencies(workload, records_per_second, duration_seconds):
    """Produce records at a constant rate, and return each alert's latency in seconds."""
    record_count = round(records_per_second * duration_seconds)
    margins = draw_margins(workload.generator.rng, record_count).tolist()
    shift_interval = max(1, records_per_second // MAX_SHIFTED_RECORDS_PER_SECOND)
    first_timestamp_ms = START_TIME_MS + workload.produced_count * workload.generator.interval_ms
    producer = Producer({"bootstrap.servers": workload.broker, "linger.ms": 5, "max.in.flight": 5})  # Java's defaults
    producer.list_topics(workload.topic, timeout=METADATA_TIMEOUT_SECONDS)  # connect before timing starts
    drift = _DriftSchedule()
    send_times = []  # indexed by record id
    latencies = []
    with closing(_create_alert_consumer(workload)) as alert_consumer:
        start_time = time.perf_counter()
        while (elapsed_seconds := time.perf_counter() - start_time) < duration_seconds + GRACE_PERIOD_SECONDS:
            due_count = min(record_count, int(elapsed_seconds * records_per_second))
            for index in range(len(send_times), due_count):
                if index % shift_interval == 0:
                    model, margin = drift.get_model(), margins[index] / SHIFTED_MARGIN_DIVISOR
                    drift.shifted_count += 1
                else:
                    model, margin = f"model-{index % STABLE_MODEL_COUNT}", margins[index]
                timestamp_ms = first_timestamp_ms + index * 1000 // records_per_second
                record = {"id": str(index), "timestamp": timestamp_ms, "model": model, "margin": margin}
                send_times.append(time.perf_counter())
                producer.produce(workload.topic, msgspec.json.encode(record))
            producer.poll(0)

            is_drift_detected = False
            message = alert_consumer.poll(0.001)
            if message and not message.error():
                alert = msgspec.json.decode(message.value())["data"]
                if alert["trigger_id"].isdigit():  # the ids of warm-up records are not numeric
                    latencies.append(time.perf_counter() - send_times[int(alert["trigger_id"])])
                    is_drift_detected = alert["model"] == drift.get_model()
            if is_drift_detected or drift.shifted_count >= MAX_SHIFTED_RECORDS_PER_MODEL:
                drift.advance_model()
    producer.flush()
    return latencies


def _create_alert_consumer(workload):
    topic = f"{workload.topic_prefix}.alerts"
    # The bare loop does not create its alerts topic, but this metadata request does.
    while not (
        partitions := workload.producer.list_topics(topic, timeout=METADATA_TIMEOUT_SECONDS).topics[topic].partitions
    ):
        time.sleep(0.1)
    consumer = Consumer({"bootstrap.servers": workload.broker, "group.id": "unused", "enable.auto.commit": False})
    consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in partitions])
    consumer.poll(1)  # connect before timing starts
    return consumer
