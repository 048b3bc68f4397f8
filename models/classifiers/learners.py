"""Trains a binary or multiclass linear model with confidence-weighted learning (CW), MIRA or an SVM."""

import reprlib
from collections.abc import Iterable, Sequence
from statistics import NormalDist

import numpy as np
from scipy.sparse import csr_array
lazy from sklearn.svm import LinearSVC

from driftwire.models.classifiers.familiarity import estimate_feature_variances
from driftwire.models.classifiers.features import Features, Floats
from driftwire.models.classifiers.hashing import Indices
from driftwire.models.classifiers.linear import LinearModel
from driftwire.models.classifiers.options import DEFAULT_TRAINING, Training
from driftwire.models.classifiers.validation import (
    Label,
    check_not_empty,
    check_same_length,
    create_argument_error,
    validate_labels,
)
from driftwire.models.errors import DriftwireError
lazy from driftwire.models.classifiers.online import train_epoch

# Limits on training's memory, chosen by hand. A weight and its variance take 16 bytes.
MAX_CLASSES = 1000
MAX_WEIGHTS = 200_000_000

# LinearSVC's stopping criteria, chosen by hand.
_SVM_TOLERANCE = 1e-2
_SVM_MAX_ITERATIONS = 10_000


def train(features: Features, labels: Iterable[Label], training: Training = DEFAULT_TRAINING) -> LinearModel:
    """Classes are sorted, so a binary model's margins are positive for the class that sorts last.

    Only CW learns variances. For the other learners they are estimated from each feature's document frequency.

    >>> from driftwire.models.classifiers.features import extract_text_features
    >>> model = train(extract_text_features(["a fine film", "a dull film"]), ["positive", "negative"])
    >>> model.predict(extract_text_features(["dull", "fine"])).margin > 0
    array([False,  True])
    """
    if not isinstance(features, Features):
        raise create_argument_error("features", "a Features matrix", features)
    if not isinstance(training, Training):
        raise create_argument_error("training", "a Training, such as Training(learner='svm')", training)
    labels = validate_labels("labels", labels)
    check_same_length(examples=len(features), labels=len(labels))
    check_not_empty("examples", len(features))
    classes = sorted(set(labels))
    _check_model_size(classes, len(features.keys))

    class_indices = {label: index for index, label in enumerate(classes)}
    targets = np.fromiter(map(class_indices.__getitem__, labels), np.int64, len(labels))
    parameters = np.zeros((len(features.keys) + 1, len(classes), 2))
    weights, variances = parameters[..., 0], parameters[..., 1]
    first_trained_class = 1 if len(classes) == 2 else 0  # zero variance keeps a binary model's first class at zero
    variances[:, first_trained_class:] = 1

    if training.learner == "svm":
        weights[:-1, first_trained_class:] = _fit_svm(features.matrix.tocsr(), targets, training)
    else:
        _fit_online(features.matrix.tocsr(), targets, parameters, training)
    if training.learner != "cw":
        variances[:-1] *= estimate_feature_variances(features)[:, None]
    return LinearModel(classes, features.keys, weights.astype(np.float32), variances.astype(np.float32))


def _fit_online(matrix: csr_array, targets: Indices, parameters: Floats, training: Training) -> None:
    phi = NormalDist().inv_cdf(training.confidence) if training.learner == "cw" else 0.0
    indptr = matrix.indptr.astype(np.int64, copy=False)
    indices = matrix.indices.astype(np.uint32)
    rng = np.random.default_rng(training.seed)
    for _ in range(training.passes):
        row_order = rng.permutation(len(targets))
        train_epoch(indptr, indices, matrix.data, targets, row_order, parameters, phi, float(training.cost))


def _fit_svm(matrix: csr_array, targets: Indices, training: Training) -> Floats:
    """Return one column of weights for two classes, and otherwise a one-vs-rest column for each class."""
    # LinearSVC accepts only 32-bit indices.
    matrix = csr_array((matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)), matrix.shape)
    svm = LinearSVC(
        C=training.cost,
        fit_intercept=False,
        tol=_SVM_TOLERANCE,
        max_iter=_SVM_MAX_ITERATIONS,
        random_state=training.seed,
    )
    return np.asarray(svm.fit(matrix, targets).coef_.T)


def _check_model_size(classes: Sequence[Label], feature_count: int) -> None:
    if len(classes) < 2:
        raise DriftwireError(f"training needs at least two classes, and the labels have only {reprlib.repr(classes)}")
    if len(classes) > MAX_CLASSES:
        raise DriftwireError(f"the labels have {len(classes):,} classes, more than the limit of {MAX_CLASSES:,}")
    if len(classes) * feature_count > MAX_WEIGHTS:
        raise DriftwireError(
            f"{len(classes):,} classes of {feature_count:,} features exceed the limit of {MAX_WEIGHTS:,} weights"
        )
