"""The likelihood-ratio test of two proportions, and searches for the split of a sequence that maximises it."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftwire.models.inputs.records import MAX_RECORD_COUNT
from driftwire.models.runtime.jit import jit_internal, jit_kernel

type Mask = NDArray[np.bool_]
type Counts = Any  # an integer, or an array of them

_COUNTS = np.arange(MAX_RECORD_COUNT + 2)
_X_LOG_X = _COUNTS * np.log(np.maximum(_COUNTS, 1))


def compute_evidence(inside_hits: Counts, inside_count: Counts, hits: Counts, count: Counts) -> Any:
    """Return the log-likelihood ratio that a part of `count` records has its own proportion of hits.

    It is negative if that proportion is lower. Arguments are integers up to `MAX_RECORD_COUNT`, or arrays of them.

    >>> round(float(compute_evidence(10, 200, 10, 1000)), 1)
    16.3
    """
    outside_hits, outside_count = hits - inside_hits, count - inside_count
    inside = _X_LOG_X[inside_hits] + _X_LOG_X[inside_count - inside_hits] - _X_LOG_X[inside_count]
    outside = _X_LOG_X[outside_hits] + _X_LOG_X[outside_count - outside_hits] - _X_LOG_X[outside_count]
    pooled = _X_LOG_X[hits] + _X_LOG_X[count - hits] - _X_LOG_X[count]
    return (inside + outside - pooled) * (2 * (inside_hits * count > hits * inside_count) - 1)


compute_kernel_evidence = jit_internal(compute_evidence)


def compute_share(mask: Mask) -> float:
    """Return `mask.mean()`, which is ten times slower, or NaN if `mask` is empty."""
    return int(np.count_nonzero(mask)) / len(mask) if len(mask) else math.nan


def find_split(is_hit: Mask, direction: int, min_index: int = 1) -> tuple[int, float]:
    """Return the index from which hits most clearly rise (`direction` 1) or fall (-1), and the evidence."""
    if len(is_hit) <= min_index:
        return len(is_hit), 0.0
    return _search_splits(np.ascontiguousarray(is_hit), int(np.count_nonzero(is_hit)), int(direction), int(min_index))


@jit_kernel
def _search_splits(is_hit: Mask, hits: int, direction: int, min_index: int) -> tuple[int, float]:
    count, suffix_hits, best_index, best_evidence = len(is_hit), hits, min_index, -math.inf
    for index in range(count):
        if index >= min_index:
            evidence = direction * compute_kernel_evidence(suffix_hits, count - index, hits, count)
            if evidence > best_evidence:
                best_index, best_evidence = index, evidence
        suffix_hits -= is_hit[index]
    return best_index, best_evidence


def find_cutoff(scores: NDArray[np.float32], is_inside: Mask, min_odds_ratio: float) -> float:
    """Return the score above which records are most clearly concentrated where `is_inside` is set.

    A cutoff that reaches `min_odds_ratio` is preferred to any that does not.
    """
    order = np.argsort(-scores)  # no cutoff falls between equal scores, so their order does not matter
    ranked = scores[order]
    rank = _search_cutoffs(ranked, is_inside[order], int(np.count_nonzero(is_inside)), min_odds_ratio)
    return (float(ranked[rank]) + float(ranked[rank + 1])) / 2


@jit_kernel
def _search_cutoffs(ranked: NDArray[np.float32], is_inside: Mask, inside_count: int, min_odds_ratio: float) -> int:
    """Return the rank of the lowest score above the best cutoff."""
    count, inside_hits, best_rank, best_evidence = len(ranked), 0, 0, -math.inf
    for rank in range(count - 1):
        inside_hits += is_inside[rank]
        evidence, outside_hits = 0.0, rank + 1 - inside_hits
        if ranked[rank] > ranked[rank + 1]:
            evidence = compute_kernel_evidence(inside_hits, inside_count, rank + 1, count)
            odds = inside_hits * (count - inside_count - outside_hits)
            evidence /= 1 if odds >= min_odds_ratio * outside_hits * (inside_count - inside_hits) else count
        if evidence > best_evidence:
            best_rank, best_evidence = rank, evidence
    return best_rank


def has_odds_ratio(larger_share: float, smaller_share: float, min_ratio: float) -> bool:
    return bool(larger_share * (1 - smaller_share) >= min_ratio * smaller_share * (1 - larger_share))
