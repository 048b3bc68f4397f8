"""What the incident tracker stores in SQL."""

from typing import Any, NamedTuple

from driftwire.models.tables import TableSpec
from driftwire.models.times import EventTime


class Incident(NamedTuple):
    """The current state of an incident."""

    id: str
    revision: int
    kind: str
    subject: str  # the concept, model, corpus or topic
    model: str | None
    version: str | None
    corpus: str | None
    concept: str | None
    severity: str
    summary: str
    explanation: dict[str, Any]
    trigger_id: str
    cause: str | None
    link: str  # to its Grafana panel
    onset: EventTime
    opened: EventTime
    updated: EventTime
    resolved: EventTime | None
    resolution: str | None
    acknowledged_by: str | None
    muted_until: EventTime | None
    backfilled: bool


class IncidentEvent(NamedTuple):
    """One change to an incident."""

    id: str
    incident: str
    type: str
    time: EventTime
    published: bool  # false while muted or backfilled
    event: dict[str, Any]  # the CloudEvent


class OperatorAction(NamedTuple):
    """A command has one row for each open incident that it targets, and one whose `incident` is ''."""

    id: str
    incident: str
    time: EventTime
    action: str
    target: str
    sent_by: str | None
    note: str | None


INCIDENTS = TableSpec("incidents", Incident, ("id",), revision_columns=("revision",), indexed_column="opened")
INCIDENT_EVENTS = TableSpec("incident_events", IncidentEvent, ("id",), indexed_column="incident")
OPERATOR_ACTIONS = TableSpec("operator_actions", OperatorAction, ("id", "incident"))
