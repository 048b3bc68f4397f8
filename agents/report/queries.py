"""Queries that all monitors share: bounded selects, and the `incidents` table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from driftwire.agents.store.schema import IS_OPEN, incidents

type StoredRow = sa.Row[*tuple[Any, ...]]  # its attributes are the fields of its table's `TableSpec.row_type`
type Condition = sa.ColumnElement[bool]

_SEVERITY_RANK = sa.case({"critical": 0, "warning": 1}, value=incidents.c.severity, else_=2)
_OPEN_THEN_NEWEST = (~IS_OPEN, sa.case((IS_OPEN, _SEVERITY_RANK), else_=0), incidents.c.opened.desc())

# Limits, chosen by hand.
_MAX_RANKED_CAUSES = 20  # bounds the CASE expression that sorts causes by their number of effects
_MAX_SUBJECT_INCIDENTS = 200


class LimitedRows(NamedTuple):
    """The result of a query with a LIMIT."""

    rows: Sequence[StoredRow]
    total_count: int  # without the limit

    @property
    def omitted_count(self) -> int:
        return self.total_count - len(self.rows)


def count_rows(connection: sa.Connection, table: sa.Table, condition: Condition) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(table).where(condition)).scalar_one()


def select_rows(
    connection: sa.Connection,
    table: sa.Table,
    condition: Condition,
    order_by: Sequence[sa.ColumnElement[Any]],
    limit: int,
) -> LimitedRows:
    """The primary key breaks ties, so the result is deterministic."""
    query = table.select().where(condition).order_by(*order_by, *table.primary_key).limit(limit)
    rows = connection.execute(query).all()
    total_count = len(rows) if len(rows) < limit else count_rows(connection, table, condition)
    return LimitedRows(rows, total_count)


def select_incidents_by_priority(connection: sa.Connection, limit: int) -> LimitedRows:
    """Sort open before resolved, then by severity, causes before effects, number of effects and recency."""
    largest_causes = (
        sa.select(incidents.c.cause, sa.func.count())
        .where(incidents.c.cause.is_not(None))
        .group_by(incidents.c.cause)
        .order_by(sa.func.count().desc(), incidents.c.cause)
        .limit(_MAX_RANKED_CAUSES)
    )
    effect_counts = dict(connection.execute(largest_causes).all())
    order_by: list[sa.ColumnElement[Any]] = [~IS_OPEN, _SEVERITY_RANK, incidents.c.cause.is_not(None)]
    if effect_counts:
        order_by.append(sa.case(effect_counts, value=incidents.c.id, else_=0).desc())
    order_by.append(incidents.c.opened.desc())
    return select_rows(connection, incidents, sa.true(), order_by, limit)


def select_subject_incidents(connection: sa.Connection, condition: Condition) -> LimitedRows:
    """Return open incidents first, by severity, then the newest."""
    return select_rows(connection, incidents, condition, _OPEN_THEN_NEWEST, _MAX_SUBJECT_INCIDENTS)


def select_current_incidents(
    connection: sa.Connection, key_columns: Sequence[str], condition: Condition
) -> dict[tuple[str, ...], StoredRow]:
    """Return the `id`, `severity` and `resolved` of each key's most severe open incident, or else its newest.

    A key holds the values of `key_columns`, with "" for NULL, as in the monitors' tables.
    """
    columns = incidents.c["id", "severity", "resolved", *key_columns]
    current_incidents: dict[tuple[str, ...], StoredRow] = {}
    for incident in connection.execute(sa.select(*columns).where(condition).order_by(*_OPEN_THEN_NEWEST)):
        key = tuple(getattr(incident, column) or "" for column in key_columns)
        current_incidents.setdefault(key, incident)
    return current_incidents
