"""Stratified sampling of concepts by document frequency."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from driftwire.models.experiments.concept_drift.vectors import TemporalVectors

STRATA = {"over 500": 501, "200 to 500": 200, "24 to 199": 24}  # the paper's, each with its minimum document count
_MIN_DOCUMENTS = min(STRATA.values())


class ConceptSample(NamedTuple):
    selected: list[str]
    omitted: dict[str, list[str]]  # by reason


def get_stratum(document_count: int) -> str:
    return next(stratum for stratum, min_documents in STRATA.items() if document_count >= min_documents)


def sample_concepts(
    concepts: Sequence[str],
    vectors: TemporalVectors,
    is_excluded: Callable[[str], bool],
    max_per_stratum: int | None,
    seed: int,
) -> ConceptSample:
    by_stratum: dict[str, list[str]] = defaultdict(list)
    omitted = defaultdict(list)
    sorted_concepts = sorted(concepts)
    for index in np.random.default_rng(seed).permutation(len(sorted_concepts)):
        concept = sorted_concepts[index]
        document_count = len(vectors.get_document_times(concept)) if concept in vectors else 0
        if is_excluded(concept):
            omitted["excluded"].append(concept)
        elif document_count == 0:
            omitted["not in the vocabulary"].append(concept)
        elif document_count < _MIN_DOCUMENTS:
            omitted[f"under {_MIN_DOCUMENTS} documents"].append(concept)
        elif len(by_stratum[get_stratum(document_count)]) == max_per_stratum:
            omitted["not in the sample"].append(concept)
        else:
            by_stratum[get_stratum(document_count)].append(concept)
    selected = sorted(chain.from_iterable(by_stratum.values()))
    return ConceptSample(selected, {reason: sorted(names) for reason, names in sorted(omitted.items())})
