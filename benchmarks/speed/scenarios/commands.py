"""CPU seconds of the other commands, start-up included, on a small and a large input."""

import tempfile
from pathlib import Path
from random import Random

import msgspec
import numpy as np

from benchmarks.speed.files import write_records
from benchmarks.speed.generators import PredictionGenerator
from benchmarks.speed.processes import DRIFTWIRE_EXECUTABLE, build_baseline_command, measure_command
from benchmarks.speed.results import ScalarResult
from driftwire.agents.batch.result_files import get_database_url
from driftwire.agents.demo.scenario import generate_scenario
from driftwire.agents.store.database import open_database
from driftwire.models.concepts.rows import CONCEPT_WINDOWS, CONCEPTS
from driftwire.models.incidents.rows import INCIDENTS
from driftwire.models.margins.rows import MARGIN_WINDOWS, MODELS
from tests.agents.command_line import replay_records
from tests.agents.report.factories import (
    get_day,
    insert_rows,
    make_concept,
    make_concept_windows,
    make_incident,
    make_margin_windows,
    make_model,
)
from tests.models.inputs.streams import draw_topics, generate_texts

READING_COMMANDS = ["report", "incidents", "explain Amazon", "explain sentiment", "concepts --since 7d --csv"]
TEXT_COUNTS = (200, 200_000)
SENT_COUNTS = (200, 1_000_000)


def measure_commands(context):
    yield ScalarResult("--help", _measure_seconds("--help"), "s")
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        yield from _measure_reading_commands(directory)
        for count in map(context.scale_count, SENT_COUNTS):
            path = write_records(directory / "predictions.jsonl", PredictionGenerator(100), count)
            seconds = _measure_seconds("send", "--predictions", path, DRIFTWIRE_BROKER=context.broker)
            yield ScalarResult(f"send, {count:,} predictions", seconds, "s")
        for count in TEXT_COUNTS:
            yield from _measure_classifier(directory, count)


def _measure_reading_commands(directory):
    demo_directory = replay_records(directory, generate_scenario(1, 1_790_000_000 * 10**6))
    create_large_database(directory / "large")
    for name, database in (("the demo's", demo_directory), ("a large", directory / "large")):
        for command in READING_COMMANDS:
            seconds = _measure_seconds(*command.split(), "--database", database)
            yield ScalarResult(f"{command}, on {name} database", seconds, "s")


def _measure_classifier(directory, text_count):
    rng = np.random.default_rng(0)
    topics = draw_topics(rng, text_count)
    labels = (topics % 2).tolist()
    rows = [{"text": text, "label": label} for text, label in zip(generate_texts(rng, topics), labels, strict=True)]
    path, model_path = directory / "texts.jsonl", directory / "texts.model"
    path.write_bytes(msgspec.json.Encoder().encode_lines(rows))
    baseline = measure_command([*build_baseline_command("linear_svc"), path])
    yield ScalarResult(f"scikit-learn's training, {text_count:,} texts", baseline.cpu_seconds, "s")
    yield ScalarResult(f"train, {text_count:,} texts", _measure_seconds("train", path, "--out", model_path), "s")
    yield ScalarResult(f"score, {text_count:,} texts", _measure_seconds("score", model_path, path), "s")


def _measure_seconds(*arguments, **environment):
    return measure_command([DRIFTWIRE_EXECUTABLE, *arguments], extra_environment=environment).cpu_seconds


def create_large_database(directory):
    """Store 70,000 concepts, 5,000 models, 6,000 incidents and half a million windows."""
    directory.mkdir()
    engine, random = open_database(get_database_url(directory)), Random(0)
    concepts = ["Amazon", *(f"concept {index}" for index in range(1, 70_000))]
    models = ["sentiment", *(f"model {index}" for index in range(1, 5000))]

    insert_rows(engine, CONCEPTS, [make_random_concept(name, random) for name in concepts])
    for name in concepts[:1000]:
        bin_count = 5000 if name == "Amazon" else 100
        neighbour_counts = [
            {neighbour: random.randint(1, 30) for neighbour in random.sample(concepts[:50], 20)}
            for _ in range(bin_count)
        ]
        insert_rows(engine, CONCEPT_WINDOWS, make_concept_windows(name, neighbour_counts))

    insert_rows(engine, MODELS, [make_model(name) for name in models])
    for name in models:
        window_count = 200_000 if name == "sentiment" else 40
        medians = [2 + random.random() for _ in range(window_count)]
        insert_rows(engine, MARGIN_WINDOWS, make_margin_windows(name, medians))

    for kind, names in (("concept", concepts[:1000] * 3), ("margin", models[:3000])):
        incidents = [
            make_incident(kind, name, id=f"{kind}{index}", opened=get_day(6 + random.random()))
            for index, name in enumerate(names)
        ]
        insert_rows(engine, INCIDENTS, incidents)
    engine.dispose()


def make_random_concept(name, random):
    first_seen = get_day(random.randint(-900, 5))
    last_seen = get_day(10 - min(random.expovariate(0.5), 5))
    needed_count = random.choice([0, 20, 70])
    return make_concept(name, needed=needed_count, change=random.random(), first_seen=first_seen, last_seen=last_seen)
