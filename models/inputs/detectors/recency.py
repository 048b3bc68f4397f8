"""Neighbour recency: the evidence that the records most similar to one another are also recent.

If the stream does not change, the ages of the records in a cluster are a random sample of the history's. The evidence
is the log of a likelihood ratio, averaged over the onset, the size of the cluster and the factor by which it grew.
A size has more weight where the similarity falls steeply, which depends on no record's age.
"""

import math

import numpy as np
from numpy.typing import NDArray

from driftwire.models.runtime.jit import jit_kernel

# These are chosen on generated runs of short utterances, for the least delay at a fixed rate of false alarms.
MAX_CLUSTER_SIZE = 48
MAX_WINDOW_LENGTH = 1024
MAX_WINDOW_SHARE = 0.62  # of the history
_MIN_WINDOW_LENGTH = 8.0
_WINDOW_GROWTH = 1.25
_RATE_RATIOS = (15.0, 300.0)
_GAP_EXPONENT, _MAX_GAP = 4, 3.0  # of the ratio of the similarities inside and outside a cluster
_PRIOR_SCALE = 1000
_MIN_LIKELY_SHARE = 0.03  # of its window; the weight of a smaller cluster falls with the cube of its share
_MIXTURE_WEIGHT = 1 / 20

# Added to the evidence, so that false alarms take about two thirds of the budget; from simulation.
_CALIBRATION = 0.55

EQUAL_WEIGHTS = np.ones(MAX_CLUSTER_SIZE)
EQUAL_WEIGHTS.flags.writeable = False  # as it is in a kernel; a writable array would be compiled separately


def compute_log_prior(window_lengths: NDArray[np.int64]) -> NDArray[np.float64]:
    """The weight of a window is its length to the power 1.25, since a topic with a large share needs no help."""
    return 1.25 * np.log(window_lengths / _PRIOR_SCALE)


@jit_kernel
def compute_recency(
    ages: NDArray[np.int64], size_weights: NDArray[np.float64], history_length: int
) -> tuple[float, int, int]:
    """Return the evidence, and the most probable window length and cluster size.

    `ages` are those of the records in order of similarity; the latest record's is zero. `size_weights` have
    a mean of one.
    """
    total, best, best_length, best_size = 1e-300, 0.0, 0, 0
    window_length = _MIN_WINDOW_LENGTH
    while window_length < min(MAX_WINDOW_LENGTH, MAX_WINDOW_SHARE * history_length):
        share, relative_length = window_length / history_length, window_length / _PRIOR_SCALE
        inverse_size = 1 / (_MIN_LIKELY_SHARE * window_length)
        for rate_ratio in _RATE_RATIOS:
            old_factor = 1 / (rate_ratio * share + 1 - share)
            ratio = relative_length * math.sqrt(math.sqrt(relative_length))  # as in `compute_log_prior`
            for rank in range(len(ages)):
                ratio *= rate_ratio * old_factor if ages[rank] < window_length else old_factor
                weighted = ratio * size_weights[rank] * min((rank + 1) * inverse_size, 1) ** 3
                total += weighted
                if weighted > best:
                    best, best_length, best_size = weighted, math.ceil(window_length), rank + 1
        window_length *= _WINDOW_GROWTH
    return math.log(total * _MIXTURE_WEIGHT) + _CALIBRATION, best_length, best_size


def find_recent_cluster(similarities: NDArray[np.float32]) -> tuple[float, NDArray[np.int64]]:
    """Return the evidence for the most similar records, and the indices of the recent ones among them.

    The similarity of an unrelated record is about zero.
    """
    count, ranked_count = len(similarities), MAX_CLUSTER_SIZE + 2
    top = np.flatnonzero(similarities >= np.partition(similarities, -ranked_count)[-ranked_count])
    # Ties are broken by a fixed permutation: their order in the history would be evidence of recency.
    top = top[np.lexsort((top * 40_503 % 65_536, -similarities[top]))][:ranked_count]
    ranked = np.maximum(similarities[top[np.maximum(np.arange(-1, ranked_count), 0)]], 1e-9, dtype=np.float64)
    gaps = np.minimum(ranked[:-3] / ranked[3:], _MAX_GAP) ** _GAP_EXPONENT  # across the two records on each side
    ages = count - 1 - top[:MAX_CLUSTER_SIZE]
    size_weights = gaps / gaps.mean()
    size_weights.flags.writeable = False
    evidence, window_length, size = compute_recency(ages, size_weights, count)
    return evidence, np.sort(top[:size][ages[:size] < window_length])
