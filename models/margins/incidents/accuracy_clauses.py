"""What the summaries of a `margin` incident say about accuracy. They claim no more than the labels show."""

from driftwire.models.margins.incidents.context import FindingContext
from driftwire.models.margins.incidents.shift_analysis import is_interval_narrow
from driftwire.models.margins.labels.calibration import MIN_LABEL_COUNT


def describe_estimate(accuracy: dict[str, float] | None) -> str:
    """Return the clause for an explanation's `estimated_accuracy`: a figure if its interval is narrow, or the range."""
    if not accuracy:
        return ""
    if is_interval_narrow(accuracy):
        return f"; estimated accuracy is {accuracy['after']:.0%}, was {accuracy['before']:.0%}"
    clause = f"; estimated accuracy is between {accuracy['low']:.0%} and {accuracy['high']:.0%}"
    # A range that includes the earlier figure shows no change from it.
    return f"{clause}, was {accuracy['before']:.0%}" if accuracy["high"] < accuracy["before"] else clause


def describe_recovered_accuracy(context: FindingContext) -> str:
    """Return the clause for a resolution. Outputs can return to their baseline while the predictions stay wrong."""
    if context.version.accuracy["is_alarmed"]:
        return ", but its accuracy incident is still open"
    incident = context.version.incident
    label_count = int(incident["recovery_label_count"])
    if label_count < MIN_LABEL_COUNT:
        return f"; its accuracy since then is unknown, as {'too few' if label_count else 'no'} labels cover that period"
    accuracy = incident["recovery_correct_count"] / label_count
    return f"; it is right on {accuracy:.0%} of {label_count} labelled predictions since then"
