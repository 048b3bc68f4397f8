"""Deletes a model or corpus. The shard that owns it does the work, in order with its records."""

import asyncio

import sqlalchemy as sa
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from driftwire.agents.kafka.commands import send_command
from driftwire.agents.kafka.connection import connect_admin
from driftwire.agents.settings import Settings
from driftwire.agents.store.database import HEAD_REVISION, open_database, read_revision, translate_database_errors
from driftwire.agents.store.deletion import has_key_rows
from driftwire.agents.store.schema import get_table
from driftwire.agents.store.writer import write_rows
from driftwire.agents.worker.group_protocol import describe_group
from driftwire.models.errors import DriftwireError
from driftwire.models.incidents.rows import OPERATOR_ACTIONS
from driftwire.models.tables import Deletion

# Both chosen by hand.
_CONFIRMATION_TIMEOUT_SECONDS = 120
_POLL_INTERVAL_SECONDS = 0.25


async def delete_key(settings: Settings, deletion: Deletion, *, by: str | None, note: str | None) -> bool:
    """Return True once a worker has deleted the key. If none is running, delete only its rows and return False."""
    engine = open_database(settings.service.database, create=False)
    with translate_database_errors(engine):
        with engine.connect() as connection:
            if read_revision(connection) != HEAD_REVISION:
                raise DriftwireError("the database has an older schema; first start a worker, which migrates it")
            if not has_key_rows(connection, deletion):
                raise DriftwireError(f"no {deletion.key_column} is called {deletion.key!r}")
        fields = {"action": "delete", deletion.key_column: deletion.key, "by": by, "note": note}
        command = await send_command(settings.kafka, fields)
        async with connect_admin(settings.kafka) as admin:
            for _ in range(round(_CONFIRMATION_TIMEOUT_SECONDS / _POLL_INTERVAL_SECONDS)):
                if _is_applied(engine, command["id"]):
                    return True
                if await _is_group_empty(admin, settings.kafka.topic_prefix):
                    write_rows(engine, [deletion])
                    return False
                await asyncio.sleep(_POLL_INTERVAL_SECONDS)
    raise DriftwireError(
        f"no worker has deleted {deletion.key!r} within {_CONFIRMATION_TIMEOUT_SECONDS} s; "
        "the command is queued, and takes effect once the workers have read their backlog"
    )


async def _is_group_empty(admin: AIOKafkaAdminClient, group_id: str) -> bool:
    """False if the broker does not say."""
    try:
        return not (await describe_group(admin, group_id)).member_count
    except KafkaError:
        return False


def _is_applied(engine: sa.Engine, command_id: str) -> bool:
    with engine.connect() as connection:
        return bool(connection.scalar(sa.exists().where(get_table(OPERATOR_ACTIONS).c.id == command_id).select()))
