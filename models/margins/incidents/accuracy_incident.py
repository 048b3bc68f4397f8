"""An `accuracy` incident opens at an alarm, is updated if it becomes more severe, and resolves on recovery."""

import math

from driftwire.models.incidents.findings import is_more_severe
from driftwire.models.margins.detectors import accuracy
from driftwire.models.margins.incidents import summaries
from driftwire.models.margins.incidents.context import FindingContext
from driftwire.models.margins.incidents.shift_analysis import SHARE_DECIMALS, rate_accuracy_loss
from driftwire.models.margins.labels.usage import round_share


def report_alarm(context: FindingContext) -> None:
    """Open, update or resolve the incident, according to the state of the accuracy detector."""
    state, subject = context.version.accuracy, context.get_subject("accuracy")
    label_count = state["incident_count"]
    before = state["baseline_correct_count"] / state["baseline_count"]
    after = state["incident_correct_count"] / label_count
    standard_error = math.sqrt(after * max(1 - after, 0) / label_count)
    severity = rate_accuracy_loss(before - after - standard_error, context.options)

    finding = context.findings.get(subject)
    explanation = {
        "detector": "stepd",
        "accuracy": {"before": round(float(before), SHARE_DECIMALS), "after": round(float(after), SHARE_DECIMALS)},
        "labels": round(label_count),
        "used_label_share": round_share(context.version.header["used_label_share"]),
        "examples": [context.findings.trigger_id] if finding is None else finding.explanation["examples"],
    }
    summary = summaries.describe_accuracy_fall(context.metadata, explanation)
    if finding is None:
        context.open_incident("accuracy", accuracy.estimate_onset(state), severity, summary, explanation)
    elif accuracy.has_recovered(state):
        accuracy.reset(state)
        context.findings.resolve(subject, summaries.describe_accuracy_recovery(context.metadata, before))
    elif is_more_severe(severity, finding.severity):
        context.findings.update(subject, severity=severity, summary=summary, explanation=explanation)
