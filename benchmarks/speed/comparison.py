"""Measures Kafka consumers under identical conditions, so that their results are comparable.

A consumer first processes a warm-up, which absorbs imports, compilation and joining the group. It is then suspended
while each backlog is produced, so that the producer neither limits its rate nor competes for its core. Timing runs
from resumption until the backlog is processed, so a worker's wall time includes one wait for late records.
"""

import time
import uuid
from contextlib import ExitStack, contextmanager

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.speed.processes import BaselineConsumer, WorkerConsumer
from benchmarks.speed.results import DRIFTWIRE_PROGRAM, ProgramResult, ResourceUsage

# These limits are chosen by hand.
MAX_BACKLOG_BYTES = 200_000_000  # can be produced well within the suspended worker's session timeout
STALL_TIMEOUT_SECONDS = 120
METADATA_TIMEOUT_SECONDS = 30
# The polling interval grows with the elapsed time, because each scrape costs the worker CPU time.
MIN_POLL_SECONDS = 0.1
MAX_POLL_SECONDS = 1
POLL_RAMP_SECONDS = 30  # the elapsed time that adds one second to the interval


class Workload:
    """A new input topic, filled from one record generator. Leaving the `with` block deletes its prefix's topics."""

    def __init__(self, broker, generator, partition_count=4, compression="none", max_batch_length=10_000):
        self.broker = broker
        self.generator = generator
        self.topic_prefix = f"bench-{uuid.uuid4().hex[:8]}"
        self.topic = f"{self.topic_prefix}.{generator.topic_suffix}"
        self.produced_count = 0
        client_config = {"bootstrap.servers": broker, "log_level": 3}  # log errors only
        self.admin = AdminClient(client_config)
        self.admin.create_topics([NewTopic(self.topic, partition_count, 1)])[self.topic].result()
        self.producer = Producer(
            client_config
            | {
                "enable.idempotence": True,
                "compression.type": compression,
                "partitioner": "murmur2_random",  # as in the Java client and aiokafka
                "queue.buffering.max.messages": 0,
                "linger.ms": 50,
                "batch.num.messages": max_batch_length,
            }
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        all_topics = self.admin.list_topics(timeout=METADATA_TIMEOUT_SECONDS).topics
        topics = [name for name in all_topics if name.startswith(self.topic_prefix)]
        for future in self.admin.delete_topics(topics).values():
            future.result()

    def create_consumer(self, program, **worker_settings):
        if program == DRIFTWIRE_PROGRAM:
            return WorkerConsumer(self.broker, self.topic_prefix, **worker_settings)
        return BaselineConsumer(program, self.broker, self.topic_prefix, self.topic, self.generator.shape)

    def produce_records(self, record_count):
        self._produce_chunks(self.generator.generate_chunks(record_count))

    def wait_until_processed(self, consumers, record_count):
        """Wait until `consumers` have processed `record_count` records in total. Return their peak RSS in bytes."""
        peak_rss_bytes = 0
        previous_count = None
        start_time = time.monotonic()
        while True:
            peak_rss_bytes = max(peak_rss_bytes, sum(consumer.get_rss_bytes() for consumer in consumers))
            processed_count = sum(consumer.get_processed_count() for consumer in consumers)
            if processed_count >= record_count:
                return peak_rss_bytes
            if processed_count != previous_count:
                previous_count = processed_count
                stall_deadline = time.monotonic() + STALL_TIMEOUT_SECONDS
            elif time.monotonic() > stall_deadline:
                raise TimeoutError(
                    f"stalled at {processed_count} of {record_count} records:\n{consumers[0].read_log_tail()}"
                )
            elapsed_seconds = time.monotonic() - start_time
            time.sleep(min(MIN_POLL_SECONDS + elapsed_seconds / POLL_RAMP_SECONDS, MAX_POLL_SECONDS))

    def run_warmup(self, consumers, record_count):
        self.produce_records(record_count)
        self.wait_until_processed(consumers, self.produced_count)

    def measure_usage(self, consumers, record_count):
        """Produce `record_count` more records, one backlog at a time, and return the consumers' total usage."""
        backlogs = _group_into_backlogs(self.generator.generate_chunks(record_count))
        usages = [self._measure_backlog(consumers, backlog) for backlog in backlogs]
        return ResourceUsage(
            record_count=sum(usage.record_count for usage in usages),
            cpu_seconds=sum(usage.cpu_seconds for usage in usages),
            wall_seconds=sum(usage.wall_seconds for usage in usages),
            peak_rss_bytes=max(usage.peak_rss_bytes for usage in usages),
        )

    def _measure_backlog(self, consumers, backlog):
        with _suspend_consumers(consumers):
            self._produce_chunks(backlog)
            start_cpu_seconds = sum(consumer.get_cpu_seconds() for consumer in consumers)
        start_time = time.perf_counter()
        peak_rss_bytes = self.wait_until_processed(consumers, self.produced_count)
        wall_seconds = time.perf_counter() - start_time
        cpu_seconds = sum(consumer.get_cpu_seconds() for consumer in consumers) - start_cpu_seconds
        record_count = sum(len(values) for _, values in backlog)
        return ResourceUsage(record_count, cpu_seconds, wall_seconds, peak_rss_bytes)

    def _produce_chunks(self, chunks):
        produce, topic = self.producer.produce, self.topic  # avoids two attribute lookups per record
        for keys, values in chunks:
            for key, value in zip(keys, values, strict=True):
                produce(topic, value, key)
            self.produced_count += len(values)
            self.producer.poll(0)
        self.producer.flush()


def measure_program(context, program, workload, warmup_count, record_count, **worker_settings):
    """Run `program` alone on a new workload, and return its result for the records after the warm-up."""
    with workload, workload.create_consumer(program, **worker_settings) as consumer:
        workload.run_warmup([consumer], context.scale_count(warmup_count))
        return ProgramResult(program, workload.measure_usage([consumer], context.scale_count(record_count)))


def _group_into_backlogs(chunks):
    """Yield lists of chunks, ending each once it exceeds MAX_BACKLOG_BYTES."""
    backlog, estimated_bytes = [], 0
    for keys, values in chunks:
        backlog.append((keys, values))
        estimated_bytes += len(values) * len(values[0])
        if estimated_bytes > MAX_BACKLOG_BYTES:
            yield backlog
            backlog, estimated_bytes = [], 0
    if backlog:
        yield backlog


@contextmanager
def _suspend_consumers(consumers):
    with ExitStack() as stack:
        for consumer in consumers:
            for process in consumer.list_processes():
                process.suspend()
                stack.callback(process.resume)
        yield
