"""Rank scores of a prediction. While the stream is in control, each has a mean near zero and a variance near one.

A value is ranked among quantiles of the warm-up, so its units, tails and ties do not matter. Ties get their midrank.
"""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.categories import MAX_CLASSES
from driftwire.models.margins.predictions import MAX_MAGNITUDE, Prediction, compute_confidence
from driftwire.models.margins.signals import CLASS, CONFIDENCE, LENGTH, NOVELTY, SIGNAL_COUNT, SPREAD, SignalVector
from driftwire.models.runtime.jit import jit_internal

# These are chosen by hand.
_QUANTILE_COUNT = 32
_TIE_TOLERANCE = 1e-4  # relative; closer values differ only by rounding
_MIN_FIELD_SHARE = 0.9  # of the warm-up, that must have an optional field for it to be used
_MIN_MARGIN_COUNT = 20  # in the warm-up, for margins to be used
_SLOPE_PRIOR_WEIGHT = 1e-3  # shrinks the regression slope towards one, which it equals if all norms are equal
_MAX_SLOPE = 2
_MIN_PROBABILITY, _MAX_PROBABILITY = 0.005, 0.995  # limit a reported shift to 3.6 standard deviations

_QUANTILE_LEVELS = np.arange(1, _QUANTILE_COUNT + 1) / (_QUANTILE_COUNT + 1)

# Scores by rank. An even rank lies between two quantiles, and an odd rank is tied with one.
_RANK_PROBABILITIES = (np.arange(2 * _QUANTILE_COUNT + 1) + 1) / (2 * _QUANTILE_COUNT + 2)
_UNIFORM_WIDTH = math.sqrt(12)  # of a uniform distribution with unit variance
_WILCOXON_SCORES = (_RANK_PROBABILITIES - 0.5) * _UNIFORM_WIDTH
_SPREAD_SCORES = 2 * np.abs(_WILCOXON_SCORES) - _UNIFORM_WIDTH / 2
_NORMAL_SCORES = np.array([NormalDist().inv_cdf(p) for p in _RANK_PROBABILITIES])  # for novelty, which shifts far

# By class code: the scores of the class signals, which are the code's low bits as -1 or 1.
CLASS_BIT_SCORES = 2 * (np.arange(MAX_CLASSES + 1)[:, np.newaxis] >> np.arange(SIGNAL_COUNT - CLASS) & 1) - 1

SCORER = np.dtype(
    [
        ("is_class_only", np.bool_),
        ("has_variance", np.bool_),
        ("has_norm", np.bool_),
        ("slope", np.float64),  # of the regression of log variance on log squared norm, whose residual is novelty
        ("intercept", np.float64),
        ("confidence_quantiles", np.float32, _QUANTILE_COUNT),
        ("novelty_quantiles", np.float32, _QUANTILE_COUNT),
        ("length_quantiles", np.float32, _QUANTILE_COUNT),
        ("margin_quantiles", np.float32, _QUANTILE_COUNT),  # for the confidence of predictions without a variance
    ],
    align=True,
)

type Scorer = np.void


def fit_scorer(scorer: Scorer, predictions: NDArray[np.void]) -> None:
    """Choose the signals that `predictions` have the fields for, and compute their quantiles."""
    abs_margins = predictions["abs_margin"].astype(np.float64)
    variances = predictions["variance"].astype(np.float64)
    norms = predictions["squared_norm"].astype(np.float64)
    has_variance = np.count_nonzero(variances) >= _MIN_FIELD_SHARE * len(predictions)
    has_norm = np.count_nonzero(norms) >= _MIN_FIELD_SHARE * len(predictions)
    scorer["has_variance"] = has_variance
    scorer["has_norm"] = has_norm
    margins = abs_margins[~predictions["is_class_only"]]
    scorer["is_class_only"] = len(margins) < min(_MIN_MARGIN_COUNT, len(predictions))
    scorer["margin_quantiles"] = 0 if scorer["is_class_only"] else _compute_quantiles(margins)
    if has_variance:
        is_present = variances > 0
        scorer["confidence_quantiles"] = _compute_quantiles(abs_margins[is_present] / np.sqrt(variances[is_present]))
    if has_variance or has_norm:
        lengths = norms if has_norm else variances
        scorer["length_quantiles"] = _compute_quantiles(lengths[lengths > 0])
    if has_variance and has_norm:
        has_both = (variances > 0) & (norms > 0)
        _fit_novelty(scorer, variances[has_both], norms[has_both])


def _fit_novelty(scorer: Scorer, variances: NDArray[np.float64], norms: NDArray[np.float64]) -> None:
    log_variances, log_norms = np.log(variances), np.log(norms)
    centred = log_norms - log_norms.mean()
    slope = float((centred @ log_variances + _SLOPE_PRIOR_WEIGHT) / (centred @ centred + _SLOPE_PRIOR_WEIGHT))
    scorer["slope"] = min(max(slope, 0), _MAX_SLOPE)
    residuals = log_variances - scorer["slope"] * log_norms
    scorer["intercept"] = residuals.mean()
    scorer["novelty_quantiles"] = _compute_quantiles((residuals - scorer["intercept"]) * norms**0.25)


def _compute_quantiles(values: NDArray[np.float64]) -> NDArray[np.float64]:
    quantiles = np.sort(values)[(_QUANTILE_LEVELS * len(values)).astype(np.int64)]
    return np.minimum(quantiles, MAX_MAGNITUDE)


def convert_to_standard_deviations(signal: int, score_shift: float) -> float:
    """Return how far a normal distribution must move for its mean score to move by `score_shift`."""
    if signal == NOVELTY:
        return score_shift
    exceedance_probability = min(max(0.5 + score_shift / _UNIFORM_WIDTH, _MIN_PROBABILITY), _MAX_PROBABILITY)
    return math.sqrt(2) * NormalDist().inv_cdf(exceedance_probability)


@jit_internal
def compute_scores(scorer: Scorer, prediction: Prediction, mean: SignalVector, scores: SignalVector) -> None:
    """Fill `scores`. A signal whose fields are missing gets its baseline `mean`, which adds no evidence."""
    variance = np.float64(prediction["variance"]) * scorer["has_variance"]
    norm = np.float64(prediction["squared_norm"]) * scorer["has_norm"]

    confidence = compute_confidence(prediction) if variance > 0 else np.float64(prediction["abs_margin"])
    quantiles = scorer["confidence_quantiles"] if variance > 0 else scorer["margin_quantiles"]
    rank = _compute_rank(quantiles, confidence, confidence)
    scores[CONFIDENCE] = _WILCOXON_SCORES[rank]
    scores[SPREAD] = _SPREAD_SCORES[rank]
    if prediction["is_class_only"] or scorer["is_class_only"]:
        scores[CONFIDENCE], scores[SPREAD] = mean[CONFIDENCE], mean[SPREAD]

    length = norm if scorer["has_norm"] else variance
    if length > 0:
        scores[LENGTH] = _WILCOXON_SCORES[_compute_rank(scorer["length_quantiles"], length, length)]
    else:
        scores[LENGTH] = mean[LENGTH]

    if variance > 0 and norm > 0:
        residual = math.log(variance) - scorer["slope"] * math.log(norm) - scorer["intercept"]
        weight = math.sqrt(math.sqrt(norm))  # the residual of a long text is less noisy
        scores[NOVELTY] = _NORMAL_SCORES[_compute_rank(scorer["novelty_quantiles"], residual * weight, weight)]
    else:
        scores[NOVELTY] = mean[NOVELTY]

    # Past the class limit, rare spellings keep the random bits that they had while each got a new code.
    code = np.int64(
        prediction["class_code"] if prediction["class_code"] < MAX_CLASSES else prediction["class_key"] >> 1
    )
    for bit in range(SIGNAL_COUNT - CLASS):
        scores[CLASS + bit] = 2 * ((code >> bit) & 1) - 1


@jit_internal
def _compute_rank(quantiles: NDArray[np.float32], value: float, tie_scale: float) -> int:
    """Count each quantile below `value` twice, and each tied one once. 32-bit arithmetic lets the loop vectorise."""
    lower = np.float32(value - _TIE_TOLERANCE * tie_scale)
    upper = np.float32(value + _TIE_TOLERANCE * tie_scale)
    rank = np.int32(0)
    for index in range(_QUANTILE_COUNT):
        rank = np.int32(rank + np.int32(quantiles[index] < lower) + np.int32(quantiles[index] <= upper))
    return int(rank)
