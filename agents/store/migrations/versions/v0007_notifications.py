"""Add the incidents that have paged, and the outbox of notifications."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "paged_incidents",
        sa.Column("incident", sa.Text(), primary_key=True),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("page", sa.Text(), nullable=False, index=True),
        sa.Column("cause", sa.Text(), nullable=False, index=True),
        sa.Column("severity", sa.Text(), nullable=False),
        sa.Column("is_open", sa.Boolean(), nullable=False),
        sa.Column("is_silenced", sa.Boolean(), nullable=False),
    )
    op.create_table(
        "notifications",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("destination", sa.Text(), nullable=False),
        sa.Column("event", sa.Text(), nullable=False),
        sa.Column("page", sa.Text(), nullable=False, index=True),
        sa.Column("status", sa.Text(), nullable=False, index=True),
        sa.Column("payload", sa.Text()),
        sa.Column("queued", sa.DateTime(timezone=True), nullable=False),
        sa.Column("next_attempt", sa.DateTime(timezone=True), nullable=False),
        sa.Column("attempt_count", sa.BigInteger(), nullable=False),
        sa.Column("failure", sa.Text()),
        sa.UniqueConstraint("destination", "event", name="uq_notifications_destination_event"),
        sqlite_autoincrement=True,
    )
