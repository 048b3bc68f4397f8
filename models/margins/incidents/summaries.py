"""The one-sentence summary of each kind of finding."""

from typing import Any

from driftwire.models.margins.incidents.accuracy_clauses import describe_estimate
from driftwire.models.margins.incidents.context import Explanation
from driftwire.models.margins.metadata import VersionMetadata

_MAX_SIGNAL_CLAUSES = 2
_MAX_LABEL_CLAUSES, _MAX_LABEL_NAMES = 2, 8
_PHRASES_BY_SIGNAL = {  # for a fall, and for a rise
    "margin": ("is less sure of its predictions", "is surer of its predictions"),
    "confidence": ("is less sure of its predictions", "is surer of its predictions"),
    "spread": ("gives more uniform margins", "gives more extreme margins"),
    "novelty": ("is getting more familiar input", "is getting unfamiliar input"),
    "length": ("is getting shorter input", "is getting longer input"),
    "variance": ("is getting shorter or more familiar input", "is getting longer or less familiar input"),
}


def describe_shift(metadata: VersionMetadata, explanation: Explanation, *, has_class_shift: bool) -> str:
    signals = explanation["signals"]
    clauses = [_format_signal(signal) for signal in signals if signal["name"] != "spread"][:_MAX_SIGNAL_CLAUSES]
    new_classes, moved_class = explanation["new_classes"], explanation["moved_class"]
    if new_classes and moved_class in (None, *new_classes):
        clauses.append(f"now predicts the new class {moved_class or new_classes[0]}")
    elif has_class_shift:
        clauses.append(_format_class_shift(explanation["classes"], moved_class))
    # Spread usually follows from a shift in confidence, so it is mentioned only if nothing else is.
    *leading_clauses, last_clause = clauses or [_format_signal(signal) for signal in signals]
    predicate = f"{', '.join(leading_clauses)} and {last_clause}" if leading_clauses else last_clause
    sentence = f"{_format_subject(metadata)} {predicate}"
    if explanation["segment"] is not None:
        sentence += f", mostly in segment {explanation['segment']}"
    if explanation["genre"] is not None:
        sentence += f"; its input now resembles {explanation['genre']}"
    return f"{sentence}{describe_estimate(explanation['estimated_accuracy'])}."


def describe_label_shifts(metadata: VersionMetadata, labels: list[dict[str, Any]]) -> str:
    """`labels` is an explanation's `moved_labels`."""
    clauses = []
    for label in labels[:_MAX_LABEL_CLAUSES]:
        name, signals = label["name"], sorted(label["signals"], key=lambda signal: signal["name"] == "spread")
        if label["has_share_moved"]:
            clauses.append(_format_class_shift({side: {name: share} for side, share in label["share"].items()}, name))
        else:
            clauses.append(f"{_format_signal(signals[0])} for the label {name}")
    sentence = f"{_format_subject(metadata)} {' and '.join(clauses)}"
    if other_names := [label["name"] for label in labels[_MAX_LABEL_CLAUSES:_MAX_LABEL_NAMES]]:
        sentence += f"; it also changed on {', '.join(other_names)}"
    if len(labels) > _MAX_LABEL_NAMES:
        sentence += f" and {len(labels) - _MAX_LABEL_NAMES} more"
    return f"{sentence}."


def describe_score_kind_change(metadata: VersionMetadata) -> str:
    return f"{_format_subject(metadata)} warms up again, as its scores are now read as another kind."


def describe_recovery(metadata: VersionMetadata, accuracy_clause: str) -> str:
    return f"{_format_subject(metadata)} has returned to its usual outputs{accuracy_clause}."


def describe_version_difference(metadata: VersionMetadata, explanation: Explanation, class_name: str | None) -> str:
    clauses = [_format_signal(signal) for signal in explanation["signals"]]
    if class_name is not None:
        clauses.append(_format_class_shift(explanation["classes"], class_name))
    if accuracy := explanation.get("accuracy"):
        labels = f"{explanation['labels']} labelled predictions"
        clauses.append(f"is right on {accuracy['after']:.0%} of {labels} (was {accuracy['before']:.0%})")
    previous = _format_version(explanation["previous_version"])
    return f"{_format_subject(metadata)} differs from {previous}: it {' and '.join(clauses)}."


def describe_version_agreement(metadata: VersionMetadata, previous_name: str) -> str:
    return f"{_format_subject(metadata)} now does as well as {_format_version(previous_name)}."


def describe_version_stop(metadata: VersionMetadata, successor: VersionMetadata, *, is_rollback: bool) -> str:
    subject, successor_name = _format_subject(metadata), _format_version(successor.version)
    if is_rollback:
        return f"{subject} was rolled back: it has stopped, and {successor_name} has the traffic again."
    return f"{subject} was replaced: it has stopped, and {successor_name} has the traffic."


def describe_accuracy_fall(metadata: VersionMetadata, explanation: Explanation) -> str:
    accuracy = explanation["accuracy"]
    return (
        f"{_format_subject(metadata)} is right on {accuracy['after']:.0%} of its latest {explanation['labels']} "
        f"labelled predictions, down from {accuracy['before']:.0%}."
    )


def describe_accuracy_recovery(metadata: VersionMetadata, baseline_accuracy: float) -> str:
    return (
        f"{_format_subject(metadata)} has regained most or all of its accuracy on its latest labelled predictions; "
        f"it was {baseline_accuracy:.0%} before the fall."
    )


def describe_batch_job(metadata: VersionMetadata) -> str:
    return f"{_format_subject(metadata)} has a new reference, as the first one included a batch job."


def describe_eviction(metadata: VersionMetadata) -> str:
    return f"{_format_subject(metadata)} is no longer in use."


def describe_class_renaming(metadata: VersionMetadata) -> str:
    return f"{_format_subject(metadata)} warms up again, as `classes` has changed."


def _format_subject(metadata: VersionMetadata) -> str:
    return f"Model {metadata.model}" + (f" (version {metadata.version})" if metadata.version else "")


def _format_version(name: str) -> str:
    return f"version {name}" if name else "the unnamed version"


def _format_signal(signal: dict[str, Any]) -> str:
    name, before, after = signal["name"], signal["before"], signal["after"]
    phrase = _PHRASES_BY_SIGNAL[name][signal["shift"] > 0]
    # Ranks decide the direction. Outliers can move the mean the other way, and then it is omitted.
    if name in ("margin", "confidence") and (after - before) * signal["shift"] > 0:
        return f"{phrase} (mean {name} {after:.3g}, was {before:.3g})"
    return phrase


def _format_class_shift(classes: dict[str, dict[str, float]], name: str | None = None) -> str:
    before, after = classes["before"], classes["after"]
    name = name or max(after, key=lambda name: after[name] - before.get(name, 0))
    share_before, share_after = before.get(name, 0), after.get(name, 0)
    direction = "less" if share_after < share_before else "more"
    return f"predicts {name} {direction} often ({share_after:.0%}, was {share_before:.0%})"
