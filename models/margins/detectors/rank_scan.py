"""The rank scan: a distribution-free scan statistic for a recent shift in one stream of values.

Each value is ranked among those before it. The evidence is half the square of the largest standardised sum of the
ranks' normal scores, over windows of several lengths that end at the latest value.

Source: the sequential ranks are those of Bhattacharya and Frierson, "A Nonparametric Control Chart for
Detecting Small Disorders", Annals of Statistics 1981.
"""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from driftwire.models.runtime.jit import jit_internal

# These two are chosen by hand.
_HISTORY_LENGTH = 1024
_WINDOW_LENGTHS = np.geomspace(3, 700, 14).round().astype(np.int64)

_NORMAL_SCORES = np.array([NormalDist().inv_cdf((index + 0.5) / _HISTORY_LENGTH) for index in range(_HISTORY_LENGTH)])
_LOG_OVERLAP_FACTOR = 0.5  # overlapping windows raise the same false alarms; from simulation

RANK_SCAN_STATE = np.dtype(
    [
        ("count", np.int64),
        ("evidence", np.float64),
        ("cumulative_scores", np.float64, _HISTORY_LENGTH),  # these two are ring buffers
        ("values", np.float64, _HISTORY_LENGTH),
    ],
    align=True,
)

type RankScanState = np.void


def reset(state: RankScanState | NDArray[np.void], *, keep_history: bool = True) -> None:
    """Discard the evidence of one state or an array of them. By default, keep the values to rank against."""
    state["evidence"] = 0
    state["cumulative_scores"] = 0
    if not keep_history:
        state["count"] = 0


@jit_internal
def update(state: RankScanState, value: float, inflation: float) -> None:
    """`inflation` is the long-run variance of the values over their variance."""
    count, values, cumulative_scores = state["count"], state["values"], state["cumulative_scores"]
    history_length = min(count, _HISTORY_LENGTH)
    doubled_rank = 1  # doubled, so that a tie counts as a half
    for index in range(history_length):
        doubled_rank += (values[index] < value) + (values[index] <= value)
    score = _NORMAL_SCORES[doubled_rank * _HISTORY_LENGTH // (2 * history_length + 2)]
    total = cumulative_scores[(count - 1) % _HISTORY_LENGTH] + score
    cumulative_scores[count % _HISTORY_LENGTH] = total
    values[count % _HISTORY_LENGTH] = value
    state["count"] = count + 1

    largest = 0.0
    for window_length in _WINDOW_LENGTHS:
        if window_length <= count:
            window_sum = total - cumulative_scores[(count - window_length) % _HISTORY_LENGTH]
            largest = max(largest, window_sum**2 / (2 * window_length))
    state["evidence"] = largest / inflation + _LOG_OVERLAP_FACTOR


@jit_internal
def get_evidence(state: RankScanState) -> float:
    return float(state["evidence"])
