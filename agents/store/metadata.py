"""Key-value metadata about the database, such as the consumer group that owns it."""

import sqlalchemy as sa

from driftwire.agents.store.schema import facts
from driftwire.agents.store.writer import build_upsert

GROUP_KEY = "group"  # the UUID of the consumer group that owns the database, or REPLAY_GROUP
REPLAY_GROUP = "replay"
URI_KEYS = {"predictions": "predictions_uri", "documents": "documents_uri"}  # by stream: the file that a replay read
SHUFFLED_KEY = "shuffled"  # present if a replay dated its predictions at random


def read_metadata(engine: sa.Engine, name: str) -> str | None:
    with engine.connect() as connection:
        value: str | None = connection.scalar(sa.select(facts.c.value).where(facts.c.name == name))
    return value


def get_or_create_metadata(engine: sa.Engine, name: str, default: str) -> str:
    """Store `default` unless `name` has a value, and return the stored value."""
    with engine.begin() as connection:
        connection.execute(build_upsert(facts, engine.dialect.name), {"name": name, "value": default})
    return read_metadata(engine, name) or default


def write_metadata(engine: sa.Engine, name: str, value: str) -> None:
    """Store `value`, replacing any earlier one."""
    if get_or_create_metadata(engine, name, value) != value:
        with engine.begin() as connection:
            connection.execute(sa.update(facts).where(facts.c.name == name).values(value=value))
