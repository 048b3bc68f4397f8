"""Detects a change in the share of any one class: a Bernoulli CUSUM for each class and each of a few odds ratios.

The class signals are four bits of a class's code, in which a rare class is lost and 16 classes apart are one. They
still tell how far recurring patterns move the classes, which these tests allow for.
"""

import math

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.categories import MAX_CLASSES
from driftwire.models.margins.signals import CLASS, CONFIDENCE, SIGNAL_COUNT, SignalVector
from driftwire.models.runtime.jit import jit_internal, jit_kernel

CODE_COUNT = MAX_CLASSES + 1

# These are chosen by hand.
ODDS_RATIOS = np.array([2, 5, 20, 1 / 2, 1 / 5, 1 / 20], np.float32)
_MAX_IN_CONTROL_EVIDENCE = 3.0
_MIN_RECOVERY_EVIDENCE = 10.0
_WINDOW_MEMORY = 100  # time constant of the dispersion, in windows
_MAX_OUTLIER_RATIO = 8  # a larger difference between windows may be the change itself, so it is clipped
_MAX_RARE_COUNT = 2  # occurrences of a spelling that may never recur
_MIN_RELIABLE_VARIANCE = 0.5  # of a class signal; a rare bit's inflation rests on a few chance pairs
_PRIOR_VARIANCE = 10.0  # pseudocount that shrinks a rare class's dispersion towards one
_DISPERSION_STANDARD_ERRORS = 3  # subtracted from a dispersion, so that independent records give one

_LOG_ODDS_RATIOS = np.log(ODDS_RATIOS)

CLASS_MIX = np.dtype(
    [
        ("sums", np.float32, (len(ODDS_RATIOS), CODE_COUNT)),
        ("shares", np.float32, CODE_COUNT),  # in control, or during an incident those of the changed stream
        ("share_errors", np.float32, CODE_COUNT),  # a standard error, plus the tolerance
        ("weights", np.float32, CODE_COUNT),  # the reciprocal of each class's variance inflation
        ("previous_counts", np.uint8, CODE_COUNT),  # in the last window
        ("observed_variances", np.float32, CODE_COUNT),  # these two are decayed sums over differences of windows
        ("expected_variances", np.float32, CODE_COUNT),
        ("window_count", np.int64),
        ("pattern_range", np.float32),  # how far recurring excursions may move a share at this hour
        ("moved_code", np.int64),  # these three describe the open incident's class; the ratio is zero without one
        ("moved_share", np.float64),
        ("moved_odds_ratio", np.float64),
        ("recovery_evidence", np.float64),
        ("evidence", np.float64),
        ("tested_count", np.int64),  # of codes, or zero while only the margin's sign gives the class
    ],
    align=True,
)

type ClassMix = np.void


def reset(state: ClassMix) -> None:
    state["sums"] = state["evidence"] = 0


def is_recovered(state: ClassMix) -> bool:
    return bool(not state["moved_odds_ratio"] or state["recovery_evidence"] > _MIN_RECOVERY_EVIDENCE)


@jit_internal
def is_in_control(state: ClassMix) -> bool:
    return bool(state["evidence"] < _MAX_IN_CONTROL_EVIDENCE)


@jit_internal
def set_baseline(state: ClassMix, baseline: np.void, tolerance: float, is_incident_open: bool) -> None:
    """Estimate each class's share from `baseline`, whose own tolerances include at most `tolerance`."""
    committed, pending = baseline["committed"], baseline["pending"]
    committed_weight = 0.0 if is_incident_open else 1.0
    total = max(committed_weight * committed["count"] + pending["count"], 1.0)
    signal_inflation, pattern_range = max(float(baseline["inflation"][CONFIDENCE]), 1.0), 0.0
    for signal in range(CLASS, SIGNAL_COUNT):
        reliability = min((1 - baseline["mean"][signal] ** 2) / _MIN_RELIABLE_VARIANCE, 1.0)
        signal_inflation = max(signal_inflation, 1 + reliability * (baseline["inflation"][signal] - 1))
        signal_range = max(baseline["lower_tolerance"][signal], baseline["upper_tolerance"][signal]) - tolerance
        pattern_range = max(pattern_range, signal_range)
    state["pattern_range"] = pattern_range
    dispersion_error = _DISPERSION_STANDARD_ERRORS * math.sqrt(3 / min(max(state["window_count"], 1), _WINDOW_MEMORY))
    for code in range(CODE_COUNT):
        share = (committed_weight * committed["class_counts"][code] + pending["class_counts"][code]) / total
        inflation = max(_compute_dispersion(state, code) - dispersion_error, signal_inflation)
        variance = max(share * (1 - share), 0.0)
        standard_error = math.sqrt((variance + inflation / total) * inflation / total)
        state["shares"][code] = share
        state["share_errors"][code] = standard_error + tolerance * math.sqrt(variance)
        state["weights"][code] = 1 / inflation
        if share:
            state["tested_count"] = max(state["tested_count"], code + 1)
    state["share_errors"][MAX_CLASSES] += estimate_unseen_share(committed)


@jit_kernel
def estimate_unseen_share(statistics: np.void) -> float:
    """Return the share of spellings too rare to recur (a Good-Turing estimate), which ends up in `(other)`."""
    rare_count = 0.0
    for code in range(MAX_CLASSES):
        if statistics["class_counts"][code] <= _MAX_RARE_COUNT:
            rare_count += statistics["class_counts"][code]
    return float(rare_count / statistics["count"])


@jit_internal
def update(state: ClassMix, predicted_code: int, offsets: SignalVector) -> float:
    """Return the evidence, less the log of the number of sums, so that they share one false-alarm budget.

    `offsets` are what recurring patterns add to the scores at present.
    """
    tested_count = state["tested_count"] = max(state["tested_count"], predicted_code + 1)
    allowance = state["pattern_range"] + _compute_pattern_shift(offsets)
    sums, shares, errors, weights = state["sums"], state["shares"], state["share_errors"], state["weights"]
    penalty = np.float32(math.log(len(ODDS_RATIOS) * tested_count))
    exceeds_penalty = False
    for index in range(len(ODDS_RATIOS)):
        excess = ODDS_RATIOS[index] - np.float32(1)
        sign = np.float32(1 if excess > 0 else -1)
        sums[index, predicted_code] += weights[predicted_code] * _LOG_ODDS_RATIOS[index]
        for code in range(tested_count):
            share = min(max(shares[code] + sign * (errors[code] + allowance), np.float32(0)), np.float32(1))
            total = sums[index, code] - weights[code] * _bound_log1p(share * excess)
            sums[index, code] = total if total > 0 else np.float32(0)
            exceeds_penalty |= bool(total > penalty)
    largest = penalty
    if exceeds_penalty:  # that test vectorises, and a maximum does not
        for index in range(len(ODDS_RATIOS)):
            for code in range(tested_count):
                largest = max(largest, sums[index, code])
    state["evidence"] = largest - penalty
    return float(state["evidence"])


@jit_internal
def update_recovery_evidence(state: ClassMix, predicted_code: int, offsets: SignalVector) -> None:
    """Add the log-likelihood ratio of the moved class's baseline share against its changed share."""
    odds_ratio = state["moved_odds_ratio"]
    if odds_ratio > 0:
        allowance = state["pattern_range"] + _compute_pattern_shift(offsets)
        share = min(max(state["moved_share"] + (allowance if odds_ratio > 1 else -allowance), 0.0), 1.0)
        code = state["moved_code"]
        increment = math.log1p(share * (odds_ratio - 1)) - (predicted_code == code) * math.log(odds_ratio)
        evidence = state["recovery_evidence"] + state["weights"][code] * increment
        state["recovery_evidence"] = min(max(evidence, 0.0), 2 * _MIN_RECOVERY_EVIDENCE)


@jit_internal
def update_dispersion(state: ClassMix, window: NDArray[np.void]) -> None:
    """Measure how far each class comes in clusters, from the difference of its counts in consecutive windows."""
    counts, decay = state["previous_counts"], 1 - 1 / _WINDOW_MEMORY
    for code in range(state["tested_count"]):
        count = 0
        for index in range(len(window)):
            count += window[index]["class_code"] == code
        if state["window_count"]:
            previous_count = np.int64(counts[code])
            expected = (count + previous_count) * (1 - (count + previous_count) / (2 * len(window)))
            limit = _MAX_OUTLIER_RATIO * max(_compute_dispersion(state, code), 1.0) * expected
            observed = min(float((count - previous_count) ** 2), limit)
            state["observed_variances"][code] = decay * state["observed_variances"][code] + observed
            state["expected_variances"][code] = decay * state["expected_variances"][code] + expected
        counts[code] = count
    state["window_count"] += 1


@jit_internal
def _compute_dispersion(state: ClassMix, code: int) -> float:
    observed, expected = state["observed_variances"][code], state["expected_variances"][code]
    return float((observed + _PRIOR_VARIANCE) / (expected + _PRIOR_VARIANCE))


@jit_internal
def _compute_pattern_shift(offsets: SignalVector) -> np.float32:
    """A class that gains a share from all the others moves a balanced bit's mean score by about that much."""
    shift = np.float32(0)
    for signal in range(CLASS, SIGNAL_COUNT):
        shift = max(shift, abs(offsets[signal]))
    return shift


@jit_internal
def _bound_log1p(value: np.float32) -> np.float32:
    """Return a Padé upper bound on log(1 + `value`), which vectorises, and can only lower the evidence."""
    return value * (np.float32(6) + value) / (np.float32(6) + np.float32(4) * value)
