"""`variance` and `squared_norm` for any text classifier, computed from its training texts alone."""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from driftwire.models.classifiers.features import Features, Floats, extract_text_features
from driftwire.models.classifiers.hashing import Hashes
from driftwire.models.classifiers.validation import check_not_empty


def estimate_feature_variances(features: Features) -> Floats:
    """Return 1 / (1 + document frequency) for each feature, which approximates confidence-weighted learning's Σ."""
    document_frequencies = np.diff(features.matrix.indptr)
    return np.asarray(1 / (1 + document_frequencies))


class Familiarity(Struct, frozen=True, eq=False, tag="familiarity"):
    """Measures how rare a text's unigrams and bigrams are in a classifier's training texts.

    >>> familiarity = Familiarity.train(["fine", "fine", "fine"])
    >>> familiarity.fields(["fine", "toaster"])
    [{'variance': 0.5, 'squared_norm': 2.0}, {'variance': 1.25, 'squared_norm': 2.0}]
    """

    keys: Hashes
    variances: NDArray[np.float32]  # one for each feature key, then one for all unseen features

    def __post_init__(self) -> None:
        if self.variances.shape != (len(self.keys) + 1,):
            raise ValueError(f"variances has shape {self.variances.shape} for {len(self.keys)} keys")

    @classmethod
    def train(cls, texts: Iterable[str]) -> Familiarity:
        features = extract_text_features(texts)
        check_not_empty("texts", len(features))
        return cls(features.keys, np.append(estimate_feature_variances(features), 1).astype(np.float32))

    def fields(self, texts: Iterable[str]) -> list[dict[str, float]]:
        """Return the fields to add to each text's prediction record."""
        features = extract_text_features(texts)  # binary, so x² = x
        variances = features.matrix @ self.variances[features.find_key_indices(self.keys)]
        squared_norms = features.matrix @ np.ones(len(features.keys))
        return [
            {"variance": variance, "squared_norm": squared_norm}
            for variance, squared_norm in zip(variances.tolist(), squared_norms.tolist(), strict=True)
        ]
