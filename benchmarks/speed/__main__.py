"""Runs the selected scenarios, and prints each result as soon as it is measured."""

import argparse
import json
import os
import platform
import signal
import sys
import time
from functools import partial

from benchmarks.speed.context import BenchmarkContext
from benchmarks.speed.scenarios import (
    commands,
    compressed_backlog,
    dashboards,
    latency,
    replay,
    resources,
    restart,
    throughput,
)
from benchmarks.speed.scenarios.throughput import measure_predictions
from tests.services.server import ServiceUnavailableError

ALL_RIVALS = ("quix_river", "quix_batched", "plain_faust")
SCENARIOS = {
    "worker-margin-100": partial(measure_predictions, model_count=100, max_cost=1.2, rivals=ALL_RIVALS),
    "worker-margin-5000": partial(measure_predictions, model_count=5000, max_cost=1.2, rivals=["quix_river"]),
    "worker-margin-1": partial(measure_predictions, model_count=1, max_cost=3),
    "worker-small-batches": partial(measure_predictions, max_records=500_000, max_batch_length=5),
    "worker-probabilities": partial(measure_predictions, shape="probabilities", max_cost=1.5),
    "worker-hugging-face": partial(measure_predictions, shape="hugging-face", max_cost=1.5),
    "worker-avro": partial(throughput.measure_avro, record_count=1_000_000),
    "worker-text": partial(measure_predictions, model_count=4, shape="text", max_records=600_000, max_cost=15),
    "worker-embedding": partial(
        measure_predictions, model_count=1, shape="embedding", max_records=60_000, max_cost=3, rivals=["online_mmd"]
    ),
    "worker-documents-4": partial(
        throughput.measure_documents, tag_count=4, record_count=300_000, baseline_count=50_000, min_speedup=20
    ),
    "worker-documents-30": partial(
        throughput.measure_documents, tag_count=30, record_count=50_000, baseline_count=4_000
    ),
    "replay-formats": replay.measure_formats,
    "replay-probabilities": partial(
        replay.measure_shape, shape="probabilities", model_count=100, record_count=3_000_000, max_cost=3
    ),
    "replay-hugging-face": partial(
        replay.measure_shape, shape="hugging-face", model_count=100, record_count=3_000_000, max_cost=3
    ),
    "replay-text": partial(replay.measure_shape, shape="text", model_count=1, record_count=1_000_000, max_cost=15),
    "replay-embedding": partial(
        replay.measure_shape, shape="embedding", model_count=1, record_count=60_000, max_cost=3
    ),
    "replay-paper": partial(replay.measure_paper_corpus, baseline_count=30_000),
    "first-use": replay.measure_first_use,
    "commands": commands.measure_commands,
    "delay-10": partial(latency.measure_latency, records_per_second=10, duration_seconds=20),
    "delay-20000": partial(latency.measure_latency, records_per_second=20_000, duration_seconds=12),
    "restart": restart.measure_restart,
    "two-workers": throughput.measure_two_workers,
    "idle": resources.measure_idle_usage,
    "memory": resources.measure_memory_growth,
    "compressed-backlog": compressed_backlog.measure_backlog,
    "dashboards": dashboards.measure_queries,
    "slow-replay-paper": partial(replay.measure_paper_corpus, baseline_count=300_000),
}


def main():
    options = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind as on Ctrl-C, which stops the servers
    log_message(
        f"Python {platform.python_version()}, {os.cpu_count()} {platform.machine()} cores, scale {options.scale:g}"
    )
    with BenchmarkContext(options.scale) as context:
        names = select_scenarios(options.prefixes)
        failed_names = [name for name in names if not run_scenario(name, context, options.json)]
    return f"Could not measure: {', '.join(failed_names)}" if failed_names else None


def parse_arguments():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", epilog=f"Scenarios: {', '.join(SCENARIOS)}.")
    parser.add_argument(
        "prefixes", nargs="*", metavar="SCENARIO", help="a name or its first word; by default, all but slow"
    )
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size; targets are meant for 1")
    parser.add_argument("--json", action="store_true", help="print one JSON object for each result")
    options = parser.parse_args()
    for prefix in options.prefixes:
        if not select_scenarios([prefix]):
            parser.error(f"no scenario is called {prefix}")
    if not options.scale > 0:
        parser.error("--scale must be above zero")
    return options


def select_scenarios(prefixes):
    if not prefixes:
        return [name for name in SCENARIOS if not has_prefix(name, "slow")]
    return [name for name in SCENARIOS if any(has_prefix(name, prefix) for prefix in prefixes)]


def has_prefix(name, prefix):
    """Match whole words: `worker-margin-100` has the prefix `worker-margin`, but not `worker-margin-1`."""
    return f"{name}-".startswith(f"{prefix}-")


def run_scenario(name, context, as_json):
    """Print the scenario's results, and return whether it succeeded."""
    log_message(f"\n{name}")
    start_time = time.monotonic()
    try:
        for result in SCENARIOS[name](context):
            print(json.dumps({"scenario": name} | result.to_dict()) if as_json else f"  {result}", flush=True)
    except (RuntimeError, TimeoutError, ServiceUnavailableError) as error:
        log_message(f"  failed: {error}")
        return False
    log_message(f"  took {time.monotonic() - start_time:.0f} s")
    return True


def log_message(text):
    print(text, file=sys.stderr, flush=True)


if __name__ == "__main__":
    sys.exit(main())
