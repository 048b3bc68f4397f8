"""The view of a monitor that registers none. It needs only the monitor's `MonitorSpec`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from driftwire.agents.formatting import format_count, format_value
from driftwire.agents.report.queries import Condition, LimitedRows, StoredRow, select_rows, select_subject_incidents
from driftwire.agents.report.views.base import Explanation, ReportView, SearchScope, Section, SubjectMatch
from driftwire.agents.store.schema import UtcDateTime, get_table, incidents
from driftwire.agents.terminal import print_columns
from driftwire.models.tables import TableSpec

GENERIC_TEMPLATE = "views/generic.html"
MAX_TABLE_ROWS = 20  # chosen by hand


class TablePreview(NamedTuple):
    name: str
    column_names: list[str]
    latest: LimitedRows


class GenericView(ReportView):
    """Shows the latest rows of each table. A subject is any name in an incident, a key column or a subject column."""

    template = GENERIC_TEMPLATE

    def build_section(self) -> Section:
        previews = [self._select_preview(table_spec, sa.true()) for table_spec in self.spec.tables]
        previews = [preview for preview in previews if preview.latest.rows]
        return Section(
            anchor=f"monitor-{self.spec.name}",
            title=self.spec.name.capitalize(),
            row_count=sum(preview.latest.total_count for preview in previews),
            content={"title": self.spec.name.capitalize(), "previews": previews},
        )

    def can_explain(self, incident: StoredRow) -> bool:
        return incident.kind in self.spec.incident_kinds

    def select_subject_names(self, scope: SearchScope) -> list[str]:
        return self._select_names(scope)

    def find_subjects(self, names: Sequence[str], scope: SearchScope) -> list[SubjectMatch]:
        return [SubjectMatch(self, name, scope) for name in self._select_names(scope, names)]

    def explain_subject(self, match: SubjectMatch) -> GenericExplanation:
        def build_condition(table: sa.Table, name_columns: Sequence[sa.Column[Any]]) -> Condition:
            has_name = sa.or_(sa.false(), *(column == match.name for column in name_columns))
            return has_name & self._build_scope_condition(table, match.scope)

        previews = [
            self._select_preview(table_spec, build_condition(get_table(table_spec), self._get_name_columns(table_spec)))
            for table_spec in self.spec.tables
        ]
        is_subject = build_condition(incidents, self._get_incident_name_columns())
        return GenericExplanation(
            match.name,
            self.spec.name,
            select_subject_incidents(self.connection, is_subject),
            [preview for preview in previews if preview.latest.rows],
        )

    def _select_names(self, scope: SearchScope, requested_names: Sequence[str] | None = None) -> list[str]:
        """Return the subject names in `scope`, sorted; with `requested_names`, only those among them."""
        columns = self._get_incident_name_columns()
        for table_spec in self.spec.tables:
            columns += self._get_name_columns(table_spec)
        names: set[str] = set()
        for column in columns:
            is_requested = column.is_not(None) if requested_names is None else column.in_(requested_names)
            query = sa.select(column).where(is_requested, self._build_scope_condition(column.table, scope))
            names.update(self.connection.scalars(query.distinct()))
        return sorted(names)

    def _get_incident_name_columns(self) -> list[sa.Column[Any]]:
        return [incidents.c.subject, incidents.c[self.spec.key]]

    def _get_name_columns(self, table_spec: TableSpec) -> list[sa.Column[Any]]:
        column_names = {self.spec.key, *table_spec.subject_columns}
        return [column for column in get_table(table_spec).columns if column.name in column_names]

    def _build_scope_condition(self, table: sa.Table, scope: SearchScope) -> Condition:
        """Filter by the fields of `scope` that are columns of `table`. A model has no corpus; a corpus, no version."""
        if scope.corpus if self.spec.key == "model" else scope.version:
            return sa.false()
        conditions = [
            sa.func.coalesce(table.c[name], "") == value
            for name, value in scope._asdict().items()
            if value is not None and name in table.c
        ]
        if table is incidents:
            conditions.append(incidents.c.kind.in_(self.spec.incident_kinds))
        return sa.and_(sa.true(), *conditions)

    def _select_preview(self, table_spec: TableSpec, condition: Condition) -> TablePreview:
        """Sort by `expiry_column`, or else the last time column, and then by the primary key; all descending."""
        table = get_table(table_spec)
        time_columns = [column for column in table.columns if isinstance(column.type, UtcDateTime)]
        recency_columns = [table.c[table_spec.expiry_column]] if table_spec.expiry_column else time_columns[-1:]
        order_by = [column.desc().nulls_last() if column.nullable else column.desc() for column in recency_columns]
        order_by += [column.desc() for column in table.primary_key]
        latest = select_rows(self.connection, table, condition, order_by, MAX_TABLE_ROWS)
        return TablePreview(table.name, table.columns.keys(), latest)


class GenericExplanation(Explanation):
    template = GENERIC_TEMPLATE

    def __init__(self, name: str, monitor_name: str, incidents: LimitedRows, previews: list[TablePreview]) -> None:
        self.name = name
        self.incidents = incidents
        self._monitor_name = monitor_name
        self._previews = previews

    def describe_subject(self) -> list[str]:
        sentences = [f"A subject of the {self._monitor_name} monitor."]
        if not self.incidents.total_count:
            sentences.append("It has had no incident.")
        return sentences

    def to_dict(self) -> dict[str, object]:
        return {
            "subject": self.name,
            "monitor": self._monitor_name,
            "incidents": [incident._asdict() for incident in self.incidents.rows],
            "tables": {preview.name: [row._asdict() for row in preview.latest.rows] for preview in self._previews},
        }

    def build_history(self) -> dict[str, object]:
        return {"previews": self._previews} if self._previews else {}

    def print_history(self) -> None:
        for name, column_names, latest in self._previews:
            print(f"\n{name}: the latest {len(latest.rows)} of {format_count(latest.total_count, 'row')}")
            rows = [[format_value(value) for value in row] for row in latest.rows]
            print_columns([column_names, *rows], "<" * len(column_names))
