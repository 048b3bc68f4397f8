"""Store each signal that can open a `margin` incident, and the accuracy of each version's latest labels."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    for name in ("spread", "confidence", "novelty", "length", "variance"):
        op.add_column("margin_windows", sa.Column(name, sa.Double()))
    op.add_column("models", sa.Column("recent_accuracy", sa.Double()))
