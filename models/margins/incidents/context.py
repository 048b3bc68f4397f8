"""What the incident modules need of one version, at the record that triggered an action."""

from dataclasses import dataclass
from typing import Any, Literal

from driftwire.models.incidents.findings import Severity, Subject
from driftwire.models.incidents.lifecycle import OpenFindings
from driftwire.models.margins.metadata import VersionMetadata
from driftwire.models.margins.options import MarginOptions
from driftwire.models.margins.state import Version

type IncidentKind = Literal["margin", "accuracy"]
type Explanation = dict[str, Any]  # plain JSON values; docs/classifiers.md lists the keys


@dataclass(slots=True)
class FindingContext:
    version: Version
    metadata: VersionMetadata
    options: MarginOptions
    findings: OpenFindings

    def get_subject(self, kind: IncidentKind) -> Subject:
        return Subject(kind, model=self.metadata.model, version=self.metadata.version or None)

    def open_incident(
        self, kind: IncidentKind, onset: int, severity: Severity, summary: str, explanation: Explanation
    ) -> None:
        self.findings.open(self.findings.create(self.get_subject(kind), onset, severity, summary, explanation))

    def resolve_if_open(self, kind: IncidentKind, reason: str) -> None:
        subject = self.get_subject(kind)
        if self.findings.get(subject) is not None:
            self.findings.resolve(subject, reason)
