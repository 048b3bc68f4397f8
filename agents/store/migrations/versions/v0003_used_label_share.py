"""Store the share of a model's labels that were used, which `doctor` shows."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("models", sa.Column("used_label_share", sa.Double()))
