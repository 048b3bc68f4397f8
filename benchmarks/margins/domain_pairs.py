"""A confidence-weighted classifier's outputs on its source domain, where it is trained, and on each target domain."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from driftwire.agents.files.rows import read_rows
from driftwire.models.classifiers.features import extract_named_features, extract_text_features
from driftwire.models.classifiers.learners import train

MAX_TRAINING_COUNT = 1500  # examples, or half of the domain if that is fewer


class DomainPair(NamedTuple):
    """Each has a row per example: margin, variance, squared norm, and the label as -1 or 1."""

    source: np.ndarray
    target: np.ndarray


def generate_domain_pairs(directories: list[Path], rng: np.random.Generator) -> Iterator[DomainPair]:
    for directory in directories:
        domains = [_read_domain(path, rng) for path in sorted(directory.glob("*.jsonl*"))]
        for features, labels in domains:
            training_count = min(MAX_TRAINING_COUNT, len(labels) // 2)
            model = train(
                features.take(np.arange(training_count)), ["ab"[int(label > 0)] for label in labels[:training_count]]
            )
            source = _compute_outputs(model, features, labels)[training_count:]
            yield from (
                DomainPair(source, _compute_outputs(model, *target)) for target in domains if target[0] is not features
            )


def _read_domain(path: Path, rng: np.random.Generator):
    rows = [row for _, row in read_rows(path)]
    rows = [rows[index] for index in rng.permutation(len(rows))]
    if "text" in rows[0]:
        features = extract_text_features([row["text"] for row in rows])
    else:
        features = extract_named_features([dict.fromkeys(row["features"], 1.0) for row in rows])
    return features, np.array([int(row["label"]) for row in rows])


def _compute_outputs(model, features, labels) -> np.ndarray:
    predictions = model.predict(features)
    return np.column_stack([predictions.margin, predictions.variance, predictions.squared_norm, labels])
