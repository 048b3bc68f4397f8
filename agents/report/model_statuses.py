"""Reads what the `models` table says about how each version's records are read."""

from typing import NamedTuple

import sqlalchemy as sa

from driftwire.agents.formatting import format_model_version
from driftwire.agents.store.schema import get_table
from driftwire.models.margins.rows import MODELS

MAX_WARNED_VERSION_COUNT = 20  # chosen by hand


class VersionReading(NamedTuple):
    model: str
    version: str
    score_kind: str | None
    warning: str | None

    @property
    def name(self) -> str:
        return format_model_version(self.model, self.version)


def select_readings(engine: sa.Engine) -> list[VersionReading]:
    """Return the versions with the most records first."""
    columns = get_table(MODELS).c
    query = sa.select(*(columns[name] for name in VersionReading._fields))
    with engine.connect() as connection:
        rows = connection.execute(query.order_by(columns.records.desc(), columns.model, columns.version))
        return list(map(VersionReading._make, rows))


def list_warnings(readings: list[VersionReading]) -> list[str]:
    warnings = [f"Model {reading.name}: {reading.warning}" for reading in readings if reading.warning]
    if (omitted_count := len(warnings) - MAX_WARNED_VERSION_COUNT) > 0:
        warnings[MAX_WARNED_VERSION_COUNT:] = [
            f"{omitted_count:,} more versions have a `warning` in the table `models`."
        ]
    return warnings
