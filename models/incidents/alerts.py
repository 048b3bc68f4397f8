"""The alert: a CloudEvents 1.0 event about one incident."""

from typing import Any, Literal

from msgspec import Struct

from driftwire.models.incidents.findings import Severity

AlertType = Literal["driftwire.incident.opened", "driftwire.incident.updated", "driftwire.incident.resolved"]
CONTENT_TYPE = "application/cloudevents+json; charset=UTF-8"


class AlertData(Struct, kw_only=True):
    """The incident as it stands after the event. Times are RFC 3339, in UTC."""

    incident: str
    revision: int
    kind: str
    model: str | None
    version: str | None
    corpus: str | None
    concept: str | None
    topic: str | None
    trigger_id: str
    cause: str | None
    onset: str
    severity: Severity
    summary: str
    explanation: dict[str, Any]
    link: str
    resolution: str | None
    acknowledged_by: str | None
    muted_until: str | None


class Alert(Struct, kw_only=True):
    """The same input gives the same `id` and body, so that a resend is recognisable."""

    specversion: Literal["1.0"] = "1.0"
    id: str
    source: str = "/driftwire"
    type: AlertType
    subject: str
    time: str
    datacontenttype: Literal["application/json"] = "application/json"
    data: AlertData
