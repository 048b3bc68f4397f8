"""One corpus's incidents. Concepts are identified by name here, since retirement changes their ids."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from driftwire.models.concepts.incidents import summaries
from driftwire.models.concepts.incidents.causes import MIN_AFFECTED_COUNT, SharedCauses
from driftwire.models.concepts.incidents.earlier_context import EarlierContext
from driftwire.models.concepts.incidents.recurring_loads import RecentLoads
from driftwire.models.concepts.profiles import BLOCK_SIZE
from driftwire.models.incidents.findings import Finding, Subject
from driftwire.models.incidents.lifecycle import OpenFindings
from driftwire.models.runtime.state import State
from driftwire.models.times import YEAR

# These constants were chosen on the streams in docs/methods/concepts.md.
REVIEW_INTERVAL = 4 * BLOCK_SIZE  # samples between reviews of an incident; longer if the change is gradual
_INCIDENT_HALF_LIFE = YEAR


class ConceptIncident(Struct):
    """A concept's latest incident. It is kept after it closes, since it can explain a neighbour's change."""

    finding: Finding  # the last that opened or updated it
    review_interval: int  # samples
    decayed_incident_count: float  # the concept's incidents without a shared cause, as of `finding.time`
    due_count: int = 0  # the sample count at which the review interval ends; for a rename, the successor's
    week_count: int = 0  # of the corpus's activity since the last finding
    lasting_time: int = 0  # the event time from which the change counts as lasting
    earlier_context: EarlierContext | None = None  # only while the incident can still rise to `warning`


class IncidentRegistry:
    """`findings` decides which incidents are open. This adds each concept's past, and the links to shared causes."""

    def __init__(self, corpus_name: str) -> None:
        self.findings = OpenFindings()
        self.causes = SharedCauses(corpus_name, self.findings)
        self._bulk_load_subject = Subject("corpus", corpus=corpus_name)
        self._recent_loads = RecentLoads()
        self._latest_incidents: dict[str, ConceptIncident] = {}

    def get_latest_incident(self, concept: str) -> ConceptIncident | None:
        return self._latest_incidents.get(concept)

    def get_open_incident(self, concept: str) -> ConceptIncident | None:
        incident = self._latest_incidents.get(concept)
        return incident if incident and self.findings.get(incident.finding.subject) else None

    def list_open_incidents(self) -> list[tuple[str, ConceptIncident]]:
        incidents = self._latest_incidents.items()
        return [(concept, incident) for concept, incident in incidents if self.findings.get(incident.finding.subject)]

    def list_open_renames(self, successor: str) -> list[ConceptIncident]:
        return [
            incident
            for incident in self._latest_incidents.values()
            if incident.finding.explanation.get("successor") == successor
            and self.findings.get(incident.finding.subject)
        ]

    def is_former_cause(self, concept: str) -> bool:
        """Return whether the concept's `corpus` incident has ended, but is still the cause of a latest incident."""
        subject = self.causes.get_subject(concept)
        is_cause = any(incident.finding.cause == subject for incident in self._latest_incidents.values())
        return is_cause and self.findings.get(subject) is None

    def compute_decayed_incident_count(self, concept: str) -> float:
        incident = self._latest_incidents.get(concept)
        if incident is None:
            return 0.0
        age = max(0, self.findings.time - incident.finding.time)
        return float(incident.decayed_incident_count * 0.5 ** (age / _INCIDENT_HALF_LIFE))

    def open_incident(self, finding: Finding, review_interval: int) -> ConceptIncident:
        """Open a concept's incident, which supersedes its open one."""
        concept, superseded = finding.subject.name, self.findings.get(finding.subject)
        incident_count = self.compute_decayed_incident_count(concept) + (finding.cause is None)
        incident = ConceptIncident(self.findings.open(finding), review_interval, incident_count)
        self._latest_incidents[concept] = incident
        if superseded:
            self.causes.resolve_if_mostly_closed(superseded.cause)
        return incident

    def update_incident(self, incident: ConceptIncident, **changed_fields: Any) -> None:
        incident.finding = self.findings.update(incident.finding.subject, **changed_fields)

    def resolve_incident(self, incident: ConceptIncident, reason: str) -> None:
        incident.earlier_context = None
        self.findings.resolve(incident.finding.subject, reason)
        self.causes.resolve_if_mostly_closed(incident.finding.cause)

    def accept_incident(self, incident: ConceptIncident) -> None:
        incident.earlier_context = None
        self.findings.discard(incident.finding.subject)
        self.causes.resolve_if_mostly_closed(incident.finding.cause)

    def attribute_cause(self, cause: str, finding: Finding) -> list[ConceptIncident]:
        """Record that the concept `cause` explains `finding`. Return the concepts' incidents that this opens.

        Once the cause has an incident, each affected concept has an `info` incident that refers to it.
        """
        was_confirmed = self.causes.is_confirmed(cause)
        candidates = [finding] if was_confirmed else self.causes.add_candidate(cause, finding)

        def can_join(candidate: Finding) -> bool:
            """The concept's open incident, if it has one, must be linked to the cause or superseded."""
            incident = self.get_open_incident(candidate.subject.name)
            if incident and _has_gained(incident.finding, cause):
                return incident.finding.cause is None and incident.finding.severity == "info"
            return incident is None or (candidate is finding and incident.finding.severity == "info")

        members = list(filter(can_join, candidates))
        if (not was_confirmed and len(members) < MIN_AFFECTED_COUNT) or not self.causes.add_members(cause, members):
            return []
        cause_subject, opened = self.causes.get_subject(cause), []
        for member in members:
            incident = self.get_open_incident(member.subject.name)
            if incident and _has_gained(incident.finding, cause):
                self.update_incident(incident, cause=cause_subject)
            else:
                opened.append(
                    self.open_incident(replace(member, cause=cause_subject, severity="info"), REVIEW_INTERVAL)
                )
        return opened

    def open_bulk_load(self, finding: Finding) -> None:
        """Open the load's incident, unless the load repeats a recent one."""
        if not self._recent_loads.add_load(finding.onset, finding.explanation["concepts"]):
            self.findings.open(finding)

    def resolve_bulk_load(self) -> None:
        if self.findings.get(self._bulk_load_subject):
            self.findings.resolve(self._bulk_load_subject, summaries.BULK_LOAD_ENDED)

    def accept_bulk_load(self) -> None:
        self.findings.discard(self._bulk_load_subject)

    def remove_concepts(self, concepts: set[str]) -> None:
        """Resolve the open incidents of retired concepts, and remove every reference to those concepts."""
        for concept in [name for name in self._latest_incidents if name in concepts]:
            if incident := self.get_open_incident(concept):
                self.resolve_incident(incident, summaries.describe_retirement(concept))
            del self._latest_incidents[concept]
        self.causes.remove_concepts(concepts)

    def snapshot(self) -> State:
        return {
            "findings": self.findings.snapshot(),
            "latest_incidents": self._latest_incidents,
            "causes": self.causes.snapshot(),
            "recent_loads": self._recent_loads.snapshot(),
        }

    def restore(self, state: State) -> None:
        self.findings.restore(state["findings"])
        self._latest_incidents = msgspec.convert(state["latest_incidents"], dict[str, ConceptIncident])
        self.causes.restore(state["causes"])
        self._recent_loads.restore(state["recent_loads"])


def _has_gained(finding: Finding, concept: str) -> bool:
    return any(gain["concept"] == concept for gain in finding.explanation["gained"])
