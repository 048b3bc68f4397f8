"""A trained linear model, and its predictions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from driftwire.models.classifiers.features import Features, Floats
from driftwire.models.classifiers.hashing import Hashes
from driftwire.models.classifiers.validation import Label


@dataclass(frozen=True)
class Predictions:
    """The fields of a prediction record, as arrays with an element for each example."""

    predicted: NDArray[np.object_]
    margin: Floats  # binary: the second class's score minus the first's; multiclass: the top minus the runner-up
    variance: Floats  # xᵀΣx
    squared_norm: Floats  # ‖x‖²

    @property
    def normalised_margin(self) -> Floats:
        """The absolute margin in standard deviations, which Dredze, Oates and Piatko (2010) call VARIANCE."""
        return np.abs(self.margin) / np.sqrt(self.variance)


@dataclass(frozen=True)
class LinearModel:
    """`weights` and `variances` have a column per class, a row per feature key, and a last row for unseen features.

    A binary model's first column is zero, so its second is the conventional single weight vector.
    The field names are part of the saved model format.
    """

    classes: list[Label]
    keys: Hashes
    weights: NDArray[np.float32]
    variances: NDArray[np.float32]

    def __post_init__(self) -> None:
        expected_shape = (len(self.keys) + 1, len(self.classes))
        if not self.weights.shape == self.variances.shape == expected_shape:
            raise ValueError(f"weights and variances must have shape {expected_shape}")

    def predict(self, features: Features) -> Predictions:
        key_indices = features.find_key_indices(self.keys)
        squared_values = features.square_values()
        scores = features.matrix @ self.weights.take(key_indices, axis=0)
        variances = squared_values @ self.variances.take(key_indices, axis=0)
        rows = np.arange(len(features))
        top, runner_up = np.argsort(-scores, axis=1, kind="stable")[:, :2].T
        positive, negative = (1, 0) if len(self.classes) == 2 else (top, runner_up)
        return Predictions(
            predicted=np.array(self.classes, object)[top],
            margin=scores[rows, positive] - scores[rows, negative],
            variance=variances[rows, positive] + variances[rows, negative],
            squared_norm=squared_values @ np.ones(len(key_indices)),
        )
