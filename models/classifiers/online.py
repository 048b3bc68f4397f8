"""Kernels for the online learners: confidence-weighted (CW; Dredze, Crammer and Pereira, 2008) and MIRA.

Each update moves the true class's weights along Σx, and the highest-scoring wrong class's weights against it.
CW also shrinks the diagonal covariance Σ, which MIRA keeps constant. docs/methods/genre-shift.md has the formulas.
"""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.classifiers.features import Floats
from driftwire.models.classifiers.hashing import Indices
from driftwire.models.runtime.jit import jit_allocating

# The last axis of `parameters`. A weight is adjacent to its variance because memory access dominates the run time.
WEIGHT, VARIANCE = range(2)


@jit_allocating
def train_epoch(
    indptr: Indices,
    indices: NDArray[np.uint32],
    data: Floats,
    targets: Indices,
    row_order: Indices,
    parameters: Floats,
    phi: float,
    cost: float,
) -> None:
    """Update `parameters[feature, class]` in place, from the rows of the CSR matrix (`data`, `indices`, `indptr`).

    `phi` is the normal quantile of CW's confidence. Zero selects MIRA, whose step size is at most `cost`.
    """
    for row in row_order:
        features = indices[indptr[row] : indptr[row + 1]]
        values = data[indptr[row] : indptr[row + 1]]

        true_class, true_score = targets[row], 0.0
        wrong_class, wrong_score = 0, -np.inf
        for class_index in range(parameters.shape[1]):
            score = 0.0
            for entry in range(len(values)):
                score += values[entry] * parameters[features[entry], class_index, WEIGHT]
            if class_index == true_class:
                true_score = score
            elif score > wrong_score:
                wrong_class, wrong_score = class_index, score

        margin = true_score - wrong_score
        margin_variance = 0.0
        for entry in range(len(values)):
            feature = features[entry]
            variance = parameters[feature, true_class, VARIANCE] + parameters[feature, wrong_class, VARIANCE]
            margin_variance += values[entry] ** 2 * variance

        step = compute_cw_step(margin, margin_variance, phi) if phi > 0 else min(cost, (1 - margin) / margin_variance)
        if step > 0:
            for class_index, sign in ((true_class, 1), (wrong_class, -1)):
                for entry in range(len(values)):
                    feature, value = features[entry], values[entry]
                    variance = parameters[feature, class_index, VARIANCE]
                    parameters[feature, class_index, WEIGHT] += sign * step * value * variance
                    parameters[feature, class_index, VARIANCE] = variance / (1 + 2 * step * phi * value**2 * variance)


@jit_allocating
def compute_cw_step(margin: float, variance: float, phi: float) -> float:
    """Return the smallest step size after which margin ≥ φ·variance. It is negative if that already holds."""
    linear_term = 1 + 2 * phi * margin
    discriminant = linear_term**2 - 8 * phi * (margin - phi * variance)
    return float((np.sqrt(discriminant) - linear_term) / (4 * phi * variance))
