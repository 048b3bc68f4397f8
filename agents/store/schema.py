"""SQLAlchemy tables, derived from the `TableSpec`s of the registered monitors and of the incident tracker."""

import typing
from datetime import UTC, datetime
from functools import cache
from types import NoneType
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

from driftwire.agents.registry import get_monitor_specs
from driftwire.models.incidents.rows import INCIDENT_EVENTS, INCIDENTS, OPERATOR_ACTIONS
from driftwire.models.tables import TableSpec
from driftwire.models.times import EventTime


class UtcDateTime(sa.TypeDecorator[datetime]):
    """A timestamp that is read back in UTC, including from SQLite, which stores no time zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        if value is None:
            return None
        return value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


_JSON = sa.JSON().with_variant(JSONB(), "postgresql")
_SQL_TYPES: dict[object, sa.types.TypeEngine[Any]] = {
    str: sa.Text(),
    int: sa.BigInteger(),
    float: sa.Double(),
    bool: sa.Boolean(),
    EventTime: UtcDateTime(),
    dict: _JSON,
    list: _JSON,
}


def get_table_specs() -> list[TableSpec]:
    monitor_tables = [table for spec in get_monitor_specs() for table in spec.tables]
    return [*monitor_tables, INCIDENTS, INCIDENT_EVENTS, OPERATOR_ACTIONS]


def get_tables() -> dict[type, sa.Table]:
    """Return each result table by its row type."""
    return {spec.row_type: get_table(spec) for spec in get_table_specs()}


@cache
def get_table(spec: TableSpec) -> sa.Table:
    annotations = typing.get_type_hints(spec.row_type, include_extras=True)
    columns = [_build_column(spec, name, annotation) for name, annotation in annotations.items()]
    primary_key = sa.PrimaryKeyConstraint(*spec.primary_key)
    # Tables have no foreign keys, so they share no MetaData: the registry alone decides which tables exist.
    return sa.Table(spec.name, sa.MetaData(), *columns, primary_key, info={"revision_columns": spec.revision_columns})


def _build_column(spec: TableSpec, name: str, annotation: object) -> sa.Column[Any]:
    member_types = typing.get_args(annotation) if typing.get_origin(annotation) is typing.Union else (annotation,)
    value_type, *other_types = (member for member in member_types if member is not NoneType)
    sql_type = _SQL_TYPES.get(value_type) or _SQL_TYPES.get(typing.get_origin(value_type))
    if sql_type is None or other_types:
        raise TypeError(f"the column {spec.name}.{name} has the type {annotation}, which has no SQL equivalent")
    return sa.Column(name, sql_type, nullable=NoneType in member_types, index=name == spec.indexed_column)


incidents = get_table(INCIDENTS)
IS_OPEN = incidents.c.resolved.is_(None)

# Key-value metadata about the database itself. See metadata.py.
facts = sa.Table(
    "facts",
    sa.MetaData(),
    sa.Column("name", sa.Text(), primary_key=True),
    sa.Column("value", sa.Text(), nullable=False),
)
