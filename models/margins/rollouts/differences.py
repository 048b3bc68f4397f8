"""Tests a comparison's samples. Evidence is a log-likelihood ratio, divided by the variance inflation.

A difference needs two things: evidence above the threshold that it is not zero, and moderate evidence that it
exceeds a tolerance, since retraining always changes something.
"""

import math
from typing import NamedTuple

from driftwire.models.false_alarms import FalseAlarmInterval
from driftwire.models.incidents.findings import Severity
from driftwire.models.margins.incidents.shift_analysis import (
    CRITICAL_CONFIDENCE_FALL,
    ROLLOUT_TOLERANCE,
    rate_accuracy_loss,
)
from driftwire.models.margins.options import MarginOptions
from driftwire.models.margins.rollouts.samples import LabelSample, OutputSample

# These are chosen by hand.
_BUDGET_SHARE = 0.1  # of `false_alarm_every`; the version's own detectors use the rest
_MAX_FALSE_ALARM_PROBABILITY = 0.01  # of one comparison
_TEST_COUNT = 3  # confidence, classes and accuracy
_MODERATE_EVIDENCE = 3.0  # about 2.5 standard errors
_MIN_REFERENCE_LABEL_COUNT = 30
_SUFFICIENT_LABEL_COUNT = 20  # to overrule the outputs; fewer suffice while they are this share of the predictions:
_SUFFICIENT_LABEL_SHARE = 0.2


class Differences(NamedTuple):
    is_less_confident: bool
    class_name: str | None  # the class whose share has most significantly risen, or else fallen
    is_less_accurate: bool


def compute_threshold(interval: FalseAlarmInterval, elapsed_time: int, prediction_count: int) -> float:
    """Spend the budget that has accrued since the previous rollout, so that it holds however often versions change.

    One check exceeds a threshold `t` with a probability of about `exp(-t) / (2 * sqrt(pi * t))`. That divisor, which
    is 8 or more, pays for the repeated checks, whose samples mostly overlap.
    """
    if interval.duration:
        log_share = math.log(max(elapsed_time, 1)) - math.log(interval.duration)
    else:
        log_share = math.log(max(prediction_count, 1)) - math.log(interval.record_count or 1)
    return math.log(_TEST_COUNT) - min(math.log(_BUDGET_SHARE) + log_share, math.log(_MAX_FALSE_ALARM_PROBABILITY))


def find_differences(
    outputs: OutputSample, labels: LabelSample, threshold: float, options: MarginOptions
) -> Differences:
    """Outputs are only a proxy for accuracy, so they do not count while enough labels show no loss."""
    loss_evidence = _compute_loss_evidence(labels, 0.0)
    is_less_accurate = (
        loss_evidence > threshold and _compute_loss_evidence(labels, options.warning_loss) > _MODERATE_EVIDENCE
    )
    has_enough_labels = labels.reference_count >= _MIN_REFERENCE_LABEL_COUNT and labels.count >= min(
        _SUFFICIENT_LABEL_COUNT, _SUFFICIENT_LABEL_SHARE * outputs.count
    )
    has_loss = loss_evidence > _MODERATE_EVIDENCE and _get_loss(labels) >= options.warning_loss
    if not outputs.count or (has_enough_labels and not has_loss):
        return Differences(False, None, is_less_accurate)
    is_less_confident = (
        _compute_fall_evidence(outputs, 0.0) > threshold
        and _compute_fall_evidence(outputs, ROLLOUT_TOLERANCE) > _MODERATE_EVIDENCE
    )
    evidence_by_class = {
        name: _compute_class_evidence(outputs, name, 0.0)
        for name in outputs.classes
        if _compute_class_evidence(outputs, name, ROLLOUT_TOLERANCE) > _MODERATE_EVIDENCE
    }
    class_threshold = threshold + math.log(len(outputs.classes))
    names = [name for name, evidence in evidence_by_class.items() if evidence > class_threshold]
    risen_names = [name for name in names if outputs.classes[name].count > outputs.classes[name].max_expected_count]
    class_name = max(risen_names or names, key=evidence_by_class.__getitem__, default=None)
    return Differences(is_less_confident, class_name, is_less_accurate)


def is_equivalent(outputs: OutputSample, labels: LabelSample, options: MarginOptions, *, was_inaccurate: bool) -> bool:
    """Return whether an incident can resolve. This is stricter than the absence of differences, for hysteresis."""
    is_as_accurate = labels.reference_count >= _MIN_REFERENCE_LABEL_COUNT and _get_loss(labels) < options.warning_loss
    critical_accuracy = max(labels.reference_accuracy - options.critical_loss, 0.0)
    if is_as_accurate and labels.accuracy > critical_accuracy:
        counts = labels.count, labels.reference_count
        if _compute_share_evidence(labels.accuracy, critical_accuracy, *counts) > _MODERATE_EVIDENCE * labels.inflation:
            return True
    if was_inaccurate or not outputs.count or _compute_fall_evidence(outputs, ROLLOUT_TOLERANCE):
        return False
    return not any(_compute_class_evidence(outputs, name, ROLLOUT_TOLERANCE) for name in outputs.classes)


def rate_differences(
    differences: Differences, outputs: OutputSample, labels: LabelSample, options: MarginOptions
) -> Severity:
    """Each difference pages. It is critical if it still is after a reduction by one standard error."""
    if differences.is_less_accurate:
        standard_error = math.sqrt(labels.accuracy * (1 - labels.accuracy) * labels.inflation / labels.count)
        is_critical = rate_accuracy_loss(_get_loss(labels) - standard_error, options) == "critical"
    else:
        is_critical = (
            differences.is_less_confident and _compute_fall_evidence(outputs, CRITICAL_CONFIDENCE_FALL) > 1 / 2
        )
    return "critical" if is_critical else "warning"


def _get_loss(labels: LabelSample) -> float:
    return labels.reference_accuracy - labels.accuracy


def _compute_loss_evidence(labels: LabelSample, tolerance: float) -> float:
    """Return the evidence that the loss of accuracy exceeds `tolerance`."""
    if labels.reference_count < _MIN_REFERENCE_LABEL_COUNT or not labels.count or _get_loss(labels) <= tolerance:
        return 0.0
    min_accuracy = labels.reference_accuracy - tolerance
    return (
        _compute_share_evidence(labels.accuracy, min_accuracy, labels.count, labels.reference_count) / labels.inflation
    )


def _compute_fall_evidence(outputs: OutputSample, tolerance: float) -> float:
    """Return the evidence that the fall in confidence exceeds `tolerance`. Scores have a variance of at most one."""
    excess = max(-outputs.score_shift_sum / outputs.count - tolerance, 0.0) * outputs.is_log_odds
    variance = outputs.confidence_inflation * (1 / outputs.count + 1 / outputs.reference_count)
    return excess * excess / variance / 2


def _compute_class_evidence(outputs: OutputSample, name: str, tolerance: float) -> float:
    """Return the evidence that the share of class `name` is more than `tolerance` outside its expected range."""
    totals = outputs.classes[name]
    share = min(totals.count / outputs.count, 1.0)
    min_share = _shift_share(totals.min_expected_count / outputs.count, -tolerance)
    max_share = _shift_share(totals.max_expected_count / outputs.count, tolerance)
    if min_share <= share <= max_share:
        return 0.0
    nearest_share = min_share if share < min_share else max_share
    return (
        _compute_share_evidence(share, nearest_share, outputs.count, outputs.reference_count) / outputs.class_inflation
    )


def _shift_share(share: float, effect_size: float) -> float:
    """Return the share whose Cohen's h from `share` is `effect_size`."""
    angle = math.asin(math.sqrt(min(share, 1.0))) + effect_size / 2
    return math.sin(min(max(angle, 0.0), math.pi / 2)) ** 2


def _compute_share_evidence(share: float, other_share: float, count: float, other_count: float) -> float:
    """Return half the G statistic of two binomial samples."""
    pooled_share = (share * count + other_share * other_count) / (count + other_count)
    divergence, other_divergence = (_compute_divergence(each, pooled_share) for each in (share, other_share))
    return count * divergence + other_count * other_divergence


def _compute_divergence(share: float, expected_share: float) -> float:
    """Return the Kullback-Leibler divergence between two Bernoulli distributions."""
    pairs = (share, expected_share), (1 - share, 1 - expected_share)
    return sum(actual * math.log(actual / expected) for actual, expected in pairs if actual > 0 and expected > 0)
