"""Applies alerts to the stored pages, and adds the resulting notifications to the outbox."""

from collections.abc import Iterable, Sequence
from datetime import datetime

import msgspec
import sqlalchemy as sa

from driftwire.agents.notifications.paging import Decision, Notification, PagedIncident, decide_paging
from driftwire.agents.notifications.tables import Status, notifications, paged_incidents
from driftwire.agents.store.writer import build_upsert
from driftwire.models.incidents.alerts import Alert


def enqueue_alerts(engine: sa.Engine, alerts: Iterable[Alert], destination_ids: Sequence[str], now: datetime) -> None:
    """Applying an alert again changes nothing."""
    with engine.begin() as connection:
        for alert in alerts:
            if decision := decide_paging(alert, _read_related_incidents(connection, alert)):
                connection.execute(build_upsert(paged_incidents, engine.dialect.name), decision.incident._asdict())
                _apply_decision(connection, decision, alert, destination_ids, now)


def _read_related_incidents(connection: sa.Connection, alert: Alert) -> list[PagedIncident]:
    columns, data = paged_incidents.alias().c, alert.data
    has_same_cause = columns.is_open & (columns.cause == (data.cause or data.incident))
    pages = sa.select(columns.page).where((columns.incident == data.incident) | has_same_cause)
    rows = connection.execute(sa.select(paged_incidents).where(paged_incidents.c.page.in_(pages)))
    return [PagedIncident(*row) for row in rows]


def _apply_decision(
    connection: sa.Connection, decision: Decision, alert: Alert, destination_ids: Sequence[str], now: datetime
) -> None:
    columns, page = notifications.c, decision.incident.page
    is_unsent = (columns.page == page) & columns.status.in_([Status.PENDING, Status.SUSPENDED])
    status = Status.SUSPENDED if decision.is_page_silenced else Status.PENDING
    connection.execute(notifications.update().where(is_unsent).values(status=status))
    if decision.change is None:
        return
    if decision.change == "resolved":
        destination_ids, status = _close_page(connection, page), Status.PENDING
    payload = msgspec.json.encode(Notification(page, decision.change, alert)).decode()
    row = {"event": alert.id, "page": page, "status": status, "payload": payload}
    insert = build_upsert(notifications, connection.dialect.name).values(queued=now, next_attempt=now, attempt_count=0)
    for destination_id in destination_ids:
        connection.execute(insert, row | {"destination": destination_id})


def _close_page(connection: sa.Connection, page: str) -> Sequence[str]:
    """Discard the page's suspended notifications, and return the destinations that have been or will be paged."""
    columns = notifications.c
    is_suspended = (columns.page == page) & (columns.status == Status.SUSPENDED)
    is_in_flight = (columns.attempt_count > 0) & columns.failure.is_(None)  # so it may have arrived
    connection.execute(notifications.update().where(is_suspended, is_in_flight).values(status=Status.PENDING))
    connection.execute(notifications.delete().where(is_suspended))
    is_paged = (columns.page == page) & (columns.status != Status.ABANDONED)
    return connection.scalars(sa.select(columns.destination).distinct().where(is_paged)).all()
