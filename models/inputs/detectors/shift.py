"""Detects a broad shift: CUSUMs of a score that is high when a record resembles recent ones more than older ones.

The score is replaced by the normal score of its rank among recent ones, so the threshold suits any distribution.

Source: Page, "Continuous Inspection Schemes", Biometrika 1954.
"""

import math
from statistics import NormalDist

import numpy as np

from driftwire.models.runtime.jit import as_int64, jit_internal

# These are chosen by hand.
_SHIFT_SIZES = (0.5, 1.0, 2.0)  # in standard deviations
_MAX_SCORE = 3.5  # in standard deviations, so that an outlier barely moves the moments
_RANKED_COUNT = 512
_UNRANKED_COUNT = 24  # the latest values, which a shift has already raised
_MIN_COUNT = 30  # values before a variance is used
_VARIANCE_MEMORY = 2000  # records
_MEAN_MEMORY = 500
_MEAN_TRACKING = 3  # the mean follows the latest third of its values, since scores drift as the history grows
_BLOCK_LENGTH = 16  # records, for the long-run variance
_BLOCK_PRIOR_COUNT = 30  # blocks of independent scores that the long-run variance starts from
_BLOCK_MEMORY = 300
_MAX_BLOCK_RATIO = 9.0  # to the long-run variance, so that a real shift barely raises it


_NORMAL_SCORES = np.array([NormalDist().inv_cdf((index + 0.5) / 1024) for index in range(1024)])

MOMENTS = np.dtype([("count", np.int64), ("mean", np.float64), ("variance", np.float64)], align=True)
SHIFT = np.dtype(
    [
        ("components", MOMENTS, 2),
        ("count", np.int64),
        ("values", np.float32, _RANKED_COUNT),  # a ring buffer
        ("block_sum", np.float64),
        ("excess_variance", np.float64),  # the long-run variance of the standardised score, less one
        ("sums", np.float64, len(_SHIFT_SIZES)),
        ("lengths", np.int64, len(_SHIFT_SIZES)),  # records since each sum was zero
        ("evidence", np.float64),
        ("length", np.int64),  # that of the largest sum
    ],
    align=True,
)

type Shift = np.void


def reset_sums(shift: Shift) -> None:
    shift["sums"] = shift["lengths"] = shift["evidence"] = shift["length"] = 0


@jit_internal
def combine_components(shift: Shift, first: float, second: float, precision: float) -> float:
    """Return the sum of two components' z-scores. `precision` is proportional to one over their standard deviations."""
    return _standardise(shift["components"][0], first, precision) + _standardise(
        shift["components"][1], second, precision
    )


@jit_internal
def rank_components(shift: Shift, first: float, second: float, precision: float) -> float:
    """Add a record's two score components. Return its normal score among recent records, or NaN if they are too few."""
    combined = combine_components(shift, first, second, precision)
    _update_moments(shift["components"][0], first, precision)
    _update_moments(shift["components"][1], second, precision)
    if shift["components"][0]["count"] <= _MIN_COUNT:
        return math.nan
    values, value, ranked_count = shift["values"], np.float32(combined), min(shift["count"], _RANKED_COUNT)
    doubled_rank = np.int32(1)  # doubled, so that a tie counts as a half
    for index in range(ranked_count):
        doubled_rank = np.int32(doubled_rank + np.int32(values[index] < value) + np.int32(values[index] <= value))
    skipped_count = min(_UNRANKED_COUNT, ranked_count // 2)
    for number in range(shift["count"] - skipped_count, shift["count"]):
        skipped = values[number % _RANKED_COUNT]
        doubled_rank = np.int32(doubled_rank - np.int32(skipped < value) - np.int32(skipped <= value))
    values[shift["count"] % _RANKED_COUNT] = value
    shift["count"] += 1
    return get_normal_score(as_int64(doubled_rank), ranked_count - skipped_count)


@jit_internal
def get_normal_score(doubled_rank: int, other_count: int) -> float:
    """`doubled_rank` is one, plus two for each lower value and one for each equal one."""
    return float(_NORMAL_SCORES[doubled_rank * len(_NORMAL_SCORES) // (2 * other_count + 2)])


@jit_internal
def compute_next_sum(shift: Shift, score: float) -> float:
    """Return the largest CUSUM that adding `score` would give."""
    largest = 0.0
    for index, size in enumerate(_SHIFT_SIZES):
        largest = max(largest, shift["sums"][index] + size * (score - size / 2))
    return largest


@jit_internal
def add_score(shift: Shift, score: float, min_inflation: float) -> None:
    """The evidence is divided by `min_inflation`, for dependence that the long-run variance does not show."""
    if math.isnan(score):
        return
    count = shift["count"]
    shift["block_sum"] += score
    if count % _BLOCK_LENGTH == 0:
        variance = 1 + shift["excess_variance"]
        observed = min(shift["block_sum"] ** 2 / _BLOCK_LENGTH, _MAX_BLOCK_RATIO * variance)
        shift["excess_variance"] += (observed - variance) / min(
            count / _BLOCK_LENGTH + _BLOCK_PRIOR_COUNT, _BLOCK_MEMORY
        )
        shift["block_sum"] = 0

    largest, sums, lengths = 0.0, shift["sums"], shift["lengths"]
    for index, size in enumerate(_SHIFT_SIZES):
        sums[index] = max(sums[index] + size * (score - size / 2), 0)
        lengths[index] = lengths[index] + 1 if sums[index] else 0
        if sums[index] >= largest:
            largest, shift["length"] = sums[index], lengths[index]
    shift["evidence"] = largest / (max(1 + shift["excess_variance"], 1) * min_inflation)


@jit_internal
def _standardise(moments: np.void, value: float, precision: float) -> float:
    if moments["count"] < _MIN_COUNT or not moments["variance"]:
        return 0.0
    return float((value - moments["mean"]) * precision / math.sqrt(moments["variance"]))


@jit_internal
def _update_moments(moments: np.void, value: float, precision: float) -> None:
    count, deviation = moments["count"], value - moments["mean"]
    if count >= _MIN_COUNT and moments["variance"]:
        max_deviation = _MAX_SCORE * math.sqrt(moments["variance"]) / precision
        deviation = max(min(deviation, max_deviation), -max_deviation)
    moments["count"] += 1
    moments["mean"] += deviation * max(_MEAN_TRACKING / (count + _MEAN_TRACKING), 1 / _MEAN_MEMORY)
    if count:
        moments["variance"] += ((deviation * precision) ** 2 - moments["variance"]) / min(count, _VARIANCE_MEMORY)
