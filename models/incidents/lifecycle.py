"""The lifecycle of an incident: opened, updated any number of times, then resolved. Every monitor uses it."""

from collections.abc import Container
from typing import Any

import msgspec
from msgspec.structs import replace

from driftwire.models.incidents.findings import Change, Finding, Severity, Subject
from driftwire.models.runtime.state import State


class OpenFindings:
    """Holds the latest finding of each open incident, and queues a finding for each change.

    >>> findings, subject = OpenFindings(), Subject("margin", model="spam")
    >>> findings.set_trigger(time=20, trigger_id="r2")
    >>> _ = findings.open(findings.create(subject, onset=10, severity="info", summary="Less sure."))
    >>> findings.resolve(subject, "Recovered.")
    >>> [(finding.change, finding.onset, finding.trigger_id) for finding in findings.drain()]
    [('opened', 10, 'r2'), ('resolved', 10, 'r2')]
    """

    def __init__(self) -> None:
        self.time, self.trigger_id = 0, ""  # of the record being processed
        self.pending: list[Finding] = []
        self._latest: dict[Subject, Finding] = {}

    def get(self, subject: Subject) -> Finding | None:
        """Return the latest finding of the subject's open incident, if it has one."""
        return self._latest.get(subject)

    def set_trigger(self, time: int, trigger_id: str) -> None:
        """Name the record being processed. Findings that were queued between records take it as their trigger."""
        self.time, self.trigger_id = time, trigger_id
        self.pending = [replace(finding, time=time, trigger_id=trigger_id) for finding in self.pending]

    def create(
        self, subject: Subject, onset: int, severity: Severity, summary: str, explanation: dict[str, Any] | None = None
    ) -> Finding:
        """Return a finding for `open`, without queuing it. The onset is at most the trigger's time."""
        return Finding(
            change="opened",
            subject=subject,
            time=self.time,
            trigger_id=self.trigger_id,
            onset=min(int(onset), self.time),
            severity=severity,
            summary=summary,
            explanation=explanation or {},
        )

    def open(self, finding: Finding) -> Finding:
        """Open an incident. It supersedes the subject's open one, if there is one."""
        return self._emit("opened", finding)

    def update(self, subject: Subject, **changed_fields: Any) -> Finding:
        return self._emit("updated", replace(self._latest[subject], **changed_fields))

    def resolve(self, subject: Subject, reason: str) -> None:
        """Close the incident, keeping its onset, severity and explanation."""
        self._emit("resolved", replace(self._latest[subject], summary=reason))
        self.discard(subject)

    def discard(self, subject: Subject) -> None:
        """Close the incident, if there is one, without a finding: an operator's `accept` has already resolved it."""
        self._latest.pop(subject, None)

    def drain(self) -> list[Finding]:
        findings, self.pending = self.pending, []
        return findings

    def load(self, finding: Finding) -> None:
        """Record an incident as open, without queuing a finding."""
        self._latest[finding.subject] = finding

    def copy_keys(self, source: OpenFindings, keys: Container[str]) -> None:
        """Add the findings of `source` about these models or corpora."""
        self._latest |= {subject: finding for subject, finding in source._latest.items() if subject.key in keys}
        self.pending += [finding for finding in source.pending if finding.subject.key in keys]

    def snapshot(self) -> State:
        return {"open": list(self._latest.values()), "pending": self.pending}

    def restore(self, state: State) -> None:
        self._latest = {finding.subject: finding for finding in msgspec.convert(state["open"], list[Finding])}
        self.pending = msgspec.convert(state["pending"], list[Finding])

    def _emit(self, change: Change, finding: Finding) -> Finding:
        finding = replace(finding, change=change, time=self.time, trigger_id=self.trigger_id)
        self._latest[finding.subject] = finding
        self.pending.append(finding)
        return finding
