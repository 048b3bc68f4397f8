"""The sanity checks of `doctor`: on a sample of each input topic, and on the stored status of each model."""

from collections import defaultdict

import pyarrow as pa
import sqlalchemy as sa

from driftwire.agents.report.model_statuses import VersionReading, list_warnings, select_readings
from driftwire.agents.settings import Settings
from driftwire.models.batches import Stream, concat_batches, sort_by_time
from driftwire.models.decoding.field_mapper import FieldMapper
from driftwire.models.decoding.input_checks import InputChecks, Problem
from driftwire.models.margins.rows import ModelStatus
from driftwire.models.margins.spec import MARGIN_MONITOR

_MAX_LISTED_VERSION_COUNT = 5  # of each kind of scores; chosen by hand


class SampleChecks:
    """`engine` is None if the database is empty or unusable."""

    def __init__(self, settings: Settings, engine: sa.Engine | None) -> None:
        self._config = settings.get_config(MARGIN_MONITOR)
        self._input_checks = InputChecks(self._config.overrides)
        self._readings = select_readings(engine) if engine else []
        self._input_checks.add_models({reading.model for reading in self._readings})
        self._batches: list[pa.RecordBatch] = []

    def add_sample(self, stream: Stream, batch: pa.RecordBatch, mapper: FieldMapper, default_time: int) -> None:
        self._input_checks.add_batch(stream, batch, mapper, default_time)
        if stream in ("predictions", "labels"):
            self._batches.append(batch)

    def run_checks(self) -> tuple[str | None, list[Problem]]:
        """Return what the models' scores are read as, and the problems."""
        checks, readings = self._input_checks, self._readings + self._read_new_models()
        problems = [*checks.find_field_problems(), *checks.find_record_problems()]
        problems += [Problem(problem.text) for problem in checks.find_model_problems()]  # it may be yet to start
        return _describe_score_kinds(readings), problems + list(map(Problem, list_warnings(readings)))

    def _read_new_models(self) -> list[VersionReading]:
        """Monitor the sampled records of the models for which no worker has stored a status."""
        if not self._batches:
            return []
        batch, stored_models = sort_by_time(concat_batches(self._batches)), {each.model for each in self._readings}
        batch = batch.filter(pa.array([model not in stored_models for model in batch["model"].to_pylist()], pa.bool_()))
        if not len(batch):
            return []
        monitor = MARGIN_MONITOR.create_monitor(self._config)
        monitor.process_batch(batch)
        statuses = [row for row in monitor.drain_statuses() if isinstance(row, ModelStatus)]
        return [VersionReading(each.model, each.version, each.score_kind, each.warning) for each in statuses]


def _describe_score_kinds(readings: list[VersionReading]) -> str | None:
    names_by_kind = defaultdict(list)
    for reading in readings:
        if reading.score_kind:
            names_by_kind[reading.score_kind].append(reading.name)
    clauses = []
    for kind, names in names_by_kind.items():
        omitted_count = len(names) - _MAX_LISTED_VERSION_COUNT
        suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
        clauses.append(f"{kind} for {', '.join(names[:_MAX_LISTED_VERSION_COUNT])}{suffix}")
    return f"read as {'; '.join(clauses)}" if clauses else None
