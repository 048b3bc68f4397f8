"""The scores of Becher, Hollink and Elliott (2017), on dense vectors of co-occurrence counts.

Vectors lie along the last axis, so a matrix of bins is scored in one call. A score that involves
an empty vector is NaN.

>>> old, new = np.array([4, 3, 0]), np.array([0, 3, 4])
>>> float(compute_cosine(old, new).round(2)), float(compute_kl_divergence(old, new).round(2))
(0.36, 1.03)
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

SMOOTHING = 0.5  # added to each count for KL; the paper specifies no smoothing, so this was chosen by hand


def compute_idf(frequencies: ArrayLike, total: int) -> NDArray[np.float64]:
    """Return log(N / df) + 1, where N is the number of documents or, as in the paper, of concepts.

    With the paper's N, this is negative for a concept with many more documents than there are
    concepts. It is then clipped to zero.
    """
    return np.asarray(np.maximum(np.log(total / np.maximum(frequencies, 1)) + 1, 0))


def compute_cosine(old: ArrayLike, new: ArrayLike, weights: ArrayLike = 1.0) -> NDArray[np.float64]:
    """Return the cosine similarity of two count vectors, each multiplied by `weights`."""
    old_vector, new_vector = np.multiply(old, weights), np.multiply(new, weights)
    norm_product = np.sqrt((old_vector * old_vector).sum(-1) * (new_vector * new_vector).sum(-1))
    with np.errstate(invalid="ignore"):
        return np.asarray((old_vector * new_vector).sum(-1) / norm_product)


def compute_kl_divergence(old: ArrayLike, new: ArrayLike, weights: ArrayLike = 1.0) -> NDArray[np.float64]:
    """Return KL(new || old) in nats, over the neighbours in either vector, smoothed and then weighted."""
    old_counts, new_counts = np.asarray(old), np.asarray(new)
    support_weights = np.multiply(old_counts + new_counts > 0, weights)
    old_masses = (old_counts + SMOOTHING) * support_weights
    new_masses = (new_counts + SMOOTHING) * support_weights
    old_total, new_total = old_masses.sum(-1), new_masses.sum(-1)
    with np.errstate(invalid="ignore", divide="ignore"):
        log_ratios = np.log((new_counts + SMOOTHING) / (old_counts + SMOOTHING))
        divergence = (new_masses * log_ratios).sum(-1) / new_total + np.log(old_total / new_total)
    is_defined = ((old_counts * support_weights).sum(-1) > 0) & ((new_counts * support_weights).sum(-1) > 0)
    return np.where(is_defined, divergence, np.nan)
