"""Detects a fall in labelled accuracy by STEPD over three windows, and then its recovery by a Bernoulli CUSUM.

Source of STEPD: Nishida and Yamauchi, "Detecting Concept Drift Using Statistical Testing", Discovery Science 2007.
"""

import math

import numpy as np

from driftwire.models.margins.baseline.long_run_variance import compute_ar1_inflation
from driftwire.models.margins.detectors.threshold import ARRIVAL_RATE, Interval, reset_rate, update_threshold
from driftwire.models.runtime.jit import as_int64, jit_internal, jit_kernel

_STEPD_WINDOW_LENGTH = 30  # labels, as in the paper

# These are chosen by hand. Lengths and intervals are in labels.
_WINDOW_LENGTHS = (_STEPD_WINDOW_LENGTH, 120, 480)  # the longer windows detect smaller falls
_BUFFER_LENGTH = 512
_TIME_SAMPLE_INTERVAL = 16
_THRESHOLD_UPDATE_INTERVAL = 16
_ONSET_PRIOR_LENGTH = 16  # penalises an onset among the last few labels
_REVIEW_INTERVAL = 200
_INCIDENT_DECAY = 1 - 1 / 200  # per label, of the accuracy during an incident
_RECOVERY_START_EVIDENCE = 1  # above this, labels may belong to a recovery, and do not update that accuracy
_RECOVERED_SHARE = 1 / 3  # of the fall; if less remains, the evidence of recovery grows
_MIN_FALL = 0.04  # of accuracy, that the recovery test assumes
_MIN_ACCURACY_RATIO = 0.25  # of the recovery test's low accuracy to the baseline accuracy

ACCURACY_STATE = np.dtype(
    [
        ("label_count", np.int64),
        ("correct_count", np.int64),
        ("baseline_count", np.int64),  # these two exclude the labels of incidents
        ("baseline_correct_count", np.int64),
        ("buffered_count", np.int64),  # labels written to `outcome_bits` since the last reset
        ("window_correct_counts", np.int64, len(_WINDOW_LENGTHS)),
        ("lagged_count", np.int64),  # these three count labels as they leave the shortest window
        ("lagged_error_count", np.int64),
        ("lagged_error_pair_count", np.int64),  # errors that directly follow an error
        ("threshold", np.float64),
        ("rate", ARRIVAL_RATE),
        ("is_alarmed", np.bool_),
        ("incident_count", np.float64),  # these two decay
        ("incident_correct_count", np.float64),
        ("recovery_evidence", np.float64),
        ("outcome_bits", np.uint8, _BUFFER_LENGTH // 8),  # these two are ring buffers
        ("sampled_times", np.int64, _BUFFER_LENGTH // _TIME_SAMPLE_INTERVAL),
    ],
    align=True,
)

type AccuracyState = np.void


def reset(state: AccuracyState) -> None:
    """Clear the alarm and the windows, and keep the baseline accuracy."""
    state["is_alarmed"] = False
    state["buffered_count"] = 0
    state["window_correct_counts"] = 0
    state["recovery_evidence"] = 0


def reset_totals(state: AccuracyState) -> None:
    """Count labels, and measure their arrival rate, from zero."""
    state["label_count"] = state["correct_count"] = 0
    reset_rate(state["rate"])


def accept_fall(state: AccuracyState) -> None:
    """If there is an alarm, clear it and make the accuracy during the incident the baseline."""
    if state["is_alarmed"]:
        # The labels that raised the alarm are biased low, so they get the weight of one short window at most.
        count = min(round(state["incident_count"]), _STEPD_WINDOW_LENGTH)
        state["baseline_count"] = count
        state["baseline_correct_count"] = round(count * state["incident_correct_count"] / state["incident_count"])
        reset(state)


def estimate_current_accuracy(state: AccuracyState) -> tuple[float, float]:
    """Return a sample size and an accuracy: the incident's, or else the lower of the baseline's and the latest."""
    if state["is_alarmed"]:
        return float(state["incident_count"]), float(state["incident_correct_count"] / state["incident_count"])
    accuracy = state["baseline_correct_count"] / max(state["baseline_count"], 1)
    if state["buffered_count"] >= _WINDOW_LENGTHS[-1]:
        accuracy = min(accuracy, state["window_correct_counts"][-1] / _WINDOW_LENGTHS[-1])
    return float(state["baseline_count"]), float(accuracy)


def compute_recent_accuracy(state: AccuracyState) -> float:
    """Return the incident's accuracy, or else the longest window's. Just after a reset, return the baseline's."""
    if state["is_alarmed"]:
        return float(state["incident_correct_count"] / state["incident_count"])
    if state["buffered_count"] < _STEPD_WINDOW_LENGTH:
        return float(state["baseline_correct_count"] / max(state["baseline_count"], 1))
    return float(state["window_correct_counts"][-1] / min(state["buffered_count"], _WINDOW_LENGTHS[-1]))


def has_recovered(state: AccuracyState) -> bool:
    return bool(state["recovery_evidence"] > state["threshold"])


def estimate_onset(state: AccuracyState) -> int:
    """Return the time from which the buffered labels have the largest standardised shortfall from the baseline."""
    end = int(state["buffered_count"])
    baseline_accuracy = state["baseline_correct_count"] / state["baseline_count"]
    oldest = max(end - (_BUFFER_LENGTH - _TIME_SAMPLE_INTERVAL), 0)
    indices = np.arange(end - 1, oldest - 1, -1)  # newest first
    outcomes = np.unpackbits(state["outcome_bits"], bitorder="little")[indices % _BUFFER_LENGTH]
    shortfalls = np.cumsum(baseline_accuracy - outcomes)
    onset_index = indices[np.argmax(shortfalls / np.sqrt(np.arange(len(indices)) + _ONSET_PRIOR_LENGTH))]
    nearest_sample = min(onset_index + _TIME_SAMPLE_INTERVAL // 2, end - 1) % _BUFFER_LENGTH // _TIME_SAMPLE_INTERVAL
    return int(state["sampled_times"][nearest_sample])


@jit_internal
def update(
    state: AccuracyState, is_correct: bool, time: int, interval: Interval, min_inflation: float, stepd_threshold: float
) -> bool:
    """Take one outcome. Return whether an alarm was raised, has recovered, or is due for review.

    A nonzero `stepd_threshold`, which is a z-score, selects plain STEPD instead of the threshold from `interval`.
    """
    state["label_count"] += 1
    state["correct_count"] += is_correct
    if state["label_count"] % _THRESHOLD_UPDATE_INTERVAL == 1:
        state["threshold"] = update_threshold(state["rate"], interval, time, state["label_count"])
    inflation = max(min_inflation, estimate_error_inflation(state))
    if state["is_alarmed"]:
        return _update_recovery(state, is_correct, inflation)

    _append_outcome(state, is_correct, time)
    if is_correct:
        return False
    for window_index in range(len(_WINDOW_LENGTHS)):
        older_correct, older_count, recent_correct, recent_count = _split_counts(state, window_index)
        if state["buffered_count"] < recent_count or older_count < _STEPD_WINDOW_LENGTH:
            break
        if stepd_threshold:
            z_score = compute_stepd_statistic(older_correct, older_count, recent_correct, recent_count)
            has_fallen = window_index == 0 and z_score > stepd_threshold
        else:
            has_fallen = get_evidence(state, window_index) > state["threshold"] * inflation
        if has_fallen:
            state["is_alarmed"] = True
            state["baseline_count"], state["baseline_correct_count"] = older_count, older_correct
            state["incident_count"], state["incident_correct_count"] = recent_count, recent_correct
            return True
    return False


@jit_internal
def get_evidence(state: AccuracyState, window_index: int) -> float:
    """Return the evidence that a full window is less accurate than the baseline before it.

    STEPD's normal approximation overstates far tails, so the exact log-likelihood ratio caps it.
    """
    older_correct, older_count, recent_correct, recent_count = _split_counts(state, window_index)
    z_score = compute_stepd_statistic(older_correct, older_count, recent_correct, recent_count)
    if not z_score:
        return 0.0
    split = _compute_log_likelihood(older_correct, older_count) + _compute_log_likelihood(recent_correct, recent_count)
    pooled = _compute_log_likelihood(older_correct + recent_correct, older_count + recent_count)
    return min(z_score * z_score / 2, split - pooled)


@jit_kernel
def compute_stepd_statistic(
    older_correct: float, older_count: float, recent_correct: float, recent_count: float
) -> float:
    """Return the z-score of a fall in accuracy, with Yates's continuity correction, or zero if there is no fall."""
    pooled_accuracy = (older_correct + recent_correct) / (older_count + recent_count)
    reciprocal_sum = 1 / older_count + 1 / recent_count
    fall = older_correct / older_count - recent_correct / recent_count - reciprocal_sum / 2
    return fall / math.sqrt(pooled_accuracy * (1 - pooled_accuracy) * reciprocal_sum) if fall > 0 else 0.0


@jit_internal
def _split_counts(state: AccuracyState, window_index: int) -> tuple[float, float, float, float]:
    """Return the correct and total counts before the window, and then those within it."""
    recent_count = float(_WINDOW_LENGTHS[window_index])
    recent_correct = float(state["window_correct_counts"][window_index])
    older_correct = state["baseline_correct_count"] - recent_correct
    return older_correct, state["baseline_count"] - recent_count, recent_correct, recent_count


@jit_internal
def _compute_log_likelihood(correct_count: float, count: float) -> float:
    """Return the maximised Bernoulli log-likelihood."""
    error_count = count - correct_count
    correct_term = correct_count * math.log(max(correct_count, 1.0) / count)
    return correct_term + error_count * math.log(max(error_count, 1.0) / count)


@jit_kernel
def estimate_error_inflation(state: AccuracyState) -> float:
    """Return the variance inflation from runs of errors. Lagged counts keep a current fall out of the estimate."""
    error_rate = (state["lagged_error_count"] + 1) / (state["lagged_count"] + 2)  # with Laplace smoothing
    error_rate_after_error = (state["lagged_error_pair_count"] + error_rate) / (state["lagged_error_count"] + 1)
    autocorrelation = (error_rate_after_error - error_rate) / (1 - error_rate)
    return compute_ar1_inflation(autocorrelation, state["lagged_count"] + 1.0)


@jit_internal
def _append_outcome(state: AccuracyState, is_correct: bool, time: int) -> None:
    index = state["buffered_count"]
    for window_index in range(len(_WINDOW_LENGTHS)):
        window_length = _WINDOW_LENGTHS[window_index]
        dropped_outcome = _get_outcome(state, index - window_length) if index >= window_length else 0
        state["window_correct_counts"][window_index] += is_correct - dropped_outcome
        if window_index == 0 and index > window_length:
            is_error = 1 - dropped_outcome
            state["lagged_count"] += 1
            state["lagged_error_count"] += is_error
            state["lagged_error_pair_count"] += is_error * (1 - _get_outcome(state, index - window_length - 1))

    byte_index, bit_mask = index % _BUFFER_LENGTH // 8, 1 << index % 8
    other_bits = as_int64(state["outcome_bits"][byte_index]) & ~bit_mask
    state["outcome_bits"][byte_index] = other_bits | bit_mask * is_correct
    if index % _TIME_SAMPLE_INTERVAL == 0:
        state["sampled_times"][index % _BUFFER_LENGTH // _TIME_SAMPLE_INTERVAL] = time
    state["buffered_count"] += 1
    state["baseline_count"] += 1
    state["baseline_correct_count"] += is_correct


@jit_internal
def _get_outcome(state: AccuracyState, index: int) -> int:
    return as_int64(state["outcome_bits"][index % _BUFFER_LENGTH // 8]) >> index % 8 & 1


@jit_internal
def _update_recovery(state: AccuracyState, is_correct: bool, inflation: float) -> bool:
    """Test the baseline accuracy against one that is part of the fall below it."""
    if state["recovery_evidence"] < _RECOVERY_START_EVIDENCE:
        state["incident_count"] = state["incident_count"] * _INCIDENT_DECAY + 1
        state["incident_correct_count"] = state["incident_correct_count"] * _INCIDENT_DECAY + is_correct
    baseline_accuracy = (state["baseline_correct_count"] + 1) / (state["baseline_count"] + 2)
    fall = max(baseline_accuracy - state["incident_correct_count"] / state["incident_count"], _MIN_FALL)
    low_accuracy = max(baseline_accuracy - 2 * _RECOVERED_SHARE * fall, _MIN_ACCURACY_RATIO * baseline_accuracy)
    likelihood_ratio = baseline_accuracy / low_accuracy if is_correct else (1 - baseline_accuracy) / (1 - low_accuracy)
    state["recovery_evidence"] = max(state["recovery_evidence"] + math.log(likelihood_ratio) / inflation, 0.0)
    return bool(state["recovery_evidence"] > state["threshold"] or state["label_count"] % _REVIEW_INTERVAL == 0)
