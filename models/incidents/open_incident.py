"""One open incident, and its conversion to an alert and to a row."""

import hashlib
from typing import cast

import msgspec
from msgspec import Struct

from driftwire.models.incidents.alerts import Alert, AlertData, AlertType
from driftwire.models.incidents.findings import Change, Finding, Subject
from driftwire.models.incidents.rows import Incident
from driftwire.models.times import format_time


def compute_incident_id(opening: Finding) -> str:
    identity = msgspec.json.encode((opening.subject, opening.time, opening.trigger_id))
    return f"{opening.subject.kind}-{hashlib.blake2b(identity, digest_size=6).hexdigest()}"


class OpenIncident(Struct, kw_only=True):
    id: str
    finding: Finding  # the latest one
    trigger_id: str  # of the finding that opened it
    opened: int
    link: str
    backfilled: bool
    cause: str | None = None
    revision: int = 0
    published: bool = False  # at least one of its alerts was
    acknowledged_by: str | None = None
    muted_until: int | None = None

    @property
    def subject(self) -> Subject:
        return self.finding.subject

    def to_alert(self, change: Change, time: int, resolution: str | None) -> Alert:
        subject = self.subject
        data = AlertData(
            incident=self.id,
            revision=self.revision,
            kind=subject.kind,
            model=subject.model,
            version=subject.version,
            corpus=subject.corpus,
            concept=subject.concept,
            topic=subject.topic,
            trigger_id=self.finding.trigger_id,
            cause=self.cause,
            onset=format_time(self.finding.onset),
            severity=self.finding.severity,
            summary=self.finding.summary,
            explanation=self.finding.explanation,
            link=self.link,
            resolution=resolution,
            acknowledged_by=self.acknowledged_by,
            muted_until=None if self.muted_until is None else format_time(self.muted_until),
        )
        alert_type = cast(AlertType, f"driftwire.incident.{change}")
        return Alert(
            id=f"{self.id}-{self.revision}",
            type=alert_type,
            subject=subject.name,
            time=format_time(time),
            data=data,
        )

    def to_row(self, time: int, resolution: str | None) -> Incident:
        subject, finding = self.subject, self.finding
        return Incident(
            id=self.id,
            revision=self.revision,
            kind=subject.kind,
            subject=subject.name,
            model=subject.model,
            version=subject.version,
            corpus=subject.corpus,
            concept=subject.concept,
            severity=finding.severity,
            summary=finding.summary,
            explanation=finding.explanation,
            trigger_id=self.trigger_id,
            cause=self.cause,
            link=self.link,
            onset=finding.onset,
            opened=self.opened,
            updated=time,
            resolved=None if resolution is None else time,
            resolution=resolution,
            acknowledged_by=self.acknowledged_by,
            muted_until=self.muted_until,
            backfilled=self.backfilled,
        )
