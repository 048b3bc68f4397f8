"""Store the windows of each label of a multi-label version."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "label_windows",
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("model", "version", "label")),
        sa.Column("number", sa.BigInteger(), nullable=False),
        *(sa.Column(name, sa.DateTime(timezone=True), nullable=False) for name in ("started", "ended")),
        sa.Column("share", sa.Double(), nullable=False),
        *(sa.Column(name, sa.Double()) for name in ("mean", "predicted_mean")),
        sa.PrimaryKeyConstraint("model", "version", "label", "number"),
    )
    op.create_index("ix_label_windows_ended", "label_windows", ["ended"])
