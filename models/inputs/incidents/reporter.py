"""A version has at most one open incident. This decides which tracked change it describes, and when it is updated."""

import msgspec

from driftwire.models.incidents.findings import SEVERITIES, Subject, is_more_severe
from driftwire.models.incidents.lifecycle import OpenFindings
from driftwire.models.inputs.incidents import summaries
from driftwire.models.inputs.incidents.change import Change
from driftwire.models.inputs.incidents.explainer import Explainer
from driftwire.models.inputs.incidents.recurrence import is_expected
from driftwire.models.runtime.state import State

# An incident is updated when its records or labels have grown by these factors; chosen by hand.
_RECORD_GROWTH, _LABEL_GROWTH = 4, 3
_MIN_LABEL_COUNT = 20


class IncidentReporter:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.findings = OpenFindings()
        self.change: Change | None = None  # that the open incident describes

    def resolve_if_reported(self, change: Change | None, reason: str) -> None:
        if change is not None and change is self.change:
            self.findings.resolve(self.subject, reason)
            self.change = None

    def discard_incident(self) -> None:
        self.findings.discard(self.subject)
        self.change = None

    def open_if_due(self, changes: list[Change], explainer: Explainer) -> None:
        """Open an incident for the most severe change that has not been reported at its severity.

        It supersedes the open incident, unless only that one pages. Broken input that was superseded is reported
        again when no incident is open.
        """
        candidates = [
            change
            for change in changes
            if change is not self.change and not change.is_pending and not is_expected(change, self.findings.time)
            if change.reported_severity is None
            or is_more_severe(change.severity, change.reported_severity)
            or (self.change is None and change.profile.format and change.severity != "info")
        ]
        change = max(candidates, key=lambda each: (SEVERITIES.index(each.severity), each.excess_share), default=None)
        if change and (self.change is None or change.severity != "info" or self.change.severity == "info"):
            self.change = change
            summary, explanation = self._describe_change(change, explainer)
            self.findings.open(
                self.findings.create(self.subject, change.onset_time, change.severity, summary, explanation)
            )
        elif self.change is not None and self.change not in changes:
            self.resolve_if_reported(self.change, summaries.describe_absorption(self.subject))

    def update_if_due(self, change: Change, label_count: int, explainer: Explainer) -> None:
        """`label_count` is that of the affected records."""
        reported_type, reported_records, reported_labels = change.reported_state
        if change is self.change and (
            change.severity != change.reported_severity
            or change.type != reported_type
            or explainer.record_count - change.onset_number >= _RECORD_GROWTH * reported_records
            or label_count >= max(_LABEL_GROWTH * reported_labels, _MIN_LABEL_COUNT)
        ):
            summary, explanation = self._describe_change(change, explainer)
            onset = min(change.onset_time, self.findings.time)
            self.findings.update(
                self.subject, onset=onset, severity=change.severity, summary=summary, explanation=explanation
            )

    def snapshot(self, changes: list[Change]) -> State:
        return {"findings": self.findings.snapshot(), "change": changes.index(self.change) if self.change else None}

    def restore(self, state: State, changes: list[Change]) -> None:
        self.findings.restore(state["findings"])
        self.change = None if state["change"] is None else changes[state["change"]]

    def _describe_change(self, change: Change, explainer: Explainer) -> tuple[str, State]:
        explanation = explainer.explain_change(change)
        change.reported_severity = change.severity
        change.reported_state = change.type, explanation.records, explanation.affected.labelled
        return summaries.describe_change(self.subject, explanation), msgspec.to_builtins(explanation)
