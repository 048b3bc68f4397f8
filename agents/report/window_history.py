"""Reads one subject's windows from a table that has the columns `number`, `started` and `ended`."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from driftwire.agents.report.queries import Condition, StoredRow

# Chosen by hand.
_CONTEXT_WINDOW_COUNT = 24  # on each side of an incident's onset
_SCAN_BLOCK_SIZE = 4096  # windows; a scan of this many is cheap


class WindowHistory:
    """`key` holds the values of the primary key's columns other than `number`. Results are oldest first."""

    def __init__(self, connection: sa.Connection, table: sa.Table, **key: str) -> None:
        self._connection = connection
        self._query = table.select().filter_by(**key)
        self._number = table.c.number
        self._ended = table.c.ended

    def is_empty(self) -> bool:
        return self._connection.scalar(self._query.with_only_columns(self._number).limit(1)) is None

    def select_latest(self, limit: int, *conditions: Condition) -> list[StoredRow]:
        newest_first = self._query.where(*conditions).order_by(self._number.desc()).limit(limit)
        return list(reversed(self._connection.execute(newest_first).all()))

    def select_end_times(self) -> Sequence[datetime]:
        return self._connection.scalars(self._query.with_only_columns(self._ended).order_by(self._number)).all()

    def select_around(self, time: datetime) -> list[StoredRow]:
        """Return up to `_CONTEXT_WINDOW_COUNT` windows on each side of `time`."""
        is_before = self._ended < time
        before = self.select_latest(_CONTEXT_WINDOW_COUNT, is_before, self._number < self._find_number_bound(time))
        after_query = self._query.where(self._number > before[-1].number) if before else self._query
        after = self._connection.execute(after_query.order_by(self._number).limit(_CONTEXT_WINDOW_COUNT))
        return [*before, *after]

    def _find_number_bound(self, time: datetime) -> int:
        """Return the first block boundary whose window ends at or after `time`, or the boundary after the last window.

        No index covers both the key and the time, so a binary search over blocks avoids scanning a long history.
        """

        def ends_at_or_after_time(boundary: int) -> bool:
            query = self._query.with_only_columns(self._ended >= time).where(self._number >= boundary)
            return bool(self._connection.scalar(query.order_by(self._number).limit(1)))

        last_number = self._connection.scalar(self._query.with_only_columns(sa.func.max(self._number))) or 0
        boundaries = range(_SCAN_BLOCK_SIZE, last_number + 1, _SCAN_BLOCK_SIZE)
        return _SCAN_BLOCK_SIZE * (1 + bisect_left(boundaries, True, key=ends_at_or_after_time))
