"""What a monitor reports about a subject. The incident tracker turns findings into alerts."""

from typing import Any, Literal, get_args

from msgspec import Struct

Severity = Literal["info", "warning", "critical"]
Change = Literal["opened", "updated", "resolved"]

SEVERITIES: tuple[Severity, ...] = get_args(Severity)  # in ascending order
FEED_KIND = "feed"  # incidents about the input itself, which belong to no monitor's `incident_kinds`


class Subject(Struct, frozen=True, omit_defaults=True):
    """What an incident is about. A subject has at most one open incident.

    Incident ids hash the JSON of these fields, so their names and order must not change.
    """

    kind: str
    model: str | None = None
    version: str | None = None
    corpus: str | None = None
    concept: str | None = None
    topic: str | None = None
    is_rollout: bool = False  # the incident compares `version` with another, and is separate from its own incidents
    problem: str | None = None  # of a `feed` incident, so that one subject can have an incident for each cause

    @classmethod
    def for_key(cls, kind: str, key_column: str, key: str, problem: str | None = None) -> Subject:
        """Return the subject of a whole model or corpus, as `key_column` says."""
        return (
            cls(kind, model=key, problem=problem) if key_column == "model" else cls(kind, corpus=key, problem=problem)
        )

    @property
    def name(self) -> str:
        return self.concept or self.model or self.corpus or self.topic or self.problem or ""

    @property
    def key(self) -> str:
        """The model or corpus, which decides the shard. Empty if the subject is a Kafka topic."""
        return self.model or self.corpus or ""


class Finding(Struct, frozen=True, kw_only=True):
    """One change to an incident. `OpenFindings` creates these, and defines which may follow which."""

    change: Change
    subject: Subject
    time: int  # of the trigger: the record at which the evidence sufficed
    trigger_id: str
    onset: int
    severity: Severity
    summary: str  # if `change` is "resolved", the reason
    explanation: dict[str, Any] = {}  # plain JSON values
    cause: Subject | None = None  # the subject of the open incident that this one belongs to


def is_more_severe(severity: Severity, other: Severity) -> bool:
    return SEVERITIES.index(severity) > SEVERITIES.index(other)
