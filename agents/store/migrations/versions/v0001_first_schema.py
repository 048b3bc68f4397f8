"""Create the first schema."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0001"
down_revision = None

TEXT, INTEGER, BOOLEAN, TIMESTAMP = sa.Text(), sa.BigInteger(), sa.Boolean(), sa.DateTime(timezone=True)
DOUBLE: sa.Double[float] = sa.Double()
JSON = sa.JSON().with_variant(JSONB(), "postgresql")


def upgrade() -> None:
    op.create_table(
        "margin_windows",
        sa.Column("model", TEXT, nullable=False),
        sa.Column("version", TEXT, nullable=False),
        sa.Column("number", INTEGER, nullable=False),
        sa.Column("started", TIMESTAMP, nullable=False),
        sa.Column("ended", TIMESTAMP, nullable=False, index=True),
        sa.Column("records", INTEGER, nullable=False),
        sa.Column("mean", DOUBLE, nullable=False),
        sa.Column("p10", DOUBLE, nullable=False),
        sa.Column("p50", DOUBLE, nullable=False),
        sa.Column("p90", DOUBLE, nullable=False),
        sa.Column("a_distance", DOUBLE),
        sa.Column("evidence", DOUBLE),
        sa.Column("threshold", DOUBLE),
        sa.Column("estimated_accuracy", DOUBLE),
        sa.Column("accuracy_low", DOUBLE),
        sa.Column("accuracy_high", DOUBLE),
        sa.Column("labelled", INTEGER, nullable=False),
        sa.Column("correct", INTEGER, nullable=False),
        sa.Column("classes", JSON, nullable=False),
        sa.Column("segments", JSON, nullable=False),
        sa.PrimaryKeyConstraint("model", "version", "number"),
    )
    op.create_table(
        "models",
        sa.Column("model", TEXT, nullable=False),
        sa.Column("version", TEXT, nullable=False),
        sa.Column("records", INTEGER, nullable=False),
        sa.Column("needed", INTEGER, nullable=False),
        sa.Column("first_seen", TIMESTAMP, nullable=False),
        sa.Column("last_seen", TIMESTAMP, nullable=False),
        sa.Column("labelled", INTEGER, nullable=False),
        sa.Column("correct", INTEGER, nullable=False),
        sa.Column("estimated_accuracy", DOUBLE),
        sa.PrimaryKeyConstraint("model", "version"),
    )
    op.create_table(
        "concept_windows",
        sa.Column("corpus", TEXT, nullable=False),
        sa.Column("concept", TEXT, nullable=False),
        sa.Column("bins", TEXT, nullable=False),
        sa.Column("number", INTEGER, nullable=False),
        sa.Column("started", TIMESTAMP, nullable=False),
        sa.Column("ended", TIMESTAMP, nullable=False, index=True),
        sa.Column("documents", INTEGER, nullable=False),
        sa.Column("cosine", DOUBLE),
        sa.Column("plain_cosine", DOUBLE),
        sa.Column("kl", DOUBLE),
        sa.Column("context_margin", DOUBLE),
        sa.Column("evidence", DOUBLE),
        sa.Column("threshold", DOUBLE),
        sa.Column("neighbours", JSON, nullable=False),
        sa.PrimaryKeyConstraint("corpus", "concept", "bins", "number"),
    )
    op.create_table(
        "concepts",
        sa.Column("corpus", TEXT, nullable=False),
        sa.Column("concept", TEXT, nullable=False),
        sa.Column("documents", INTEGER, nullable=False),
        sa.Column("needed", INTEGER, nullable=False),
        sa.Column("first_seen", TIMESTAMP, nullable=False),
        sa.Column("last_seen", TIMESTAMP, nullable=False),
        sa.Column("change", DOUBLE),
        sa.Column("spellings", JSON, nullable=False),
        sa.PrimaryKeyConstraint("corpus", "concept"),
    )
    op.create_table(
        "incidents",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("revision", INTEGER, nullable=False),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("subject", TEXT, nullable=False),
        sa.Column("model", TEXT),
        sa.Column("version", TEXT),
        sa.Column("corpus", TEXT),
        sa.Column("concept", TEXT),
        sa.Column("severity", TEXT, nullable=False),
        sa.Column("summary", TEXT, nullable=False),
        sa.Column("explanation", JSON, nullable=False),
        sa.Column("trigger_id", TEXT, nullable=False),
        sa.Column("cause", TEXT),
        sa.Column("link", TEXT, nullable=False),
        sa.Column("onset", TIMESTAMP, nullable=False),
        sa.Column("opened", TIMESTAMP, nullable=False, index=True),
        sa.Column("updated", TIMESTAMP, nullable=False),
        sa.Column("resolved", TIMESTAMP),
        sa.Column("resolution", TEXT),
        sa.Column("acknowledged_by", TEXT),
        sa.Column("muted_until", TIMESTAMP),
        sa.Column("backfilled", BOOLEAN, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "incident_events",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("incident", TEXT, nullable=False, index=True),
        sa.Column("type", TEXT, nullable=False),
        sa.Column("time", TIMESTAMP, nullable=False),
        sa.Column("published", BOOLEAN, nullable=False),
        sa.Column("event", JSON, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "operator_actions",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("incident", TEXT, nullable=False),
        sa.Column("time", TIMESTAMP, nullable=False),
        sa.Column("action", TEXT, nullable=False),
        sa.Column("target", TEXT, nullable=False),
        sa.Column("sent_by", TEXT),
        sa.Column("note", TEXT),
        sa.PrimaryKeyConstraint("id", "incident"),
    )
    op.create_table(
        "facts",
        sa.Column("name", TEXT, nullable=False),
        sa.Column("value", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
