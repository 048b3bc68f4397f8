"""Allow a window without margins, as predictions may have only a class."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    with op.batch_alter_table("margin_windows") as table:
        for name in ("mean", "p10", "p50", "p90"):
            table.alter_column(name, existing_type=sa.Double(), nullable=True)
