"""Estimates the accuracy of unlabelled predictions from the labelled ones.

Labelled predictions are counted in logarithmic bins of confidence, and a logistic regression on those counts gives
each bin's probability of being correct (Platt scaling). `residuals` corrects that curve by recent labels and by class.
The terms add, so a sample's counts by bin and by class suffice for its mean.
"""

import math

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.categories import MAX_CLASSES
from driftwire.models.margins.labels import residuals
from driftwire.models.margins.labels.filter_bank import shift_filters
from driftwire.models.margins.predictions import WINDOW_LENGTH
from driftwire.models.runtime.jit import jit_internal, jit_kernel

BIN_COUNT = 64  # bins 0 to 63 are for plain margins, and 64 to 127 for margins divided by a standard deviation
UNCALIBRATED_BIN = 2 * BIN_COUNT  # outside both ranges, for a prediction whose confidence must not be calibrated
_BINS_PER_DOUBLING = 2
_BIN_CENTRES = 2 ** ((np.arange(BIN_COUNT) + 0.5 - BIN_COUNT / 2) / _BINS_PER_DOUBLING)
_MIN_CONFIDENCE = 1e-30  # keeps the logarithm finite
_Z_SCORE_90 = 1.645  # of a two-sided 90% normal interval
_UNIFORM_VARIANCE = 1 / 12  # of an accuracy that may be anything from 0 to 1

# These are chosen by hand. docs/methods/margins.md has the error and the interval coverage that they give.
MIN_LABEL_COUNT = 50
_MAX_LABEL_COUNT = 10_000  # above this, the counts by bin are halved
_MAX_RECENT_COUNT = 1000  # likewise for the counts by class
_REFIT_SHARE = 0.05  # of the labels; the curve is fitted again when this many are new
_INTERCEPT_PRECISION, _SLOPE_PRECISION = 16.0, 0.05  # of zero-mean normal priors
_EXTRAPOLATION_ERROR = 0.5  # as a share of the distance between the curve's mean over a sample and `recent_mean`
_CLASS_SHIFT_VARIANCE = 0.04  # relative to that of one label, per unit of distance from the labelled class shares
_UNCOVERED_BIN_VARIANCE = 0.1  # relative too, of the curve's error in a bin without labels
_SHARE_PER_LABEL = 0.05  # of a sample, that one label covers in its own bin and class
_MAX_UNCOVERED_SHARE = 0.4  # beyond either of these two, the estimate is withheld
_MAX_CLASS_DISTANCE = 1.0  # a triangular discrimination, which is from 0 to 2
_MAX_ITERATIONS = 20
_CONVERGENCE_TOLERANCE = 1e-3

CALIBRATION = np.dtype(
    [
        ("bin_offset", np.int64),  # 0 or BIN_COUNT: the first bin of the kind of confidence that is calibrated
        ("label_count", np.float64),
        ("new_label_count", np.float64),  # since the curve was fitted
        ("mean_confidence", np.float64),  # the regressor's unit, so that the prior suits any scale
        ("intercept", np.float64),
        ("slope", np.float64),
        ("recent_count", np.float64),  # of the labels in `class_label_counts`
        ("recent_mean", np.float64),  # of the curve, over those labels
        ("baseline_accuracy", np.float64),  # as estimated when the latest `margin` incident opened, or else zero
        ("label_counts", np.float32, BIN_COUNT),
        ("correct_counts", np.float32, BIN_COUNT),
        ("class_label_counts", np.float32, MAX_CLASSES + 1),
        ("residuals", residuals.RESIDUALS),
    ],
    align=True,
)

type Calibration = np.void
type Counts = NDArray[np.float32]
type Estimate = tuple[float, float, float]  # an accuracy and the bounds of its 90% interval; all NaN if withheld


@jit_internal
def compute_confidence_bin(confidence: float, has_variance: bool) -> int:
    index = math.floor(_BINS_PER_DOUBLING * math.log2(max(confidence, _MIN_CONFIDENCE))) + BIN_COUNT // 2
    return min(max(index, 0), BIN_COUNT - 1) + BIN_COUNT * has_variance


@jit_internal
def add_outcome(
    calibration: Calibration, confidence_bin: int, class_code: int, is_correct: bool, prediction_time: int
) -> None:
    """Learn from one labelled prediction, unless its confidence is of the kind that is not calibrated."""
    index, state = confidence_bin - calibration["bin_offset"], calibration["residuals"]
    if not 0 <= index < BIN_COUNT:
        return
    if _start_if_ready(calibration):
        _, probability = _predict_bin(calibration, index)
        class_share = calibration["class_label_counts"][class_code] / calibration["recent_count"]
        residuals.add_residual(state, is_correct - probability, class_code, class_share, prediction_time)
        calibration["recent_mean"] += (probability - calibration["recent_mean"]) / calibration["recent_count"]
    else:
        state["offset_time"] = state["window_time"] = prediction_time
    _count_label(calibration, index, class_code, is_correct)
    if state["batch_count"] >= WINDOW_LENGTH:
        _apply_batch(calibration)


@jit_internal
def estimate_window(calibration: Calibration, bin_counts: Counts, class_counts: Counts, time: int) -> Estimate:
    """Advance to a window that closed at `time`, and estimate the share of its predictions that are correct."""
    if not _start_if_ready(calibration):
        return math.nan, math.nan, math.nan
    state = calibration["residuals"]
    residuals.advance_clock(state, time)
    if state["batch_count"]:
        _apply_batch(calibration)
    accuracy, variance = _estimate_moments(calibration, bin_counts, class_counts)
    variance += max(accuracy * (1 - accuracy), state["noise_variance"]) / WINDOW_LENGTH
    return _add_interval(accuracy, variance + state["offset"]["burst_variance"] * state["noise_variance"])


@jit_kernel
def estimate_accuracy(calibration: Calibration, bin_counts: Counts, class_counts: Counts) -> Estimate:
    """Estimate the current probability that a prediction is correct, for traffic that has these counts."""
    if not _start_if_ready(calibration):
        return math.nan, math.nan, math.nan
    accuracy, variance = _estimate_moments(calibration, bin_counts, class_counts)
    return _add_interval(accuracy, variance)


@jit_internal
def _count_label(calibration: Calibration, index: int, class_code: int, is_correct: bool) -> None:
    calibration["label_counts"][index] += 1
    calibration["correct_counts"][index] += is_correct
    calibration["class_label_counts"][class_code] += 1
    calibration["label_count"] += 1
    calibration["recent_count"] += 1
    calibration["new_label_count"] += 1
    if calibration["label_count"] > _MAX_LABEL_COUNT:
        calibration["label_count"] /= 2
        _halve_counts(calibration["label_counts"])
        _halve_counts(calibration["correct_counts"])
    if calibration["recent_count"] > _MAX_RECENT_COUNT:
        calibration["recent_count"] /= 2
        _halve_counts(calibration["class_label_counts"])


@jit_internal
def _halve_counts(counts: Counts) -> None:
    for index in range(len(counts)):
        counts[index] /= 2


@jit_internal
def _add_interval(accuracy: float, variance: float) -> Estimate:
    if math.isnan(accuracy):
        return math.nan, math.nan, math.nan
    half_width = _Z_SCORE_90 * math.sqrt(variance)
    return accuracy, max(accuracy - half_width, 0.0), min(accuracy + half_width, 1.0)


@jit_internal
def _estimate_moments(calibration: Calibration, bin_counts: Counts, class_counts: Counts) -> tuple[float, float]:
    """Return the mean and variance of the accuracy, or NaN if the sample is far from the labelled predictions."""
    state, count = calibration["residuals"], _sum_counts(class_counts)
    uncovered_by_bin = _compute_uncovered_share(bin_counts, count, calibration["label_counts"])
    uncovered_by_class = _compute_uncovered_share(class_counts, count, calibration["class_label_counts"])
    class_effect, relative_variance, class_distance = _average_class_effects(calibration, class_counts, count)
    if max(uncovered_by_bin, uncovered_by_class) > _MAX_UNCOVERED_SHARE or class_distance > _MAX_CLASS_DISTANCE:
        return math.nan, math.nan

    curve_mean = _average_curve(calibration, bin_counts)
    relative_variance += _CLASS_SHIFT_VARIANCE * class_distance + _UNCOVERED_BIN_VARIANCE * uncovered_by_bin**2
    variance = residuals.estimate_offset_variance(state) + relative_variance * state["noise_variance"]
    variance += (_EXTRAPOLATION_ERROR * (curve_mean - calibration["recent_mean"])) ** 2
    variance += _UNIFORM_VARIANCE * uncovered_by_class**2
    return min(max(curve_mean + state["offset"]["mean"] + class_effect, 0.0), 1.0), variance


@jit_internal
def _average_class_effects(calibration: Calibration, class_counts: Counts, total: float) -> tuple[float, float, float]:
    """Return the mean effect, its relative variance, and the distance from the labelled class shares."""
    state, label_counts = calibration["residuals"], calibration["class_label_counts"]
    effect = variance = distance = 0.0
    for code in range(MAX_CLASSES + 1):
        if class_counts[code] or label_counts[code]:
            share, labelled_share = class_counts[code] / total, label_counts[code] / calibration["recent_count"]
            effect += share * state["class_effects"][code]
            variance += (share - labelled_share) ** 2 * state["class_variances"][code]
            distance += (share - labelled_share) ** 2 / (share + labelled_share)
    return effect, variance, distance


@jit_internal
def _compute_uncovered_share(counts: Counts, total: float, label_counts: Counts) -> float:
    """Return the share of `total` predictions that have too few labels in their own category."""
    covered_count = 0.0
    for index in range(len(counts)):
        covered_count += min(counts[index], _SHARE_PER_LABEL * total * label_counts[index])
    return 1 - covered_count / total if total else 1.0


@jit_internal
def _start_if_ready(calibration: Calibration) -> bool:
    """Return whether there are enough labels for an estimate. The first time that there are, fit the curve."""
    label_count, state = calibration["label_count"], calibration["residuals"]
    if label_count < MIN_LABEL_COUNT:
        return False
    if not state["noise_variance"]:
        _fit_regression(calibration)
        calibration["recent_mean"] = _average_curve(calibration, calibration["label_counts"])
        accuracy = _sum_counts(calibration["correct_counts"]) / label_count
        residuals.start_residuals(state, accuracy - calibration["recent_mean"], accuracy, label_count)
    return True


@jit_internal
def _apply_batch(calibration: Calibration) -> None:
    state = calibration["residuals"]
    residuals.apply_batch(state, calibration["class_label_counts"], calibration["recent_count"])
    if calibration["new_label_count"] >= _REFIT_SHARE * calibration["label_count"]:
        previous_mean = _average_curve(calibration, calibration["label_counts"])
        _fit_regression(calibration)
        change = _average_curve(calibration, calibration["label_counts"]) - previous_mean
        calibration["recent_mean"] += change
        shift_filters(state["offset"], -change)  # the offset has already been moved by these labels


@jit_internal
def _sum_counts(counts: Counts) -> float:
    total = 0.0
    for index in range(len(counts)):
        total += counts[index]
    return total


@jit_internal
def _average_curve(calibration: Calibration, bin_counts: Counts) -> float:
    expected_correct = 0.0
    for index in range(BIN_COUNT):
        if bin_counts[index]:
            expected_correct += bin_counts[index] * _predict_bin(calibration, index)[1]
    return expected_correct / _sum_counts(bin_counts)


@jit_internal
def _predict_bin(calibration: Calibration, index: int) -> tuple[float, float]:
    """Return the bin's regressor and its probability of being correct."""
    regressor = _BIN_CENTRES[index] / calibration["mean_confidence"]
    return regressor, 1 / (1 + math.exp(-calibration["intercept"] - calibration["slope"] * regressor))


@jit_internal
def _fit_regression(calibration: Calibration) -> None:
    """Maximise the posterior by Newton's method. It starts from zero, so the result depends only on the counts."""
    label_counts, correct_counts = calibration["label_counts"], calibration["correct_counts"]
    confidence_sum = 0.0
    for index in range(BIN_COUNT):
        confidence_sum += label_counts[index] * _BIN_CENTRES[index]
    calibration["mean_confidence"] = confidence_sum / calibration["label_count"]
    calibration["intercept"] = calibration["slope"] = calibration["new_label_count"] = 0.0

    for _ in range(_MAX_ITERATIONS):
        intercept_gradient = -_INTERCEPT_PRECISION * calibration["intercept"]
        slope_gradient = -_SLOPE_PRECISION * calibration["slope"]
        intercept_information, cross_information, slope_information = _INTERCEPT_PRECISION, 0.0, _SLOPE_PRECISION
        for index in range(BIN_COUNT):
            if label_counts[index]:
                regressor, probability = _predict_bin(calibration, index)
                residual = correct_counts[index] - label_counts[index] * probability
                weight = label_counts[index] * probability * (1 - probability)
                intercept_gradient += residual
                slope_gradient += residual * regressor
                intercept_information += weight
                cross_information += weight * regressor
                slope_information += weight * regressor * regressor

        determinant = intercept_information * slope_information - cross_information * cross_information
        intercept_step = (slope_information * intercept_gradient - cross_information * slope_gradient) / determinant
        slope_step = (intercept_information * slope_gradient - cross_information * intercept_gradient) / determinant
        calibration["intercept"] += intercept_step
        calibration["slope"] += slope_step
        if abs(intercept_step) + abs(slope_step) < _CONVERGENCE_TOLERANCE:
            break
