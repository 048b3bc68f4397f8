"""Which class's share has moved between a version's baseline and a sample, and how severe that is."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.baseline.estimator import Baseline
from driftwire.models.margins.baseline.scoring import CLASS_BIT_SCORES
from driftwire.models.margins.baseline.sufficient_statistics import Statistics
from driftwire.models.margins.categories import MAX_CLASSES
from driftwire.models.margins.detectors.class_mix import CODE_COUNT, ODDS_RATIOS, ClassMix, estimate_unseen_share
from driftwire.models.margins.signals import CLASS

# These are chosen by hand.
_MIN_Z_SCORE = 2.5  # for one class; it grows with their number
_PSEUDOCOUNT = 0.5
_WARNING_CHANGE = 0.25  # of a share
_WARNING_RATIO, _WARNING_EFFECT_SIZE = 2, 0.3  # a smaller change needs both; Cohen's h is 0.3 from 1% to 6%
_TESTED_RATIO_EXPONENT = 0.7  # the measured odds ratio is biased away from one just after an alarm
_TIE_TOLERANCE = 1e-4  # relative; of two classes, the one that rose is named

_BIT_SCORES = CLASS_BIT_SCORES.copy()
_BIT_SCORES[MAX_CLASSES] = 0  # the mean of a hash's bits


class ClassShift(NamedTuple):
    code: int
    before: float
    after: float  # less what recurring patterns explain
    standard_error: float

    def is_warning(self, shrinkage: float) -> bool:
        """Rate the shift as if it were `shrinkage` standard errors smaller."""
        change = max(abs(self.after - self.before) - shrinkage * self.standard_error, 0)
        after = min(max(self.before + math.copysign(change, self.after - self.before), 0), 1)
        low, high = sorted((self.before, after))
        effect_size = 2 * (math.asin(math.sqrt(high)) - math.asin(math.sqrt(low)))
        return change >= _WARNING_CHANGE or (high >= _WARNING_RATIO * low and effect_size >= _WARNING_EFFECT_SIZE)


def find_class_shift(baseline: Baseline, sample: Statistics) -> ClassShift | None:
    """Return the class whose share differs most significantly, by a likelihood-ratio test, if any does."""
    state, committed = baseline["class_mix"], baseline["committed"]
    if not state["tested_count"]:
        return None
    baseline_count, count = float(committed["count"]), float(sample["count"])
    before, after = (np.clip(_compute_shares(statistics), 0, 1) for statistics in (committed, sample))
    pattern_shift = np.abs(_compute_offsets(sample) - _compute_offsets(committed)).max() + state["pattern_range"]
    allowances = np.full(CODE_COUNT, pattern_shift)
    allowances[MAX_CLASSES] += estimate_unseen_share(committed)
    after -= np.clip(after - before, -allowances, allowances)
    pooled = (baseline_count * before + count * after) / (baseline_count + count)
    deviances = 2 * (baseline_count * compute_divergence(before, pooled) + count * compute_divergence(after, pooled))
    deviances *= state["weights"].min() if np.count_nonzero(pooled) == 2 else state["weights"]
    code = int(np.argmax(deviances * (1 + _TIE_TOLERANCE * (after > before))))
    if deviances[code] < _MIN_Z_SCORE**2 + 2 * math.log(np.count_nonzero(pooled)):
        return None
    share = (after[code] * count + _PSEUDOCOUNT) / (count + 2 * _PSEUDOCOUNT)
    standard_error = math.sqrt(share * (1 - share) / (count * state["weights"][code]))
    return ClassShift(code, float(before[code]), float(after[code]), standard_error)


def compute_divergence(shares: NDArray[np.float64], expected: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the Kullback-Leibler divergence of each Bernoulli distribution from the expected one."""
    tiny = np.finfo(np.float32).eps
    observed, expected = np.clip(shares, tiny, 1 - float(tiny)), np.clip(expected, tiny, 1 - float(tiny))
    return np.asarray(observed * np.log(observed / expected) + (1 - observed) * np.log((1 - observed) / (1 - expected)))


def set_moved_class(baseline: Baseline, shift: ClassShift | None) -> None:
    """Make `shift` the one whose end the incident's resolution waits for. None leaves the previous one."""
    if shift is not None:
        state, floor = baseline["class_mix"], _PSEUDOCOUNT / float(baseline["committed"]["count"])
        before, after = (min(max(share, floor), 1 - floor) for share in (shift.before, shift.after))
        odds_ratio = (after * (1 - before) / (before * (1 - after))) ** _TESTED_RATIO_EXPONENT
        state["moved_code"], state["recovery_evidence"] = shift.code, 0
        state["moved_share"] = min(max(_compute_shares(baseline["committed"])[shift.code], floor), 1 - floor)
        state["moved_odds_ratio"] = min(max(odds_ratio, ODDS_RATIOS.min()), ODDS_RATIOS.max())


def estimate_change_length(state: ClassMix, predictions: NDArray[np.void]) -> int:
    """Return how many of the latest `predictions` give the most evidence for the largest sum's hypothesis."""
    ratio_index, code = np.unravel_index(state["sums"].argmax(), state["sums"].shape)
    odds_ratio, share = float(ODDS_RATIOS[ratio_index]), float(state["shares"][code])
    increments = (predictions["class_code"] == code) * math.log(odds_ratio) - math.log1p(share * (odds_ratio - 1))
    return int(np.cumsum((increments * ~predictions["is_near_duplicate"])[::-1]).argmax()) + 1


def _compute_shares(statistics: Statistics) -> NDArray[np.float64]:
    return np.asarray(statistics["class_counts"].astype(np.float64) / statistics["count"])


def _compute_offsets(statistics: Statistics) -> NDArray[np.float64]:
    """Return the mean that recurring patterns took from each class signal."""
    return np.asarray(
        _compute_shares(statistics) @ _BIT_SCORES - statistics["score_sums"][CLASS:] / statistics["count"]
    )
