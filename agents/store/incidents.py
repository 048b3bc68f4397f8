"""Queries behind the operator commands: `incidents`, `ack`, `mute` and `accept`."""

import sqlalchemy as sa

from driftwire.agents.store.schema import IS_OPEN, get_table, get_table_specs, incidents
from driftwire.models.errors import DriftwireError

_SUBJECT_FIELDS = ("model", "concept", "corpus")  # of a `Command`


def list_incidents(engine: sa.Engine, *, include_resolved: bool, limit: int) -> list[dict[str, object]]:
    """Return the newest incidents first."""
    query = sa.select(incidents).order_by(incidents.c.opened.desc(), incidents.c.id).limit(limit)
    if not include_resolved:
        query = query.where(IS_OPEN)
    with engine.connect() as connection:
        return [dict(row) for row in connection.execute(query).mappings()]


def resolve_target(engine: sa.Engine, target: str) -> dict[str, str]:
    """Return `{field: target}` for a command. `target` is an open incident's id, or a model, concept or corpus."""
    with engine.connect() as connection:
        incident = connection.execute(sa.select(incidents.c.resolved).where(incidents.c.id == target)).first()
        if incident is not None:
            if incident.resolved:
                raise DriftwireError(f"{target} is already resolved")
            return {"incident": target}
        fields = [field for field in _SUBJECT_FIELDS if _has_subject(connection, field, target)]
    if not fields:
        raise DriftwireError(f"no incident, model, concept or corpus is called {target!r}; see `driftwire incidents`")
    if len(fields) > 1:
        options = " or ".join(f"--{field}" for field in fields)
        raise DriftwireError(f"{target!r} has several meanings: give it as {options}")
    return {fields[0]: target}


def _has_subject(connection: sa.Connection, field: str, name: str) -> bool:
    columns = [get_table(spec).c[field] for spec in get_table_specs() if field in spec.subject_columns]
    return any(connection.scalar(sa.exists().where(column == name).select()) for column in columns)
