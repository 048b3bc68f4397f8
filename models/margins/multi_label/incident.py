"""Merges the findings of a version's labels into one `margin` incident, which is open while any of them is."""

from typing import Any

from msgspec.structs import replace

from driftwire.models.incidents.findings import SEVERITIES, Finding, Subject, is_more_severe
from driftwire.models.margins.incidents import summaries
from driftwire.models.margins.incidents.accuracy_clauses import describe_recovered_accuracy
from driftwire.models.margins.incidents.context import Explanation, FindingContext
from driftwire.models.margins.incidents.shift_analysis import compute_class_shares
from driftwire.models.margins.multi_label.kernel import CLASS_NAMES

_, _PRESENT = CLASS_NAMES


def get_label_finding(all_predictions: FindingContext, positive_predictions: FindingContext) -> Finding | None:
    """Return the more severe open finding of a label's two channels."""
    general, positive = (
        channel.findings.get(channel.get_subject("margin")) for channel in (all_predictions, positive_predictions)
    )
    if positive is None or (general and not is_more_severe(positive.severity, general.severity)):
        return general
    if general:
        explanation = {name: general.explanation[name] for name in ("classes", "moved_class")}
    else:  # the label's share has not moved
        shares = compute_class_shares(all_predictions.version.baseline["committed"], all_predictions.metadata)
        explanation = {"classes": {"before": shares, "after": shares}}
    return replace(positive, explanation=positive.explanation | explanation)


def merge_findings(context: FindingContext, findings_by_label: dict[str, Finding], opened: set[Subject]) -> None:
    """`context` is the version's. `findings_by_label` holds the open findings, and `opened` the new ones' subjects."""
    if not findings_by_label:
        context.resolve_if_open(
            "margin", summaries.describe_recovery(context.metadata, describe_recovered_accuracy(context))
        )
        return
    ranked = sorted(findings_by_label.items(), key=lambda item: (-SEVERITIES.index(item[1].severity), -item[1].onset))
    labels = [_describe_label(name, finding) for name, finding in ranked]
    _, leading = ranked[0]
    explanation: Explanation = leading.explanation | {
        "moved_labels": labels,
        "moved_class": labels[0]["name"],
        "new_classes": [],
        "classes": {side: {label["name"]: label["share"][side] for label in labels} for side in ("before", "after")},
    }
    severity, summary = leading.severity, summaries.describe_label_shifts(context.metadata, labels)

    current = context.findings.get(context.get_subject("margin"))
    # The labels of one change raise their alarms one after another, but their onsets precede the first alarm.
    if current is None or (
        leading.subject in opened and leading.onset > current.time and is_more_severe(severity, current.severity)
    ):
        context.open_incident("margin", leading.onset, severity, summary, explanation)
    elif severity != current.severity or findings_by_label.keys() != _get_label_names(current):
        context.findings.update(current.subject, severity=severity, summary=summary, explanation=explanation)


def _get_label_names(finding: Finding) -> set[str]:
    return {label["name"] for label in finding.explanation["moved_labels"]}


def _describe_label(name: str, finding: Finding) -> dict[str, Any]:
    explanation = finding.explanation
    return {
        "name": name,
        "severity": finding.severity,
        "signals": explanation["signals"],
        "share": {side: shares.get(_PRESENT, 0.0) for side, shares in explanation["classes"].items()},
        "has_share_moved": explanation["moved_class"] is not None or not explanation["signals"],
    }
