"""Reads a database that has not been migrated, without changing it under the workers that may be using it."""

import re
from collections.abc import Iterable

import sqlalchemy as sa

_QUERY_START = re.compile(r"\s*(?:(?P<with>WITH\s+(?:RECURSIVE\s+)?)|(?=SELECT\b))")


def emulate_current_schema(connection: sa.Connection, tables: Iterable[sa.Table]) -> None:
    """Make the engine's queries see each missing column as null, and each missing table as empty.

    A common table expression of the same name hides each such table. This suffices while migrations only add.
    """
    definitions = ", ".join(filter(None, (_define_table(connection, table) for table in tables)))
    if not definitions:
        return

    @sa.event.listens_for(connection.engine, "before_cursor_execute", retval=True)
    def add_definitions(
        _connection: object, _cursor: object, statement: str, parameters: object, *_: object
    ) -> tuple[str, object]:
        if match := _QUERY_START.match(statement):
            prefix = f"{match['with']}{definitions}, " if match["with"] else f"WITH {definitions} "
            statement = prefix + statement[match.end() :]
        return statement, parameters


def _define_table(connection: sa.Connection, table: sa.Table) -> str | None:
    """Return None if the stored table has all of `table`'s columns."""
    inspector = sa.inspect(connection)
    stored_columns = inspector.get_columns(table.name) if inspector.has_table(table.name) else []
    stored_names = {column["name"] for column in stored_columns}
    if stored_names.issuperset(table.columns.keys()):
        return None
    columns = [
        sa.column(column.name) if column.name in stored_names else sa.cast(sa.null(), column.type).label(column.name)
        for column in table.columns
    ]
    stored_table = sa.table(table.name, schema=inspector.default_schema_name)
    query = sa.select(*columns).select_from(stored_table) if stored_names else sa.select(*columns).where(sa.false())
    return (
        f"{connection.dialect.identifier_preparer.quote(table.name)} AS NOT MATERIALIZED ({query.compile(connection)})"
    )
