"""Prepares the two samples: finds the rows that they share, and scores their labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.batches import LABEL_SEPARATOR
from driftwire.models.margins.labels import matching
from driftwire.models.margins.labels.scoring import match_labels
from driftwire.models.margins.labels.spellings import NO_LABEL_NAME, compute_aliases
from driftwire.models.margins.options import MarginOptions
from driftwire.models.margins.score_kinds.outputs import Outputs, read_outputs

type Pairs = NDArray[np.int64]  # two rows: indices into the candidate's sample, and into the reference's

# These are chosen by hand.
_MIN_PAIR_COUNT = 30
_MIN_ASSOCIATION_Z_SCORE = 8.0  # high, since the statistic's distribution is skewed
_PERMUTATION_COUNT = 100
_NO_PAIRS = np.zeros((2, 0), np.int64)


class Sample(NamedTuple):
    """Each sequence has an item for each prediction."""

    classes: Sequence[Sequence[str]]  # one name, unless the model is multi-label
    class_keys: NDArray[np.uint32]  # equal for all spellings of a class
    margins: NDArray[np.float64]  # absolute; NaN if missing
    variances: NDArray[np.float64]
    correctness: NDArray[np.float64]  # one or zero; NaN without a usable label


def build_samples(
    batches: tuple[pa.RecordBatch, pa.RecordBatch], options: tuple[MarginOptions, MarginOptions]
) -> tuple[Sample, Sample, Pairs]:
    """Take the candidate's predictions and the reference's, all with an output. Paired rows share their labels."""
    candidate, reference = map(read_outputs, batches, options, strict=True)
    labels, reference_labels = candidate.labels.to_pylist(), reference.labels.to_pylist()
    pairs = _find_pairs(batches, candidate, reference, labels)
    for index, reference_index in pairs.T.tolist():
        labels[index] = labels[index] or reference_labels[reference_index]
        reference_labels[reference_index] = reference_labels[reference_index] or labels[index]
    return _build_sample(batches[0], candidate, labels), _build_sample(batches[1], reference, reference_labels), pairs


def _find_pairs(
    batches: tuple[pa.RecordBatch, pa.RecordBatch], candidate: Outputs, reference: Outputs, labels: list[str | None]
) -> Pairs:
    """Pair equal texts or, without texts, equal ids. Ids may only be row numbers, so the classes must confirm them."""
    if all(batch["text"].null_count < len(batch) for batch in batches):
        pairs = _pair_equal_values(*(batch["text"].to_pylist() for batch in batches))
        return pairs if pairs.shape[1] >= _MIN_PAIR_COUNT else _NO_PAIRS
    pairs = _pair_equal_values(*(batch["id"].to_pylist() for batch in batches))
    if pairs.shape[1] < _MIN_PAIR_COUNT:
        return _NO_PAIRS
    reference_keys = compute_aliases(reference.classes)[pairs[1]]
    columns = candidate.classes, pa.array(labels, pa.string())
    is_confirmed = any(_are_associated(compute_aliases(column)[pairs[0]], reference_keys) for column in columns)
    return pairs if is_confirmed else _NO_PAIRS


def _pair_equal_values(values: Sequence[str | None], other_values: Sequence[str | None]) -> Pairs:
    """Each row is in at most one pair."""
    other_indices: dict[str | None, list[int]] = {}
    for index, value in enumerate(other_values):
        other_indices.setdefault(value, []).append(index)
    pairs = [
        (index, other_indices[value].pop()) for index, value in enumerate(values) if value and other_indices.get(value)
    ]
    return np.array(pairs, np.int64).reshape(-1, 2).T


def _are_associated(keys: NDArray[np.uint32], other_keys: NDArray[np.uint32]) -> bool:
    """A permutation test of independence, on the sum of the squared counts of the contingency table."""

    def compute_statistic(permuted_keys: NDArray[np.uint32]) -> float:
        _, counts = np.unique(permuted_keys.astype(np.int64) << 32 | other_keys, return_counts=True)
        return float(counts @ counts)

    random = np.random.default_rng(0)
    null_values = np.array([compute_statistic(random.permutation(keys)) for _ in range(_PERMUTATION_COUNT)])
    return bool(compute_statistic(keys) - null_values.mean() > _MIN_ASSOCIATION_Z_SCORE * null_values.std())


def _build_sample(batch: pa.RecordBatch, outputs: Outputs, labels: list[str | None]) -> Sample:
    outcomes = match_labels(outputs.classes, pa.array(labels, pa.string()), outputs.context)
    names_known_class = np.isin(outcomes, (matching.CORRECT, matching.INCORRECT)).any()
    is_scored = (outcomes != matching.UNSCORABLE) & names_known_class
    return Sample(
        classes=[
            [*filter(None, name.split(LABEL_SEPARATOR))] or [NO_LABEL_NAME] for name in outputs.classes.to_pylist()
        ],
        class_keys=compute_aliases(outputs.classes),
        margins=outputs.margins,
        variances=batch["variance"].to_numpy(zero_copy_only=False),
        correctness=np.where(is_scored, outcomes == matching.CORRECT, np.nan),
    )
