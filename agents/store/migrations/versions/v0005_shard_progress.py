"""Record how much of each shard's log the database reflects, so that a restored backup is noticed."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "shard_progress",
        sa.Column("monitor", sa.Text(), primary_key=True),
        sa.Column("shard", sa.BigInteger(), primary_key=True),
        sa.Column("next_offset", sa.BigInteger(), nullable=False),
        sa.Column("deletion_offset", sa.BigInteger(), nullable=False),
        sa.Column("updated", sa.DateTime(timezone=True), nullable=False),
    )
