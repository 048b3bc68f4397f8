"""The rank scan detector, for use from Python. `detectors.rank_scan` has the method and its source."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from driftwire.models.margins.detectors import rank_scan
from driftwire.models.margins.single_detectors import find_first_true, validate_number, validate_values
from driftwire.models.runtime.jit import jit_allocating


class RankScan:
    """Ranks each value among the 1,024 before it, and sums the ranks' normal scores over 14 windows.

    The evidence is half the square of the largest standardised sum. On independent values of any
    distribution, it exceeds `log(false_alarm_every)` about once in that many values.

    >>> rng = np.random.default_rng(0)
    >>> margins = np.r_[rng.normal(3, 1, 500), rng.normal(2, 1, 500)]
    >>> RankScan(false_alarm_every=35_000).first_alarm(margins)
    525
    """

    def __init__(self, false_alarm_every: int = 35_000) -> None:
        self.threshold = math.log(validate_number("false_alarm_every", false_alarm_every, 1, math.inf))
        self._state = np.zeros(1, rank_scan.RANK_SCAN_STATE)[0]

    @property
    def evidence(self) -> float:
        return float(self._state["evidence"])

    @property
    def drift_detected(self) -> bool:
        return self.evidence > self.threshold

    def update(self, value: float) -> None:
        _compute_evidence(self._state, validate_values("value", value, np.float64, is_scalar=True))

    def update_many(self, values: ArrayLike) -> NDArray[np.float64]:
        """Return the evidence after each value."""
        return _compute_evidence(self._state, validate_values("values", values, np.float64))

    def first_alarm(self, values: ArrayLike) -> int | None:
        """Take all of `values`, and return the index of the first alarm among them."""
        return find_first_true(self.update_many(values) > self.threshold)


@jit_allocating
def _compute_evidence(state: rank_scan.RankScanState, values: NDArray[np.float64]) -> NDArray[np.float64]:
    evidence = np.empty(len(values))
    for index in range(len(values)):
        rank_scan.update(state, values[index], 1.0)
        evidence[index] = rank_scan.get_evidence(state)
    return evidence
