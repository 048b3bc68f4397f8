"""Removes every row of one model or corpus."""

import sqlalchemy as sa

from driftwire.agents.registry import get_monitor_specs
from driftwire.agents.store.encoding import encode_text
from driftwire.agents.store.schema import get_table, incidents
from driftwire.models.incidents.rows import INCIDENT_EVENTS, OPERATOR_ACTIONS
from driftwire.models.tables import Deletion


def delete_key_rows(connection: sa.Connection, deletion: Deletion) -> None:
    """Commands that named the key itself stay in `operator_actions`, as the record of who deleted it."""
    key = encode_text(deletion.key)
    events, actions = get_table(INCIDENT_EVENTS), get_table(OPERATOR_ACTIONS)
    incident_ids = sa.select(incidents.c.id).where(incidents.c[deletion.key_column] == key)
    connection.execute(events.delete().where(events.c.incident.in_(incident_ids)))
    connection.execute(
        actions.delete().where(actions.c.incident.in_(incident_ids) | actions.c.target.in_(incident_ids))
    )
    for table in _list_key_tables(deletion.key_column):
        connection.execute(table.delete().where(table.c[deletion.key_column] == key))


def has_key_rows(connection: sa.Connection, deletion: Deletion) -> bool:
    columns = [table.c[deletion.key_column] for table in _list_key_tables(deletion.key_column)]
    return any(connection.scalar(sa.exists().where(column == encode_text(deletion.key)).select()) for column in columns)


def _list_key_tables(key_column: str) -> list[sa.Table]:
    specs = [spec for spec in get_monitor_specs() if spec.key == key_column]
    return [*(get_table(table) for spec in specs for table in spec.tables), incidents]
