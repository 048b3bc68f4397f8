"""Store what each version's scores are read as, and any signs that they are misread."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("models", sa.Column("score_kind", sa.Text()))
    op.add_column("models", sa.Column("warning", sa.Text()))
