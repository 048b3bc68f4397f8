"""Applies the `retention` setting to each table that has an `expiry_column`. Incidents never expire."""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from driftwire.agents.store.schema import get_table, get_table_specs

_MIN_DATETIME = datetime.min.replace(tzinfo=UTC)


def delete_expired_rows(engine: sa.Engine, retention: int) -> None:
    """Delete the rows that are more than `retention` microseconds older than their table's newest row.

    The wall clock is not used, so that a backfill or an idle stream does not empty a table.
    """
    max_age = timedelta(microseconds=retention)
    for spec in get_table_specs():
        if spec.expiry_column is None:
            continue
        table = get_table(spec)
        event_time = table.c[spec.expiry_column]
        with engine.begin() as connection:
            newest_time = connection.scalar(sa.select(sa.func.max(event_time)))
            if newest_time is not None and max_age < newest_time - _MIN_DATETIME:  # else the cutoff would overflow
                connection.execute(table.delete().where(event_time < newest_time - max_age))
