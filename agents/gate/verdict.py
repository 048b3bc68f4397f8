"""Decides whether an incident reached a severity, and whether the input could have shown one."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, cast

import sqlalchemy as sa

from driftwire.agents.formatting import format_count
from driftwire.agents.store.metadata import SHUFFLED_KEY, write_metadata
from driftwire.agents.store.schema import get_tables
from driftwire.models.incidents.findings import Severity, is_more_severe
from driftwire.models.incidents.rows import Incident
from driftwire.models.tables import Row

_MAX_LISTED_COUNT = 10  # of models in their warm-up; chosen by hand


@dataclass
class Failure:
    """An incident, as it was when it first had its highest severity."""

    severity: Severity
    summary: str


@dataclass
class GateResult:
    """Its fields are keys of `replay --json`."""

    fail_on: Severity
    status: Literal["passed", "failed", "inconclusive"] = "passed"
    failures: dict[str, Failure] = field(default_factory=dict)  # by incident id
    obstacles: list[str] = field(default_factory=list)  # why a part of the input could not be judged
    details: list[str] = field(default_factory=list)  # what was compared, and what was not
    is_shuffled: bool = False  # the predictions had no timestamps, so they were dated at random

    def add_rows(self, rows: Iterable[Row]) -> None:
        """Take a pipeline's rows, which hold every revision of an incident, even of a muted one."""
        for row in rows:
            if isinstance(row, Incident) and not is_more_severe(self.fail_on, severity := cast(Severity, row.severity)):
                previous = self.failures.get(row.id)
                if previous is None or is_more_severe(severity, previous.severity):
                    self.failures[row.id] = Failure(severity, row.summary)

    def decide_status(self, engine: sa.Engine, *, has_candidates: bool) -> None:
        """With `has_candidates`, the comparisons with a reference have already added their obstacles and details."""
        if self.is_shuffled:
            write_metadata(engine, SHUFFLED_KEY, "true")  # for `export`
        if not has_candidates:
            self._check_warmups(engine)
        elif not (self.details or self.obstacles):
            self.obstacles.append("There are no predictions to compare with the reference.")
        self.status = "failed" if self.failures else "inconclusive" if self.obstacles else "passed"

    def describe_verdict(self) -> list[str]:
        """Return a sentence, and then one for each reason."""
        if self.status == "passed":
            return [f"Passed: no incident reached {self.fail_on}."]
        if self.status == "inconclusive":
            return ["The gate cannot judge this input.", *self.obstacles]
        reasons = [f"{incident} ({each.severity}): {each.summary}" for incident, each in self.failures.items()]
        return [f"Failed: {format_count(len(reasons), 'incident')} reached {self.fail_on}.", *reasons, *self.obstacles]

    def _check_warmups(self, engine: sa.Engine) -> None:
        """Without a reference, a subject is judged only after its warm-up. At least one must have been."""
        tables = [table for table in get_tables().values() if "needed" in table.c]
        with engine.connect() as connection:
            statuses = [status for table in tables for status in connection.execute(table.select()).mappings()]
        if all(status["needed"] for status in statuses):
            needed_count = min((status["needed"] for status in statuses), default=0)
            shortfall = f", which needs {format_count(needed_count, 'more record')}" if needed_count else ""
            self.obstacles.append(f"Nothing finished its warm-up{shortfall}. Add records, or give a reference.")
        elif models := sorted({status["model"] for status in statuses if status["needed"] and "model" in status}):
            names = ", ".join(models[:_MAX_LISTED_COUNT])
            self.details.append(f"Not fully judged, since a version is still in its warm-up: {names}.")
