"""Idempotent writes: writing rows again changes nothing."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from driftwire.agents.store.deletion import delete_key_rows
from driftwire.agents.store.encoding import encode_json_values, encode_text
from driftwire.agents.store.schema import UtcDateTime, get_tables
from driftwire.models.tables import Deletion, Row
from driftwire.models.times import to_datetime


def write_rows(engine: sa.Engine, rows: Iterable[Row]) -> None:
    with engine.begin() as connection:
        apply_rows(connection, rows)


def apply_rows(connection: sa.Connection, rows: Iterable[Row]) -> None:
    """Upsert `rows`, which may belong to any tables, and run each `Deletion` among them in its turn."""
    tables = get_tables()
    rows_by_table: dict[sa.Table, list[Row]] = defaultdict(list)

    def flush_rows() -> None:
        for table, table_rows in rows_by_table.items():
            upsert_rows(connection, table, table_rows)
        rows_by_table.clear()

    for row in rows:
        if type(row) is Deletion:
            flush_rows()
            delete_key_rows(connection, row)
        else:
            rows_by_table[tables[type(row)]].append(row)
    flush_rows()


def upsert_rows(connection: sa.Connection, table: sa.Table, rows: Sequence[Row]) -> None:
    dialect = connection.dialect.name
    connection.exec_driver_sql(_compile_upsert(table, dialect), _encode_rows(table, rows, dialect))


def build_upsert(table: sa.Table, dialect: str) -> sqlite.Insert | postgresql.Insert:
    """On a conflict, the statement replaces the row only if the table has `revision_columns` and they are no lower."""
    insert = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    revision_columns = table.info.get("revision_columns")
    if not revision_columns:
        return insert.on_conflict_do_nothing()
    new_revision = sa.tuple_(*(insert.excluded[name] for name in revision_columns))
    stored_revision = sa.tuple_(*(table.columns[name] for name in revision_columns))
    return insert.on_conflict_do_update(
        index_elements=list(table.primary_key),
        set_={column.name: insert.excluded[column.name] for column in table.columns if not column.primary_key},
        where=new_revision >= stored_revision,
    )


@cache
def _compile_upsert(table: sa.Table, dialect: str) -> str:
    """Return SQL with positional parameters, in column order."""
    compiler_dialect = sqlite.dialect() if dialect == "sqlite" else postgresql.dialect(paramstyle="format")  # type: ignore[no-untyped-call]
    return str(build_upsert(table, dialect).compile(dialect=compiler_dialect))


def _encode_rows(table: sa.Table, rows: Sequence[Row], dialect: str) -> list[Row]:
    """Convert by column, which costs a fraction of SQLAlchemy's conversion by row."""
    values_by_column = zip(*rows, strict=True)
    encoded_columns = [
        _encode_column(column.type, values, dialect)
        for column, values in zip(table.columns, values_by_column, strict=True)
    ]
    return list(zip(*encoded_columns, strict=True))


def _encode_column(sql_type: sa.types.TypeEngine[Any], values: Sequence[Any], dialect: str) -> Sequence[object]:
    if isinstance(sql_type, sa.JSON):
        return encode_json_values(values)
    if isinstance(sql_type, sa.Text) and "\0" in "".join(filter(None, values)):
        return [value and encode_text(value) for value in values]
    if isinstance(sql_type, UtcDateTime):
        return _encode_times(values, dialect)
    return values


def _encode_times(event_times: Sequence[int | None], dialect: str) -> Sequence[object]:
    if dialect != "sqlite":
        return [None if time is None else to_datetime(time) for time in event_times]
    texts = pa.array(event_times, pa.int64()).view(pa.timestamp("us")).cast(pa.string())  # SQLAlchemy's format
    return list(texts.to_numpy(zero_copy_only=False))
