"""The registration of a monitor that has no report view. Tests write its rows directly, so it never runs."""

from dataclasses import replace
from typing import NamedTuple

from driftwire.agents import registry
from driftwire.models.margins.spec import MARGIN_MONITOR
from driftwire.models.tables import TableSpec
from driftwire.models.times import EventTime


class Score(NamedTuple):
    model: str
    number: int
    time: EventTime
    value: float | None
    details: dict[str, object]


SCORES = TableSpec(
    "third_scores", Score, ("model", "number"), indexed_column="time", expiry_column="time", subject_columns=("model",)
)


def register_third_monitor(monkeypatch, **spec_fields):
    """Register it until the end of the test."""
    monkeypatch.setattr(registry, "_registrations", list(registry.get_registrations()))
    fields = {"name": "third", "tables": (SCORES,), "incident_kinds": ("outlier",)} | spec_fields
    registry.register_monitor(replace(MARGIN_MONITOR, **fields))
