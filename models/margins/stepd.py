"""STEPD, for use from Python: a test of equal proportions between a classifier's older and recent accuracy.

Source: Nishida and Yamauchi, "Detecting Concept Drift Using Statistical Testing", Discovery Science 2007.
"""

from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

from driftwire.models.errors import InvalidOptionError
from driftwire.models.margins.detectors.accuracy import compute_stepd_statistic
from driftwire.models.margins.single_detectors import (
    find_first_true,
    validate_integer,
    validate_number,
    validate_values,
)
from driftwire.models.runtime.jit import jit_allocating


class Stepd:
    """Compares the latest `window` outcomes with all before them, once there are as many of those.

    `drift` is the one-sided significance level of a single test. There is a test at every outcome, so false alarms
    are far more frequent than `drift` suggests.

    >>> rng = np.random.default_rng(1)
    >>> correct = np.r_[rng.random(200) < 0.9, rng.random(200) < 0.5]
    >>> Stepd().first_alarm(correct)
    206
    """

    def __init__(self, window: int = 30, drift: float = 0.003) -> None:
        self.window = validate_integer("window", window, 1)
        self.threshold = -NormalDist().inv_cdf(validate_number("drift", drift, 0, 1))
        self.statistic = 0.0
        self._outcome_count = 0
        self._cumulative_correct = np.zeros(self.window, np.int64)  # at each of the latest outcomes

    @property
    def drift_detected(self) -> bool:
        return self.statistic > self.threshold

    def update(self, correct: bool) -> None:
        self._add_outcomes(validate_values("correct", correct, np.float64, is_scalar=True))

    def update_many(self, correct: ArrayLike) -> NDArray[np.float64]:
        """Return the z-score after each outcome. It is zero unless accuracy fell."""
        return self._add_outcomes(validate_values("correct", correct, np.float64))

    def first_alarm(self, correct: ArrayLike) -> int | None:
        """Take all the outcomes, and return the index of the first alarm among them."""
        return find_first_true(self.update_many(correct) > self.threshold)

    def _add_outcomes(self, outcomes: NDArray[np.float64]) -> NDArray[np.float64]:
        if (index := find_first_true((outcomes != 0) & (outcomes != 1))) is not None:
            raise InvalidOptionError("correct", f"expected a boolean, 0 or 1, got {outcomes[index]:g} at index {index}")
        new_totals = self._cumulative_correct[-1] + np.cumsum(outcomes, dtype=np.int64)
        cumulative_correct = np.concatenate([self._cumulative_correct, new_totals])
        statistics = _compute_statistics(cumulative_correct, self._outcome_count, self.window)
        self._outcome_count += len(outcomes)
        self._cumulative_correct = cumulative_correct[-self.window :]
        if len(statistics):
            self.statistic = float(statistics[-1])
        return statistics


@jit_allocating
def _compute_statistics(cumulative_correct: NDArray[np.int64], previous_count: int, window: int) -> NDArray[np.float64]:
    statistics = np.zeros(len(cumulative_correct) - window)
    for index in range(len(statistics)):
        older_count = previous_count + index + 1 - window
        if older_count >= window:
            older_correct = cumulative_correct[index]
            recent_correct = cumulative_correct[index + window] - older_correct
            statistics[index] = compute_stepd_statistic(older_correct, older_count, recent_correct, window)
    return statistics
