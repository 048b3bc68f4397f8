"""The SQL tables of notifications. Neither holds a URL."""

from enum import StrEnum, auto

import sqlalchemy as sa

from driftwire.agents.store.schema import UtcDateTime


class Status(StrEnum):
    PENDING = auto()
    SUSPENDED = auto()  # while its page is acknowledged or muted
    DELIVERED = auto()
    ABANDONED = auto()


# Each row is a `PagedIncident`.
paged_incidents = sa.Table(
    "paged_incidents",
    sa.MetaData(),
    sa.Column("incident", sa.Text(), primary_key=True),
    sa.Column("revision", sa.BigInteger(), nullable=False),
    sa.Column("page", sa.Text(), nullable=False, index=True),
    sa.Column("cause", sa.Text(), nullable=False, index=True),
    sa.Column("severity", sa.Text(), nullable=False),
    sa.Column("is_open", sa.Boolean(), nullable=False),
    sa.Column("is_silenced", sa.Boolean(), nullable=False),
    info={"revision_columns": ("revision",)},
)

# Each row is one notification for one destination.
notifications = sa.Table(
    "notifications",
    sa.MetaData(),
    sa.Column("id", sa.Integer(), primary_key=True),  # ascending, in the order of the alerts
    sa.Column("destination", sa.Text(), nullable=False),  # a `Destination.id`
    sa.Column("event", sa.Text(), nullable=False),  # the alert's id
    sa.Column("page", sa.Text(), nullable=False, index=True),
    sa.Column("status", sa.Text(), nullable=False, index=True),
    sa.Column("payload", sa.Text()),  # the `Notification` as JSON, until it is delivered or abandoned
    sa.Column("queued", UtcDateTime(), nullable=False),
    sa.Column("next_attempt", UtcDateTime(), nullable=False),
    sa.Column("attempt_count", sa.BigInteger(), nullable=False),
    sa.Column("failure", sa.Text()),  # the reason for the latest one
    sa.UniqueConstraint("destination", "event", name="uq_notifications_destination_event"),
    sqlite_autoincrement=True,  # so that a claim on a deleted row cannot update a later one
)
