"""Store the labels of incidents' most affected records, and the interval of each version's estimated accuracy."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "incident_labels",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("incident", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("correct", sa.Boolean()),
        sa.PrimaryKeyConstraint("model", "incident", "id"),
    )
    op.add_column("models", sa.Column("accuracy_low", sa.Double()))
    op.add_column("models", sa.Column("accuracy_high", sa.Double()))
