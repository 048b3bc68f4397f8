"""Shared by the views whose subjects are model versions, with a status row and a series of windows for each."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple

import sqlalchemy as sa

from driftwire.agents.report.chart_builder import ChartBuilder
from driftwire.agents.report.charts import Chart
from driftwire.agents.report.queries import (
    Condition,
    LimitedRows,
    StoredRow,
    select_current_incidents,
    select_rows,
    select_subject_incidents,
)
from driftwire.agents.report.views.base import ReportView, SearchScope, SubjectMatch, WarmupEntry, WarmupList
from driftwire.agents.report.views.statuses import MAX_STATUS_ROWS, StatusExplanation, select_warming_up
from driftwire.agents.report.window_history import WindowHistory
from driftwire.agents.store.schema import IS_OPEN, incidents
from driftwire.models.incidents.findings import FEED_KIND

_TREND_WINDOW_COUNT = 24  # in the chart of each table row; chosen by hand


class ModelEntry(NamedTuple):
    """A row of the section's table."""

    status: StoredRow
    incident: StoredRow | None
    trend: Chart | None


class ModelVersionExplanation(StatusExplanation):
    name_column = "model"
    record_count_column = "records"

    def describe_type(self) -> str:
        return f"model, version {self.status.version}," if self.status.version else "model"


class ModelVersionView(ReportView):
    status_table: ClassVar[sa.Table]
    window_table: ClassVar[sa.Table]

    @abstractmethod
    def build_trend_chart(self, builder: ChartBuilder) -> Chart | None: ...

    def can_explain(self, incident: StoredRow) -> bool:
        return bool(incident.model)

    def select_subject_names(self, scope: SearchScope) -> Iterable[str]:
        model = self.status_table.c.model
        query = sa.select(model).where(self._build_scope_condition(scope))
        return self.connection.scalars(query.distinct().order_by(model))

    def find_subjects(self, names: Sequence[str], scope: SearchScope) -> list[SubjectMatch]:
        table = self.status_table
        query = table.select().where(table.c.model.in_(names), self._build_scope_condition(scope))
        return [
            SubjectMatch(self, status.model, SearchScope(corpus=None, version=status.version), status)
            for status in self.connection.execute(query)
        ]

    def create_explanation[Type: ModelVersionExplanation](
        self, explanation_type: type[Type], match: SubjectMatch
    ) -> Type:
        status = match.status
        assert status is not None  # `find_subjects` sets it
        is_subject = (incidents.c.model == status.model) & (sa.func.coalesce(incidents.c.version, "") == status.version)
        history = self.get_history(status.model, status.version)
        return explanation_type(status, history, select_subject_incidents(self.connection, is_subject))

    def select_monitored_models(self) -> LimitedRows:
        """Return those with an open incident first, then those with the most records."""
        table = self.status_table
        affected_models = sa.select(incidents.c.model).where(IS_OPEN, incidents.c.model.is_not(None))
        order_by = [table.c.model.not_in(affected_models), table.c.records.desc()]
        return select_rows(self.connection, table, table.c.needed <= 0, order_by, MAX_STATUS_ROWS)

    def build_entries(self, statuses: Sequence[StoredRow]) -> list[ModelEntry]:
        is_listed = incidents.c.model.in_([status.model for status in statuses])
        current_incidents = select_current_incidents(self.connection, ("model", "version"), is_listed)
        is_open_feed = is_listed & IS_OPEN & (incidents.c.kind == FEED_KIND)  # it concerns each version of its model
        feed_incidents = select_current_incidents(self.connection, ("model",), is_open_feed)
        entries = []
        for status in statuses:
            windows = self.get_history(status.model, status.version).select_latest(_TREND_WINDOW_COUNT)
            trend = self.build_trend_chart(ChartBuilder(windows)) if windows else None
            incident = current_incidents.get((status.model, status.version))
            if incident is None or incident.resolved:
                incident = feed_incidents.get((status.model,), incident)
            entries.append(ModelEntry(status, incident, trend))
        return entries

    def build_warmup_list(self, record_noun: str) -> WarmupList:
        warming_up = select_warming_up(self.connection, self.status_table)
        entries = [
            WarmupEntry(status.model, status.version and f"version {status.version}", status.records, status.needed)
            for status in warming_up.rows
        ]
        return WarmupList(entries, warming_up.total_count, record_noun)

    def get_history(self, model: str, version: str) -> WindowHistory:
        return WindowHistory(self.connection, self.window_table, model=model, version=version)

    def _build_scope_condition(self, scope: SearchScope) -> Condition:
        if scope.corpus is not None:
            return sa.false()
        return sa.true() if scope.version is None else self.status_table.c.version == scope.version
