"""The error probabilities of one A-distance test, from the Beta posterior of a tile's probability.

A tile is a histogram bin. If h of n reference values fall in it, its probability under a uniform prior is
Beta(h + 1, n − h + 1). The test counts h′ among n later values, and reports a change if 2|h′ − h| / n > ε.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import beta, betabinom, binom

from driftwire.models.classifiers.validation import create_argument_error, validate_integer

Floats = NDArray[np.float64]

MAX_DISTANCE = 2  # the A-distance is twice a difference of probabilities
# The values of n to search, chosen by hand.
WINDOW_SIZES = (50, 100, 150, 200, 300, 400, 500, 700, 1000, 1500, 2000, 3000, 5000, 7000, 10_000)

# Gauss-Legendre quadrature over the posterior. The node count and the mass cut from each tail were chosen by hand.
_QUADRATURE_NODES, _QUADRATURE_WEIGHTS = np.polynomial.legendre.leggauss(128)
_TAIL_PROBABILITY = 1e-13


def false_positive(h: int, n: int, epsilon: ArrayLike) -> Floats:
    """Return the probability that an unchanged tile shows a change. Then h′ is BetaBinomial(n, h + 1, n − h + 1).

    >>> false_positive(h=100, n=200, epsilon=[0.1, 0.2, 0.3]).round(4)
    array([0.2924, 0.0389, 0.002 ])
    """
    h, n, epsilon = _validate_test(h, n, epsilon)
    count_pmf = betabinom.pmf(np.arange(n + 1), n, h + 1, n - h + 1)
    # Summing from the far tail keeps the precision of small probabilities.
    upper_tail = np.append(_compute_difference_pmf(count_pmf, h)[::-1].cumsum()[::-1], 0)
    return np.asarray(upper_tail[_find_critical_difference(n, epsilon)])


def false_negative(h: int, n: int, epsilon: ArrayLike, shift: float) -> Floats:
    """Return the probability that a tile shows no change after `shift` is added to its probability, clipped to [0, 1].

    >>> false_negative(h=100, n=200, epsilon=[0.1, 0.2, 0.3], shift=0.2).round(4)
    array([0.0013, 0.0225, 0.1603])
    """
    h, n, epsilon = _validate_test(h, n, epsilon)
    if not isinstance(shift, Real) or not -1 <= float(shift) <= 1:
        raise create_argument_error("shift", "a number from -1 to 1", shift)
    low, high = beta.ppf([_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY], h + 1, n - h + 1)
    probabilities = low + (high - low) * (_QUADRATURE_NODES + 1) / 2
    posterior_weights = _QUADRATURE_WEIGHTS * binom.pmf(h, n, probabilities)
    shifted_probabilities = np.clip(probabilities + shift, 0, 1)
    conditional_pmfs = binom.pmf(np.arange(n + 1), n, shifted_probabilities[:, None])
    count_pmf = posterior_weights @ conditional_pmfs / posterior_weights.sum()
    lower_tail = np.append(0, _compute_difference_pmf(count_pmf, h).cumsum())
    return np.asarray(lower_tail[_find_critical_difference(n, epsilon)])


@dataclass(frozen=True)
class Costs:
    """The weights of the expected loss. Only their ratios matter, and the defaults were chosen by hand."""

    false_alarm: float = 100  # the highest, because a stream is tested at every prediction
    miss: float = 1
    delay: float = 0.0002  # per prediction in the window; at zero, the largest window is always optimal

    def __post_init__(self) -> None:
        for name, cost in (("false-alarm", self.false_alarm), ("miss", self.miss)):
            if not 0 < cost < math.inf:
                raise create_argument_error(f"the {name} cost", "finite and above 0", cost)
        if not 0 <= self.delay < math.inf:
            raise create_argument_error("the delay cost", "finite and at least 0", self.delay)


@dataclass(frozen=True)
class RiskCurves:
    """The error probabilities of one test over all tiles, for windows of `n`, at each distinct threshold `epsilon`."""

    n: int
    epsilon: Floats
    false_positive: Floats
    false_negative: Floats
    loss: Floats

    @property
    def best_index(self) -> int:
        return int(self.loss.argmin())

    @property
    def min_loss(self) -> float:
        return float(self.loss.min())


def compute_risk_curves(tile_shares: Floats, n: int, shift: float, costs: Costs) -> RiskCurves:
    """Both risks are upper bounds: false positives are summed over tiles, and false negatives take the worst tile."""
    feasible_shifts = {
        (round(n * share), signed_shift)
        for share in tile_shares
        for signed_shift in (shift, -shift)
        if 0 <= share + signed_shift <= 1
    }
    if not shift > 0 or not feasible_shifts:
        max_shift = max(tile_shares.max(), 1 - tile_shares.min())
        raise create_argument_error("shift", f"above 0 and at most {max_shift:.3f}", shift)
    epsilon = (2 * np.arange(n) + 1) / n  # the midpoints between the possible distances

    tested_shares = tile_shares[:1] if len(tile_shares) == 2 else tile_shares  # two tiles' tests are identical
    tile_false_positives = [false_positive(round(n * share), n, epsilon) for share in tested_shares]
    false_positives = np.minimum(np.sum(tile_false_positives, axis=0), 1)
    tile_false_negatives = [false_negative(h, n, epsilon, signed_shift) for h, signed_shift in feasible_shifts]
    false_negatives = np.max(tile_false_negatives, axis=0)
    loss = costs.false_alarm * false_positives + costs.miss * false_negatives + costs.delay * n
    return RiskCurves(n, epsilon, false_positives, false_negatives, loss)


def search_window_sizes(
    tile_shares: Floats, shift: float, costs: Costs, window_sizes: tuple[int, ...] = WINDOW_SIZES
) -> list[RiskCurves]:
    """Return curves in ascending order of minimum loss, omitting sizes whose delay cost alone exceeds the minimum."""
    candidates: list[RiskCurves] = []
    for n in sorted(window_sizes):
        if candidates and costs.delay * n > min(curves.min_loss for curves in candidates):
            break
        candidates.append(compute_risk_curves(tile_shares, n, shift, costs))
    return sorted(candidates, key=lambda curves: curves.min_loss)


def _validate_test(h: int, n: int, epsilon: ArrayLike) -> tuple[int, int, Floats]:
    n = validate_integer("n", n, 1)
    h = validate_integer("h", h, 0, n)
    invalid_value: object = epsilon
    with suppress(TypeError, ValueError):
        thresholds = np.asarray(epsilon).astype(np.float64, casting="same_kind")
        is_valid = (thresholds >= 0) & (thresholds <= MAX_DISTANCE)
        if is_valid.all():
            return h, n, thresholds
        invalid_value = thresholds[~is_valid][0]
    raise create_argument_error("epsilon", f"a number from 0 to {MAX_DISTANCE}, or an array of them", invalid_value)


def _compute_difference_pmf(count_pmf: Floats, h: int) -> Floats:
    """Convert the distribution of h′ to that of |h′ − h|."""
    differences = np.abs(np.arange(len(count_pmf)) - h)
    return np.asarray(np.bincount(differences, count_pmf, len(count_pmf)), np.float64)


def _find_critical_difference(n: int, epsilon: Floats) -> NDArray[np.intp]:
    """Return the smallest |h′ − h| whose distance exceeds `epsilon`, or n + 1 if there is none."""
    return np.asarray(np.searchsorted(2 * np.arange(n + 1) / n, epsilon, side="right"))
