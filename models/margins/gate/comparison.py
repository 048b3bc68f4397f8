"""Tests a candidate's accuracy, confidence and classes against the reference's. Row order plays no part.

A difference is `info` if it is significant, and pages if it also reaches the tolerance that rollouts have.
"""

import math
from collections import Counter
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from driftwire.models.incidents.findings import Severity
from driftwire.models.margins.categories import MAX_CLASSES
from driftwire.models.margins.gate.samples import Pairs, Sample
from driftwire.models.margins.incidents.shift_analysis import (
    CRITICAL_CONFIDENCE_FALL,
    ROLLOUT_TOLERANCE,
    SHARE_DECIMALS,
    rate_accuracy_loss,
)
from driftwire.models.margins.labels.spellings import normalize_class
from driftwire.models.margins.options import MarginOptions

# These are chosen by hand. docs/ci.md has the false-failure rate and the power that they give.
MIN_VALUE_COUNT = 30  # of labels or margins, on each side
_SIGNIFICANCE = 0.005  # of each test
_MAX_CHANGED_SHARE = 0.25  # of the rows that both predicted
_MAX_AREA = 0.9999  # under the ROC curve, which keeps a shift finite
_NORMAL = NormalDist()
_Z_SCORE = -_NORMAL.inv_cdf(_SIGNIFICANCE)


class Difference(NamedTuple):
    kind: Literal["margin", "accuracy"]  # of the incident that reports it
    severity: Severity | None  # None if it is not significant
    text: str  # such as "accuracy is 85.0%, against 90.0%"
    explanation: dict[str, Any]  # the incident's keys


class _MeanDifference(NamedTuple):
    before: float
    after: float
    standard_error: float

    @property
    def fall(self) -> float:
        return self.before - self.after

    def is_significant(self, z_score: float = _Z_SCORE) -> bool:
        return abs(self.fall) > z_score * self.standard_error


def compare_samples(candidate: Sample, reference: Sample, pairs: Pairs, options: MarginOptions) -> list[Difference]:
    """Return the result of each test that the samples allow."""
    output_tests = _compare_confidence, _compare_classes, _count_changed_predictions
    differences = [difference for test in output_tests if (difference := test(candidate, reference, pairs))]
    accuracy = _compare_means(candidate.correctness, reference.correctness, pairs)
    if accuracy is None:
        return differences
    if accuracy.fall < min(options.warning_loss, options.critical_loss - _Z_SCORE * accuracy.standard_error):
        # Outputs are only a proxy for accuracy, and the labels show no loss.
        differences = [each._replace(severity=each.severity and "info") for each in differences]
    return [_describe_accuracy(accuracy, candidate, options), *differences]


def _describe_accuracy(accuracy: _MeanDifference, candidate: Sample, options: MarginOptions) -> Difference:
    severity = None
    if accuracy.fall > 0 and accuracy.is_significant():
        is_critical = accuracy.fall - accuracy.standard_error >= options.critical_loss
        severity = rate_accuracy_loss(accuracy.fall, options)
        severity = "warning" if severity == "critical" and not is_critical else severity
    label_count = int(np.isfinite(candidate.correctness).sum())
    text = (
        f"accuracy is {accuracy.after:.1%} on {label_count:,} labels, against {accuracy.before:.1%} "
        f"(standard error of the difference: {100 * accuracy.standard_error:.1f} points)"
    )
    shares = {"before": round(accuracy.before, SHARE_DECIMALS), "after": round(accuracy.after, SHARE_DECIMALS)}
    return Difference("accuracy", severity, text, {"accuracy": shares, "labels": label_count})


def _compare_confidence(candidate: Sample, reference: Sample, pairs: Pairs) -> Difference | None:
    """A rank-sum test. The shift is that of two normal distributions with the same area under the ROC curve."""
    has_variances = all(np.isfinite(sample.variances).all() for sample in (candidate, reference))
    values = [each.margins / (np.sqrt(each.variances) if has_variances else 1) for each in (candidate, reference)]
    means = _compare_means(values[0], values[1], pairs)
    pooled_values = np.concatenate(values)
    ranks = rankdata(pooled_values, nan_policy="omit") / max(np.isfinite(pooled_values).sum(), 1)
    mean_ranks = _compare_means(ranks[: len(values[0])], ranks[len(values[0]) :], pairs)
    if means is None or mean_ranks is None:
        return None

    def to_shift(rank_fall: float) -> float:
        return math.sqrt(2) * _NORMAL.inv_cdf(min(max(1 / 2 - rank_fall, 1 - _MAX_AREA), _MAX_AREA))

    shift, severity = to_shift(mean_ranks.fall), None
    if mean_ranks.is_significant() and abs(shift) >= ROLLOUT_TOLERANCE:
        is_critical = to_shift(mean_ranks.fall - mean_ranks.standard_error) <= -CRITICAL_CONFIDENCE_FALL
        severity = "critical" if is_critical else "warning" if shift < 0 else "info"
    name = "confidence" if has_variances else "margin"
    text = f"the mean {name} is {means.after:.3g}, against {means.before:.3g} ({shift:+.2f} standard deviations)"
    signal = {"name": name, "before": means.before, "after": means.after, "shift": round(shift, 2)}
    return Difference("margin", severity, text, {"signals": [signal] if severity else []})  # type: ignore[arg-type]


def _compare_classes(candidate: Sample, reference: Sample, pairs: Pairs) -> Difference | None:
    """Describe the class whose share differs most, among those that differ significantly if any do."""
    samples = candidate, reference
    counts = Counter(name for sample in samples for names in sample.classes for name in names)
    names = {normalize_class(name): name for name, _ in counts.most_common(MAX_CLASSES)}
    normalized = [[set(map(normalize_class, each)) for each in sample.classes] for sample in samples]
    shares: dict[str, _MeanDifference] = {}
    for key, name in names.items():
        indicators, reference_indicators = (np.array([key in each for each in sets], float) for sets in normalized)
        if difference := _compare_means(indicators, reference_indicators, pairs):
            shares[name] = difference
    z_score = -_NORMAL.inv_cdf(_SIGNIFICANCE / 2 / len(names))

    def rank_class(name: str) -> tuple[bool, float, float]:
        before, after = (2 * math.asin(math.sqrt(share)) for share in shares[name][:2])
        return shares[name].is_significant(z_score), round(abs(after - before), SHARE_DECIMALS), after - before

    name = max(shares, key=rank_class)
    is_significant, effect_size, _ = rank_class(name)
    severity: Severity | None = "warning" if is_significant and effect_size >= ROLLOUT_TOLERANCE else None
    text = f"the class {name} is predicted for {shares[name].after:.1%} of the rows, against {shares[name].before:.1%}"
    classes = {
        side: {each: round(getattr(share, side), SHARE_DECIMALS) for each, share in shares.items()}
        for side in ("before", "after")
    }
    return Difference("margin", severity, text, {"classes": classes, "moved_class": severity and name})


def _count_changed_predictions(candidate: Sample, reference: Sample, pairs: Pairs) -> Difference | None:
    """This finds swapped or scrambled classes, which can leave the confidence and the shares as they were."""
    if not pairs.size:
        return None
    share = float(np.mean(candidate.class_keys[pairs[0]] != reference.class_keys[pairs[1]]))
    standard_error = math.sqrt(_MAX_CHANGED_SHARE * (1 - _MAX_CHANGED_SHARE) / pairs.shape[1])
    is_changed = share > _MAX_CHANGED_SHARE + _Z_SCORE * standard_error
    text = f"the prediction differs on {share:.1%} of the {pairs.shape[1]:,} rows that both have"
    return Difference(
        "margin", "warning" if is_changed else None, text, {"changed_share": round(share, SHARE_DECIMALS)}
    )


def _compare_means(
    values: NDArray[np.float64], reference_values: NDArray[np.float64], pairs: Pairs
) -> _MeanDifference | None:
    """NaN is a missing value. Paired rows reduce the standard error by their covariance, as in McNemar's test."""
    counts = [np.isfinite(each).sum() for each in (values, reference_values)]
    if min(counts) < MIN_VALUE_COUNT:
        return None
    after, before = float(np.nanmean(values)), float(np.nanmean(reference_values))
    terms = np.nan_to_num(values - after) / counts[0]
    reference_terms = np.nan_to_num(reference_values - before) / counts[1]
    variance = terms @ terms + reference_terms @ reference_terms - 2 * terms[pairs[0]] @ reference_terms[pairs[1]]
    return _MeanDifference(before, after, math.sqrt(max(variance, 0)))
