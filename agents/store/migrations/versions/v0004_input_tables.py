"""Create the input monitor's tables."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0004"
down_revision = "0003"

TEXT, INTEGER, TIMESTAMP = sa.Text(), sa.BigInteger(), sa.DateTime(timezone=True)
DOUBLE: sa.Double[float] = sa.Double()
JSON = sa.JSON().with_variant(JSONB(), "postgresql")


def upgrade() -> None:
    op.create_table(
        "input_windows",
        sa.Column("model", TEXT, nullable=False),
        sa.Column("version", TEXT, nullable=False),
        sa.Column("number", INTEGER, nullable=False),
        sa.Column("started", TIMESTAMP, nullable=False),
        sa.Column("ended", TIMESTAMP, nullable=False, index=True),
        sa.Column("records", INTEGER, nullable=False),
        sa.Column("texts", INTEGER, nullable=False),
        sa.Column("embeddings", INTEGER, nullable=False),
        sa.Column("mean_length", DOUBLE),
        sa.Column("unfamiliar_share", DOUBLE),
        sa.Column("neighbour_similarity", DOUBLE),
        sa.Column("duplicate_share", DOUBLE, nullable=False),
        sa.Column("affected_share", DOUBLE),
        sa.Column("evidence", DOUBLE),
        sa.Column("threshold", DOUBLE),
        sa.Column("formats", JSON, nullable=False),
        sa.PrimaryKeyConstraint("model", "version", "ended", "number"),
    )
    op.create_table(
        "input_models",
        sa.Column("model", TEXT, nullable=False),
        sa.Column("version", TEXT, nullable=False),
        sa.Column("records", INTEGER, nullable=False),
        sa.Column("needed", INTEGER, nullable=False),
        sa.Column("first_seen", TIMESTAMP, nullable=False),
        sa.Column("last_seen", TIMESTAMP, nullable=False),
        sa.Column("texts", INTEGER, nullable=False),
        sa.Column("embeddings", INTEGER, nullable=False),
        sa.Column("dimensions", INTEGER),
        sa.PrimaryKeyConstraint("model", "version"),
    )
