"""CPU time per record consumed from Kafka."""

import json

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient

from benchmarks.speed.baselines.common import AVRO_SCHEMA
from benchmarks.speed.comparison import Workload, measure_program
from benchmarks.speed.generators import AvroGenerator, DocumentGenerator, PredictionGenerator
from benchmarks.speed.results import DRIFTWIRE_PROGRAM, ProgramResult, compute_cost_ratio, compute_speedup
from tests.services.schema_registry import StandInRegistry
from tests.services.server import wait_until

# The counts are chosen by hand. Slower programs get fewer records.
PREDICTION_COUNTS = {
    "decode_only": 2_000_000,
    "quix_batched": 2_000_000,
    "quix_river": 100_000,
    "plain_faust": 10_000,
    "online_mmd": 20_000,
    DRIFTWIRE_PROGRAM: 2_000_000,
}
MIN_SPEEDUPS = {"quix_river": 4, "plain_faust": 40}
PREDICTION_WARMUP_DIVISOR = 10  # the warm-up adds a tenth to the measured records
DOCUMENT_WARMUP_DIVISOR = 2
MIN_WARMUP_RECORDS_PER_MODEL = 600  # so that all of driftwire's detectors are active when timing starts


def measure_predictions(
    context, model_count=100, shape="margin", *, max_cost=None, rivals=(), max_records=None, **workload_options
):
    """Compare the worker with the plain consumer, and with each baseline in `rivals`."""
    results = {}
    for program in ("decode_only", *rivals, DRIFTWIRE_PROGRAM):
        record_count = min(PREDICTION_COUNTS[program], max_records or PREDICTION_COUNTS[program])
        warmup_count = record_count // PREDICTION_WARMUP_DIVISOR
        if program == DRIFTWIRE_PROGRAM:
            warmup_count = max(warmup_count, MIN_WARMUP_RECORDS_PER_MODEL * model_count)
        workload = Workload(context.broker, PredictionGenerator(model_count, shape), **workload_options)
        results[program] = measure_program(context, program, workload, warmup_count, record_count)
        yield results[program]
    yield compute_cost_ratio(results["decode_only"], results[DRIFTWIRE_PROGRAM], at_most=max_cost)
    for rival in rivals:
        yield compute_speedup(results[rival], results[DRIFTWIRE_PROGRAM], at_least=MIN_SPEEDUPS.get(rival))


def measure_avro(context, record_count):
    results = []
    with StandInRegistry() as registry:
        url = registry.url_with_credentials
        schema_id = SchemaRegistryClient({"url": url}).register_schema("value", Schema(json.dumps(AVRO_SCHEMA), "AVRO"))
        for program in ("decode_only", DRIFTWIRE_PROGRAM):
            workload = Workload(context.broker, AvroGenerator(100, schema_id))
            warmup_count = record_count // PREDICTION_WARMUP_DIVISOR
            results.append(measure_program(context, program, workload, warmup_count, record_count, schema_registry=url))
            yield results[-1]
    yield compute_cost_ratio(*results, at_most=1.5)


def measure_documents(context, tag_count, record_count, baseline_count, min_speedup=5):
    """driftwire processes `record_count` documents, and the baseline `baseline_count`."""
    results = []
    for program, count in (("quix_concepts", baseline_count), (DRIFTWIRE_PROGRAM, record_count)):
        workload = Workload(context.broker, DocumentGenerator(tag_count))
        results.append(measure_program(context, program, workload, count / DOCUMENT_WARMUP_DIVISOR, count))
        yield results[-1]
    yield compute_speedup(*results, at_least=min_speedup)


def measure_two_workers(context):
    model_count, record_count = 100, PREDICTION_COUNTS[DRIFTWIRE_PROGRAM]
    warmup_count = record_count / PREDICTION_WARMUP_DIVISOR
    workload = Workload(context.broker, PredictionGenerator(model_count))
    result = measure_program(context, DRIFTWIRE_PROGRAM, workload, warmup_count, record_count)
    yield (one_worker := result._replace(program="one worker"))
    with (
        Workload(context.broker, PredictionGenerator(model_count)) as workload,
        workload.create_consumer(DRIFTWIRE_PROGRAM) as first,
        workload.create_consumer(DRIFTWIRE_PROGRAM, database=f"sqlite:///{first.directory}/driftwire.db") as second,
    ):
        workers = [first, second]
        wait_until(lambda: all(worker.is_ready() for worker in workers), "both workers to finish rebalancing")
        workload.run_warmup(workers, context.scale_count(warmup_count))
        two_workers = ProgramResult("two workers", workload.measure_usage(workers, context.scale_count(record_count)))
        if not all(worker.get_processed_count() for worker in workers):
            raise RuntimeError("one of the two workers processed no records")
    yield two_workers
    yield compute_cost_ratio(one_worker, two_workers, at_most=1.15)
