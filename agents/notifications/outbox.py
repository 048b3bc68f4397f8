"""The notifications that wait in SQL. Any worker may claim one, and its lease keeps the others from sending it too."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from driftwire.agents.notifications.paging import Notification
from driftwire.agents.notifications.tables import Status, notifications

# All chosen by hand.
LEASE_DURATION = timedelta(seconds=60)  # longer than an attempt's socket timeouts
MAX_AGE = timedelta(days=3)  # outlasts a weekend
_MIN_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 1, 120

_columns = notifications.c
_is_pending = _columns.status == Status.PENDING


class Claim(NamedTuple):
    id: int
    notification: Notification
    queued: datetime
    attempt_count: int  # including this attempt


class Backlog(NamedTuple):
    pending_count: int = 0
    abandoned_count: int = 0  # since the destination's latest delivery
    failure: str | None = None  # the reason, if one of those has failed


def claim_notification(engine: sa.Engine, destination_id: str, now: datetime) -> Claim | None:
    """Lease the oldest notification that is due, and that has no earlier one of its page pending."""
    earlier = notifications.alias().c
    has_earlier = sa.exists().where(
        earlier.destination == destination_id,
        earlier.page == _columns.page,
        earlier.status == Status.PENDING,
        earlier.id < _columns.id,
    )
    is_due = _is_pending & (_columns.destination == destination_id) & (_columns.next_attempt <= now)
    query = sa.select(notifications).where(is_due, ~has_earlier).order_by(_columns.id).limit(1)
    with engine.begin() as connection:
        while row := connection.execute(query).first():
            attempt_count = row.attempt_count + 1
            lease = notifications.update().values(next_attempt=now + LEASE_DURATION, attempt_count=attempt_count)
            if connection.execute(lease.where(_columns.id == row.id, is_due)).rowcount:  # else another worker has it
                return Claim(row.id, msgspec.json.decode(row.payload, type=Notification), row.queued, attempt_count)
    return None


def record_attempt(engine: sa.Engine, claim: Claim, failure: str | None, now: datetime) -> Status:
    """End the lease, and return the notification's new status. `failure` is None after a delivery."""
    update = notifications.update().where(_columns.id == claim.id).values(failure=failure)
    if failure is None:
        status, update = Status.DELIVERED, update.values(status=Status.DELIVERED, payload=None)
    elif now - claim.queued > MAX_AGE:
        status, update = Status.ABANDONED, update.values(status=Status.ABANDONED, payload=None)
    else:
        backoff_seconds = min(_MIN_BACKOFF_SECONDS * 2 ** (claim.attempt_count - 1), _MAX_BACKOFF_SECONDS)
        status, update = Status.PENDING, update.values(next_attempt=now + timedelta(seconds=backoff_seconds))
    with engine.begin() as connection:
        connection.execute(update)
    return status


def count_pending_notifications(engine: sa.Engine) -> dict[str, int]:
    """Return the counts by destination id."""
    query = sa.select(_columns.destination, sa.func.count()).where(_is_pending).group_by(_columns.destination)
    with engine.connect() as connection:
        return dict(connection.execute(query).all())


def read_backlog(engine: sa.Engine, destination_id: str) -> Backlog:
    is_own = _columns.destination == destination_id
    with engine.connect() as connection:
        is_delivered = _columns.status == Status.DELIVERED
        last_delivered_id = connection.scalar(sa.select(sa.func.max(_columns.id)).where(is_own, is_delivered)) or 0
        is_abandoned = (_columns.status == Status.ABANDONED) & (_columns.id > last_delivered_id)
        query = sa.select(_columns.status, _columns.failure).where(is_own, _is_pending | is_abandoned)
        rows = connection.execute(query.order_by(_columns.id.desc())).all()
    statuses = [row.status for row in rows]
    failure = next((row.failure for row in rows if row.failure), None)
    return Backlog(statuses.count(Status.PENDING), statuses.count(Status.ABANDONED), failure)


def transfer_notifications(engine: sa.Engine, destination_ids: Sequence[str], now: datetime) -> None:
    """Give each new destination the rows of a removed one whose URL it is taken to replace.

    That is the most recently used one with the same service and recipient number. The rows of the other removed
    destinations wait for `MAX_AGE`, in case the removal was a mistake.
    """
    query = sa.select(_columns.destination).group_by(_columns.destination).order_by(sa.func.max(_columns.id).desc())
    with engine.begin() as connection:
        stored_ids = connection.scalars(query).all()
        removed_ids = [each for each in stored_ids if each not in destination_ids]
        for new_id in (each for each in destination_ids if each not in stored_ids):
            prefix = new_id.partition(":")[0]
            if old_id := next((each for each in removed_ids if each.startswith(f"{prefix}:")), None):
                removed_ids.remove(old_id)
                transfer = notifications.update().where(_columns.destination == old_id)
                connection.execute(transfer.values(destination=new_id, next_attempt=now))
        is_expired = _columns.destination.in_(removed_ids) & _is_pending & (_columns.queued < now - MAX_AGE)
        abandonment = notifications.update().values(status=Status.ABANDONED, payload=None)
        connection.execute(abandonment.where(is_expired))
