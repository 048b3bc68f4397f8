"""CPU time per record of a file. Each program's usage on a file of 1,000 records is subtracted as start-up cost."""

import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.speed.files import write_records
from benchmarks.speed.generators import DocumentGenerator, PredictionGenerator
from benchmarks.speed.processes import DRIFTWIRE_EXECUTABLE, build_baseline_command, measure_command
from benchmarks.speed.results import DRIFTWIRE_PROGRAM, ProgramResult, ScalarResult, compute_cost_ratio, compute_speedup

STARTUP_RECORDS = 1000
# These are chosen by hand.
FORMAT_RECORDS = 4_000_000
WARMUP_DIVISOR = 20  # the warm-up file has a twentieth of the measured records
REPLAY_COMMAND = [DRIFTWIRE_EXECUTABLE, "replay", "--out", "results"]
PREDICTIONS_COMMAND = [*REPLAY_COMMAND, "--predictions"]
TABLE_COMMAND = [sys.executable, "-m", "benchmarks.speed.replay_table"]
FIRST_USE_INPUTS = {
    "predictions": ("--predictions", partial(PredictionGenerator, 1, "probabilities")),
    "texts": ("--predictions", partial(PredictionGenerator, 1, "text")),
    "documents": ("--documents", partial(DocumentGenerator, tag_count=4)),
}


def measure_shape(context, shape, model_count, record_count, max_cost):
    create_generator = partial(PredictionGenerator, model_count, shape)
    measure = partial(_measure_program, create_generator, context.scale_count(record_count))
    yield (baseline := measure("read_lines", build_baseline_command("read_lines")))
    yield (driftwire := measure(DRIFTWIRE_PROGRAM, PREDICTIONS_COMMAND))
    yield compute_cost_ratio(baseline, driftwire, at_most=max_cost)


def measure_formats(context):
    """Every format holds the same `margin` records."""
    measure = partial(_measure_program, partial(PredictionGenerator, 100), context.scale_count(FORMAT_RECORDS))
    yield (baseline := measure("read_lines", build_baseline_command("read_lines")))
    yield (json_lines := measure("JSON Lines", PREDICTIONS_COMMAND))
    yield compute_cost_ratio(baseline, json_lines, at_most=3.5)
    yield (csv := measure("CSV", PREDICTIONS_COMMAND, ".csv"))
    yield compute_cost_ratio(baseline, csv, at_most=3.5)
    yield (parquet := measure("Parquet", PREDICTIONS_COMMAND, ".parquet"))
    yield compute_cost_ratio(json_lines, parquet, at_most=1)
    yield (table := measure("a table, from Python", TABLE_COMMAND, ".arrow"))
    yield compute_cost_ratio(json_lines, table, at_most=1)


def measure_paper_corpus(context, baseline_count):
    """Use the 2017 paper's scale: 300,000 documents of 30 tags, among 70,000 concepts.

    The baseline reads the first `baseline_count` documents. A lower count favours it, because fewer of the rare
    concepts complete a bin.
    """
    measure = partial(_measure_program, partial(DocumentGenerator, tag_count=30))
    yield (baseline := measure(context.scale_count(baseline_count), "counters", build_baseline_command("counters")))
    yield (driftwire := measure(context.scale_count(300_000), DRIFTWIRE_PROGRAM, [*REPLAY_COMMAND, "--documents"]))
    yield compute_speedup(baseline, driftwire, at_least=15)


def measure_first_use(_context):
    """An empty Numba cache stands in for a new installation."""
    for name, (option, create_generator) in FIRST_USE_INPUTS.items():
        with tempfile.TemporaryDirectory() as directory:
            path = write_records(Path(directory, "small.jsonl"), create_generator(), STARTUP_RECORDS)
            environment = {"NUMBA_CACHE_DIR": str(Path(directory, "cache"))}
            first, second = (
                measure_command([*REPLAY_COMMAND, option, path], extra_environment=environment) for _ in range(2)
            )
        yield ScalarResult(f"{name}: the second run", second.wall_seconds, "s")
        extra_seconds = first.wall_seconds - second.wall_seconds
        yield ScalarResult(f"{name}: the first run, beyond that", extra_seconds, "s", at_most=10)


def _measure_program(create_generator, record_count, program, command, suffix=".jsonl"):
    """The input's path is appended to `command`."""
    with tempfile.TemporaryDirectory() as directory:

        def measure_run(count):
            path = write_records(Path(directory, f"input{suffix}"), create_generator(), STARTUP_RECORDS + count)
            return measure_command([*command, path], count)

        measure_run(record_count // WARMUP_DIVISOR)  # fills Numba's cache
        startup, total = measure_run(0), measure_run(record_count)
    net_usage = total._replace(
        cpu_seconds=total.cpu_seconds - startup.cpu_seconds, wall_seconds=total.wall_seconds - startup.wall_seconds
    )
    return ProgramResult(program, net_usage)
