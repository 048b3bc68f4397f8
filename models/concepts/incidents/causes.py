"""Shared causes: a surging concept that enters the context of many others is one `corpus` incident."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from driftwire.models.concepts.incidents import summaries
from driftwire.models.concepts.incidents.examples import MAX_EXAMPLES
from driftwire.models.concepts.incidents.shifts import SHARE_DECIMALS
from driftwire.models.incidents.findings import Finding, Subject
from driftwire.models.incidents.lifecycle import OpenFindings
from driftwire.models.runtime.state import State
from driftwire.models.times import DAY

# These constants were chosen on the streams in docs/methods/concepts.md.
MIN_AFFECTED_COUNT = 5  # concepts, to open the incident
_GROUPING_WINDOW = 30 * DAY  # within which they must have changed
_PAGING_SHARE = 0.1  # it pages once it has lasted in this share of the concepts, which few stories do
_MAX_OPEN_SHARE = 0.25  # of the concepts' incidents, to resolve
_MAX_LISTED_CONCEPTS = 200  # bounds the size of each update; chosen by hand


class SharedCause(Struct):
    affected: dict[str, Finding] = {}  # by concept; a finding that is too weak to open alone waits here
    lasting_concepts: list[str] = []  # the affected concepts in which the change has lasted
    is_accepted: bool = False  # by an operator, so that it opens no more incidents


class SharedCauses:
    """One corpus's suspected and confirmed causes, by the name of the surging concept."""

    def __init__(self, corpus_name: str, findings: OpenFindings) -> None:
        self._corpus_name, self._findings = corpus_name, findings
        self._causes: dict[str, SharedCause] = {}

    def get_subject(self, name: str) -> Subject:
        return Subject("corpus", corpus=self._corpus_name, concept=name)

    def is_confirmed(self, name: str) -> bool:
        """Return whether the cause has an open or accepted incident."""
        return name in self._causes and (self._causes[name].is_accepted or self._is_open(name))

    def is_affected(self, name: str, concept: str) -> bool:
        return name in self._causes and concept in self._causes[name].affected

    def find_confirmed_cause(self, finding: Finding) -> str | None:
        """Return a confirmed cause that the finding's summary names."""
        return next(filter(self.is_confirmed, _list_named_gains(finding)), None)

    def add_candidate(self, name: str, finding: Finding) -> list[Finding]:
        """Record `finding` for a cause that is not confirmed. Return all of the cause's recent findings."""
        cause = self._causes.setdefault(name, SharedCause())
        cause.affected = {concept: other for concept, other in cause.affected.items() if self._is_recent(other)}
        cause.affected[finding.subject.name] = finding
        return list(cause.affected.values())

    def add_members(self, name: str, findings: Sequence[Finding]) -> bool:
        """Confirm the cause with these findings, or add them to it. Return whether it has an open incident."""
        cause = self._causes[name]
        members = cause.affected if self.is_confirmed(name) else {}
        cause.affected = members | {each.subject.name: each for each in findings if each.subject.name not in members}
        if len(cause.affected) > len(members) and not cause.is_accepted:
            self._report_cause(name, cause)
        return self._is_open(name)

    def add_lasting_member(self, subject: Subject, concept: str, monitored_count: int) -> None:
        """Record that the cause has lasted in `concept`, one of the corpus's `monitored_count` concepts."""
        finding = self._findings.get(subject)
        if finding is None or finding.severity != "info":
            return
        concepts = self._causes[subject.name].lasting_concepts
        if concept not in concepts:
            concepts.append(concept)
        if len(concepts) >= max(MIN_AFFECTED_COUNT, _PAGING_SHARE * monitored_count):
            self._findings.update(subject, severity="warning", explanation=finding.explanation | {"status": "lasting"})

    def resolve_if_mostly_closed(self, subject: Subject | None) -> None:
        """Resolve the cause's incident, if `subject` is one and most of its concepts' incidents have closed."""
        if subject is None or not self._is_open(subject.name):
            return
        affected = self._causes[subject.name].affected
        open_findings = [self._findings.get(finding.subject) for finding in affected.values()]
        open_count = sum(finding.cause == subject for finding in open_findings if finding)
        if open_count <= len(affected) * _MAX_OPEN_SHARE:
            self._findings.resolve(subject, summaries.describe_resolved_cause(subject.name, len(affected)))
            del self._causes[subject.name]

    def accept_cause(self, name: str) -> None:
        if name in self._causes:
            self._causes[name].is_accepted = True
            self._findings.discard(self.get_subject(name))

    def remove_concepts(self, concepts: set[str]) -> None:
        for cause in self._causes.values():
            cause.affected = {name: finding for name, finding in cause.affected.items() if name not in concepts}
        self.expire_causes()

    def expire_causes(self) -> None:
        """Remove the causes that have neither an open incident nor a recent finding."""
        self._causes = {
            name: cause
            for name, cause in self._causes.items()
            if self._is_open(name) or any(map(self._is_recent, cause.affected.values()))
        }

    def snapshot(self) -> State:
        return self._causes

    def restore(self, state: State) -> None:
        self._causes = msgspec.convert(state, dict[str, SharedCause])

    def _is_open(self, name: str) -> bool:
        return self._findings.get(self.get_subject(name)) is not None

    def _is_recent(self, finding: Finding) -> bool:
        return finding.time > self._findings.time - _GROUPING_WINDOW

    def _report_cause(self, name: str, cause: SharedCause) -> None:
        concepts, affected = list(cause.affected), list(cause.affected.values())
        gains = [gain for finding in affected for gain in finding.explanation["gained"] if gain["concept"] == name]
        mean_shares = {
            period: round(sum(gain[period] for gain in gains) / max(1, len(gains)), SHARE_DECIMALS)
            for period in ("before", "after")
        }
        examples = {example["id"]: example for finding in affected for example in finding.explanation["examples"][:1]}
        explanation = {
            "status": "story",
            "concept_count": len(concepts),
            "concepts": concepts[:_MAX_LISTED_CONCEPTS],
            "gained": [{"concept": name, **mean_shares}],
            "examples": list(examples.values())[:MAX_EXAMPLES],
        }
        subject = self.get_subject(name)
        if reported := self._findings.get(subject):
            explanation["status"] = "story" if reported.severity == "info" else "lasting"
            summary = summaries.describe_shared_cause(name, concepts, reported.onset)
            self._findings.update(subject, summary=summary, explanation=explanation)
            return
        # Only a finding that the cause leads is certain not to start before the cause's first use.
        onsets = [finding.onset for finding in affected if _list_named_gains(finding)[:1] == [name]]
        onset = min(onsets, default=max(finding.onset for finding in affected))
        summary = summaries.describe_shared_cause(name, concepts, onset)
        self._findings.open(self._findings.create(subject, onset, "info", summary, explanation))


def _list_named_gains(finding: Finding) -> list[str]:
    return [gain["concept"] for gain in finding.explanation["gained"][: summaries.NAMED_COUNT]]
