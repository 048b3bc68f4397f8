"""How a sample of a version's predictions differs from its baseline, and how severe that is."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftwire.models.incidents.findings import Severity, is_more_severe
from driftwire.models.margins.baseline.estimator import Baseline
from driftwire.models.margins.baseline.scoring import convert_to_standard_deviations
from driftwire.models.margins.baseline.sufficient_statistics import SEGMENT_SIGNALS, Statistics
from driftwire.models.margins.categories import MAX_SEGMENTS, OTHER_CLASS_NAME
from driftwire.models.margins.incidents.class_shift import find_class_shift
from driftwire.models.margins.labels.calibration import Calibration, Estimate, estimate_accuracy
from driftwire.models.margins.labels.residuals import advance_clock
from driftwire.models.margins.metadata import VersionMetadata
from driftwire.models.margins.options import MarginOptions
from driftwire.models.margins.signals import CLASS, CONFIDENCE, LENGTH, NOVELTY, SIGNAL_COUNT, SPREAD

SHARE_DECIMALS = 4  # of shares and accuracies in explanations

# These are chosen by hand.
_MAX_NARROW_ERROR = 0.05  # from an estimated accuracy to either end of its interval
_MIN_Z_SCORE = 2.5  # of a significant shift
ROLLOUT_TOLERANCE = 0.2  # in standard deviations; for a share, Cohen's h, as from 50% to 60% or from 2% to 6%
CRITICAL_CONFIDENCE_FALL = 0.7  # these three are in standard deviations
_WARNING_CONFIDENCE_FALL = 0.2
_WARNING_OTHER_SHIFT = 0.5
_MIN_SEGMENT_CONTRIBUTION = 0.6  # share of the shift
_MIN_GENRE_GAIN = 0.15  # of its share of predictions
_GENRE_VARIANCE_FLOOR = 0.01  # for a genre that the baseline lacks
_NEW_CLASS_MAX_BASELINE_SHARE = 0.01
_NEW_CLASS_MIN_RATIO = 5  # of its count to the expected count
_NEW_CLASS_PSEUDOCOUNT = 0.2
_MAX_RARE_CLASS_COUNT = 10  # with more in the baseline, one of them occurs in most samples
_MIN_RARE_CLASS_OCCURRENCES = 8  # for one of so many to count as new


class _SignalMean(NamedTuple):
    name: str  # as explanations show it
    value: float | None  # in the producer's units


class ShiftAnalysis:
    """Compares `sample` with the baseline's committed statistics. Shifts are differences of mean scores."""

    def __init__(self, baseline: Baseline, calibration: Calibration, sample: Statistics) -> None:
        self._baseline = baseline
        self._calibration = calibration
        self._before, self._after = baseline["committed"], sample
        self.count = float(sample["count"])
        baseline_count = float(self._before["count"])
        self.class_shift = find_class_shift(baseline, sample)
        self._baseline_mean = self._before["score_sums"] / baseline_count
        self._long_run_variances = baseline["covariance"][:: SIGNAL_COUNT + 1] * baseline["inflation"]
        self.shift: NDArray[np.float64] = sample["score_sums"] / self.count - self._baseline_mean
        self.standard_error: NDArray[np.float64] = np.sqrt(
            self._long_run_variances * (1 / self.count + 1 / baseline_count)
        )

    @property
    def is_shifted(self) -> NDArray[np.bool_]:
        """By signal: whether its shift is significant. If none is, the most significant counts as shifted."""
        z_scores = np.abs(self.shift) / self.standard_error
        return np.asarray(z_scores >= min(_MIN_Z_SCORE, z_scores.max()))

    @property
    def is_within_tolerance(self) -> bool:
        error_bound = _MIN_Z_SCORE * self.standard_error
        is_below_upper = self.shift < self._baseline["upper_tolerance"] + error_bound
        is_above_lower = -self.shift < self._baseline["lower_tolerance"] + error_bound
        return bool((is_below_upper & is_above_lower).all()) and self.class_shift is None

    def compute_excess_z_score(self, direction: NDArray[np.float32], tolerance: float) -> float:
        """Return how many standard errors the shift along the unit vector `direction` is beyond `tolerance`."""
        excess = self.shift @ direction - tolerance
        return float(excess / max(np.linalg.norm(self.standard_error * direction), np.finfo(float).tiny))

    def estimate_accuracy_change(self) -> dict[str, float] | None:
        before = self._calibration["baseline_accuracy"] or _estimate_sample(self._calibration, self._before)[0]
        return format_accuracy_change(float(before), *_estimate_sample(self._calibration, self._after))

    def compute_severity(self, options: MarginOptions, shrinkage: float) -> Severity:
        """Rate the shift, and depart from that rating only as far as the accuracy's interval requires."""
        severity = self._rate_shift(shrinkage)
        if not (accuracy := self.estimate_accuracy_change()):
            return severity
        min_severity = rate_accuracy_loss(accuracy["before"] - accuracy["high"], options)
        max_severity = rate_accuracy_loss(accuracy["before"] - accuracy["low"], options)
        if is_more_severe(min_severity, severity):
            return min_severity
        return max_severity if is_interval_narrow(accuracy) and is_more_severe(severity, max_severity) else severity

    def _rate_shift(self, shrinkage: float) -> Severity:
        """Rate the shift as if it were `shrinkage` standard errors smaller."""
        shift = np.sign(self.shift) * np.maximum(np.abs(self.shift) - shrinkage * self.standard_error, 0)
        confidence_fall = -shift[CONFIDENCE]
        if confidence_fall >= CRITICAL_CONFIDENCE_FALL:
            return "critical"
        other_shift = max(shift[NOVELTY], shift[SPREAD], np.abs(shift[CLASS:]).max())
        is_warning = confidence_fall >= _WARNING_CONFIDENCE_FALL or other_shift >= _WARNING_OTHER_SHIFT
        is_warning |= self.class_shift is not None and self.class_shift.is_warning(shrinkage)
        return "warning" if is_warning else "info"

    def describe_signals(self) -> list[dict[str, Any]]:
        """Return the shifted signals other than the class, largest shift first."""
        before, after, is_shifted = self._compute_means(self._before), self._compute_means(self._after), self.is_shifted
        if self.class_shift or before[CONFIDENCE].value is None:
            is_shifted &= np.abs(self.shift) >= _MIN_Z_SCORE * self.standard_error
        is_shifted[[CONFIDENCE, SPREAD]] &= None not in (before[CONFIDENCE].value, after[CONFIDENCE].value)
        return [
            {
                "name": before[signal].name,
                "before": _round_mean(before[signal].value),
                "after": _round_mean(after[signal].value),
                "shift": round(convert_to_standard_deviations(signal, float(self.shift[signal])), 2),
            }
            for signal in np.argsort(-np.abs(self.shift[:CLASS]), kind="stable").tolist()
            if is_shifted[signal]
        ]

    def describe_classes(self, metadata: VersionMetadata) -> dict[str, dict[str, float]]:
        return {
            "before": compute_class_shares(self._before, metadata),
            "after": compute_class_shares(self._after, metadata),
        }

    def describe_genres(self, metadata: VersionMetadata) -> dict[str, dict[str, float]]:
        return {
            "before": _compute_shares(self._before["genre_counts"], metadata.genre_names),
            "after": _compute_shares(self._after["genre_counts"], metadata.genre_names),
        }

    def find_new_classes(self, metadata: VersionMetadata) -> list[str]:
        """Return the classes that are rare or absent in the baseline, and far more frequent in the sample."""
        before, after = self._before["class_counts"], self._after["class_counts"]
        expected = self.count * (before + _NEW_CLASS_PSEUDOCOUNT) / before.sum()
        is_new = (before <= _NEW_CLASS_MAX_BASELINE_SHARE * before.sum()) & (after > _NEW_CLASS_MIN_RATIO * expected)
        if np.count_nonzero(before[before <= _NEW_CLASS_MAX_BASELINE_SHARE * before.sum()]) > _MAX_RARE_CLASS_COUNT:
            is_new &= after >= _MIN_RARE_CLASS_OCCURRENCES
            is_new[-1] = False  # `(other)`
        return [metadata.get_class_name(code) for code in np.flatnonzero(is_new).tolist()]

    def find_segment(self, metadata: VersionMetadata) -> str | None:
        """Return the segment that contributes most of the most significant shift, and more than its share."""
        z_scores = (np.abs(self.shift) / self.standard_error)[list(SEGMENT_SIGNALS)]
        column = int(z_scores.argmax())
        signal = SEGMENT_SIGNALS[column]
        if not metadata.segment_names or not self.is_shifted[signal]:
            return None

        # A segment contributes by shifting, or by growing while it differs from the others.
        contributions = self._sum_segment_deviations(self._after, column) / self.count
        contributions -= self._sum_segment_deviations(self._before, column) / self._before["count"]
        shift = self.shift[signal]
        code = int(np.argmax(contributions / shift))
        share_after = self._after["segment_counts"][code] / self.count
        share_before = self._before["segment_counts"][code] / self._before["count"]
        standard_error = math.sqrt(self._long_run_variances[signal] * share_before * (1 - share_before) / self.count)
        excess = (contributions[code] - share_before * shift) * np.sign(shift)
        is_significant = share_after and share_before < 1 and excess > _MIN_Z_SCORE * standard_error
        is_dominant = contributions[code] / shift >= _MIN_SEGMENT_CONTRIBUTION
        return metadata.segment_names[code] if is_significant and is_dominant else None

    def find_genre(self, metadata: VersionMetadata) -> str | None:
        """Return the genre whose share has grown most, if the gain is large and significant."""
        before, after = self._before["genre_counts"], self._after["genre_counts"]
        if not after.any():
            return None
        shares = before / max(before.sum(), 1)
        gains = after / after.sum() - shares
        code = int(gains.argmax())
        standard_error = math.sqrt((shares[code] * (1 - shares[code]) + _GENRE_VARIANCE_FLOOR) / after.sum())
        min_gain = max(_MIN_GENRE_GAIN, _MIN_Z_SCORE * standard_error)
        return metadata.genre_names[code] if gains[code] >= min_gain else None

    def _sum_segment_deviations(self, statistics: Statistics, column: int) -> NDArray[np.float64]:
        """Return, by segment, the sum of one signal's deviations from its baseline mean."""
        score_sums = statistics["segment_score_sums"].reshape(MAX_SEGMENTS, -1)[:, column]
        return np.asarray(score_sums - self._baseline_mean[SEGMENT_SIGNALS[column]] * statistics["segment_counts"])

    def _compute_means(self, statistics: Statistics) -> dict[int, _SignalMean]:
        def compute_mean(sum_field: str, count_field: str) -> float | None:
            count = float(statistics[count_field])
            return float(statistics[sum_field]) / count if count else None

        scorer, count = self._baseline["scorer"], float(statistics["count"] - statistics["class_only_count"])
        has_margins, count = count > 0, count or 1.0
        mean_margin = float(statistics["margin_sum"]) / count
        margin_variance = float(statistics["squared_margin_sum"]) / count - mean_margin * mean_margin
        means = {
            CONFIDENCE: _SignalMean("margin", mean_margin if has_margins else None),
            SPREAD: _SignalMean("spread", math.sqrt(max(margin_variance, 0))),
            NOVELTY: _SignalMean("novelty", compute_mean("ratio_sum", "ratio_count")),
            LENGTH: _SignalMean("variance", compute_mean("variance_sum", "variance_count")),
        }
        if scorer["has_variance"] and self._after["variance_count"]:
            means[CONFIDENCE] = _SignalMean("confidence", compute_mean("confidence_sum", "variance_count"))
        if scorer["has_norm"]:
            means[LENGTH] = _SignalMean("length", compute_mean("norm_sum", "norm_count"))
        return means


def store_baseline_accuracy(baseline: Baseline, calibration: Calibration, time: int) -> None:
    """Call this as an incident opens at `time`, since its labels will move the estimate for the baseline too."""
    accuracy, _, _ = _estimate_sample(calibration, baseline["committed"])
    calibration["baseline_accuracy"] = np.nan_to_num(accuracy)
    if not math.isnan(accuracy):  # the latest window may be old, as after a silence or from a reference file
        advance_clock(calibration["residuals"], time)


def is_interval_narrow(accuracy: dict[str, float]) -> bool:
    return max(accuracy["high"] - accuracy["after"], accuracy["after"] - accuracy["low"]) <= _MAX_NARROW_ERROR


def _estimate_sample(calibration: Calibration, statistics: Statistics) -> Estimate:
    return estimate_accuracy(calibration, statistics["confidence_bin_counts"], statistics["class_counts"])


def rate_accuracy_loss(loss: float, options: MarginOptions) -> Severity:
    if loss >= options.critical_loss:
        return "critical"
    return "warning" if loss >= options.warning_loss else "info"


def format_accuracy_change(before: float, after: float, low: float, high: float) -> dict[str, float] | None:
    """Return an explanation's `estimated_accuracy`, or None if either estimate is NaN."""
    if math.isnan(before + after):
        return None
    estimates = {"before": before, "after": after, "low": low, "high": high}
    return {name: round(value, SHARE_DECIMALS) for name, value in estimates.items()}


def compute_class_shares(statistics: Statistics, metadata: VersionMetadata) -> dict[str, float]:
    return _compute_shares(statistics["class_counts"], [*metadata.class_names, OTHER_CLASS_NAME])


def _compute_shares(counts: NDArray[np.float32], names: list[str]) -> dict[str, float]:
    total = float(counts.sum())
    named_counts = zip(names, counts.tolist(), strict=False)  # unassigned codes have no name
    return {name: round(count / total, SHARE_DECIMALS) for name, count in named_counts if count}


def _round_mean(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.4g}")
