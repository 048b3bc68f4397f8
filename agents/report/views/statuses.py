"""Shared by the views of monitors that store a status row and a series of windows for each subject.

A status table has the columns `needed` (more records until warm-up ends), `first_seen` and `last_seen`.
"""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import ClassVar, NamedTuple

import sqlalchemy as sa

from driftwire.agents.formatting import format_count, format_datetime, format_number
from driftwire.agents.report.chart_builder import ChartBuilder
from driftwire.agents.report.charts import Chart
from driftwire.agents.report.queries import LimitedRows, StoredRow, select_rows
from driftwire.agents.report.views.base import Explanation
from driftwire.agents.report.window_history import WindowHistory
from driftwire.agents.terminal import format_sparkline, print_columns

# Limits, chosen by hand, that bound the size of the output and the time to write it.
MAX_STATUS_ROWS = 30  # in each table and warm-up list of report.html
_MAX_EXPLAINED_WINDOWS = 5000
_MAX_SPARKLINE_LENGTH = 48  # characters


class StatusTotals(NamedTuple):
    subject_count: int
    record_count: int
    event_times: list[datetime]  # the earliest and the latest; empty if the table is


def select_totals(connection: sa.Connection, record_count_column: sa.Column[int]) -> StatusTotals:
    columns = record_count_column.table.c
    query = sa.select(
        sa.func.count(),
        sa.func.sum(record_count_column),
        sa.func.min(columns.first_seen),
        sa.func.max(columns.last_seen),
    )
    subject_count, record_count, first_seen, last_seen = connection.execute(query).one()
    if not subject_count:
        return StatusTotals(0, 0, [])
    return StatusTotals(subject_count, int(record_count), [first_seen, last_seen])  # PostgreSQL sums to a Decimal


def select_warming_up(connection: sa.Connection, table: sa.Table) -> LimitedRows:
    """Return the subjects that need the fewest records first."""
    return select_rows(connection, table, table.c.needed > 0, [table.c.needed], MAX_STATUS_ROWS)


class StatusExplanation(Explanation):
    name_column: ClassVar[str]  # of the status row; also the key of the name in `to_dict`
    record_count_column: ClassVar[str]
    record_noun: ClassVar[str]
    sparkline_labels: ClassVar[Mapping[str, str]]  # by window column
    scores_title: ClassVar[str] = "Scores"

    def __init__(self, status: StoredRow, history: WindowHistory, incidents: LimitedRows) -> None:
        self.name = getattr(status, self.name_column)
        self.status = status
        self.windows = history.select_latest(_MAX_EXPLAINED_WINDOWS)
        self.incidents = incidents

    @abstractmethod
    def describe_type(self) -> str:
        """Return the noun phrase that completes "A ... with 100 records"."""

    @abstractmethod
    def build_charts(self, builder: ChartBuilder) -> Iterable[Chart | None]:
        """Return the primary chart first."""

    def describe_details(self) -> list[str]:
        return []

    def describe_subject(self) -> list[str]:
        status = self.status
        records = format_count(getattr(status, self.record_count_column), self.record_noun)
        period = f"from {format_datetime(status.first_seen)} to {format_datetime(status.last_seen)}"
        sentences = [f"A {self.describe_type()} with {records} {period}."]
        if status.needed > 0:
            sentences.append(f"Warming up: it needs {format_count(status.needed, f'more {self.record_noun}')}.")
        elif not self.incidents.total_count:
            sentences.append("It has had no incident.")
        sentences += self.describe_details()
        if len(self.windows) == _MAX_EXPLAINED_WINDOWS:
            sentences.append(f"Only the latest {_MAX_EXPLAINED_WINDOWS:,} windows are shown.")
        return sentences

    def to_dict(self) -> dict[str, object]:
        return {
            self.name_column: self.name,
            "status": self.status._asdict(),
            "incidents": [incident._asdict() for incident in self.incidents.rows],
            "windows": [window._asdict() for window in self.windows],
        }

    def build_history(self) -> dict[str, object]:
        charts = self.build_history_charts()
        return {"charts": charts} if charts else {}

    def build_history_charts(self) -> list[Chart]:
        if not self.windows:
            return []
        onsets = [incident.onset for incident in self.incidents.rows if incident.onset >= self.windows[0].started]
        return [chart for chart in self.build_charts(ChartBuilder(self.windows, onsets)) if chart]

    def print_history(self) -> None:
        if not self.windows:
            return
        builder = ChartBuilder(self.windows, max_step_count=_MAX_SPARKLINE_LENGTH)
        rows = [
            [label, format_sparkline(builder.compute_means(column)), format_number(getattr(self.windows[-1], column))]
            for column, label in self.sparkline_labels.items()
            if any(getattr(window, column) is not None for window in self.windows)
        ]
        print(f"\n{self.scores_title} of {format_count(len(self.windows), 'window')}, and the latest")
        print_columns(rows, "<<>")
