"""Writes a shard's rows together with its log offset. A database whose offset is too low has lost rows."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import sqlalchemy as sa

from driftwire.agents.store.schema import IS_OPEN, get_table, incidents
from driftwire.agents.store.writer import apply_rows, upsert_rows
from driftwire.agents.wall_clock import get_current_time
from driftwire.models.incidents.rows import Incident
from driftwire.models.tables import Deletion, Row, TableSpec
from driftwire.models.times import EventTime, from_datetime, to_datetime

_LOST_RESOLUTION = "It was resolved during a gap in this database's results."


class ShardProgress(NamedTuple):
    monitor: str
    shard: int
    next_offset: int  # the database has the rows of every log offset below this
    deletion_offset: int  # `next_offset` at the latest deletion
    updated: EventTime


SHARD_PROGRESS = TableSpec("shard_progress", ShardProgress, ("monitor", "shard"), revision_columns=("next_offset",))
shard_progress = get_table(SHARD_PROGRESS)


class ShardPosition(NamedTuple):
    monitor: str
    shard: int
    next_offset: int


class MissingRowsError(Exception):
    """The database was restored from a backup, or failed over to a lagging replica."""

    def __init__(self, last_write_time: int) -> None:
        self.last_write_time = last_write_time  # of the shard's latest rows that the database has, or 0


def write_shard_rows(engine: sa.Engine, position: ShardPosition, rows: Sequence[Row], expected_offset: int) -> None:
    """Store `rows`, which reflect the log up to `position`. Raise if the database is below `expected_offset`."""
    with engine.begin() as connection:
        stored = _read_progress(connection, position)
        if stored.next_offset < expected_offset:
            raise MissingRowsError(stored.updated)
        # A deletion is never undone or repeated, even by a worker that has lost the shard.
        if position.next_offset < stored.deletion_offset:
            return
        rows_after_deletion = list(takewhile(lambda row: type(row) is not Deletion, reversed(rows)))[::-1]
        if position.next_offset <= stored.next_offset:
            rows = rows_after_deletion
        apply_rows(connection, rows)
        if position.next_offset > stored.next_offset:
            has_deletion = len(rows_after_deletion) < len(rows)
            _write_progress(connection, position, position.next_offset if has_deletion else stored.deletion_offset)


def rewrite_incidents(
    engine: sa.Engine, position: ShardPosition, open_incidents: Sequence[Incident], is_owned: Callable[[Any], bool]
) -> None:
    """Make the shard's open incidents in the database equal `open_incidents`, and accept the gap in its other rows.

    `is_owned` selects the shard's rows of the `incidents` table.
    """
    now = to_datetime(get_current_time())
    with engine.begin() as connection:
        stored = connection.execute(sa.select(incidents).where(IS_OPEN))
        resolved_ids = {row.id for row in stored if is_owned(row)} - {incident.id for incident in open_incidents}
        for incident_id in resolved_ids:
            update = incidents.update().where(incidents.c.id == incident_id)
            connection.execute(update.values(resolved=now, updated=now, resolution=_LOST_RESOLUTION))
        apply_rows(connection, open_incidents)
        _write_progress(connection, position, deletion_offset=0)


def read_stored_offsets(engine: sa.Engine) -> dict[tuple[str, int], int]:
    """Return `next_offset` by monitor and shard. An older schema has none."""
    with engine.connect() as connection:
        if not sa.inspect(connection).has_table(shard_progress.name):
            return {}
        return {(row.monitor, row.shard): row.next_offset for row in connection.execute(sa.select(shard_progress))}


def _read_progress(connection: sa.Connection, position: ShardPosition) -> ShardProgress:
    columns = shard_progress.c
    query = sa.select(shard_progress).where(columns.monitor == position.monitor, columns.shard == position.shard)
    if row := connection.execute(query.with_for_update()).first():
        return ShardProgress(*position[:2], row.next_offset, row.deletion_offset, from_datetime(row.updated))
    return ShardProgress(*position[:2], next_offset=0, deletion_offset=0, updated=0)


def _write_progress(connection: sa.Connection, position: ShardPosition, deletion_offset: int) -> None:
    upsert_rows(connection, shard_progress, [ShardProgress(*position, deletion_offset, get_current_time())])
