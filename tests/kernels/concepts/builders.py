"""Builds kernels' arguments from lists of concept ids, and dense matrices to compare their results with."""

from typing import NamedTuple

import numpy as np

from driftwire.models.concepts.accumulator import SparseAccumulator, create_accumulator
from driftwire.models.concepts.array_types import NO_INDEX
from driftwire.models.concepts.history import History, append_document, create_history, grow_history
from driftwire.models.concepts.layout import CONCEPT

CONCEPT_COUNT = 40


class Corpus(NamedTuple):
    history: History
    concepts: np.ndarray
    accumulator: SparseAccumulator


def create_record(dtype, **fields):
    record = np.zeros(1, dtype)[0]
    for name, value in fields.items():
        record[name] = value
    return record


def build_corpus(documents):
    """Each document's time is its index."""
    history = grow_history(create_history(), CONCEPT_COUNT, len(documents), sum(map(len, documents)))
    concepts = np.zeros(CONCEPT_COUNT, CONCEPT)
    concepts["last_posting"] = concepts["profile_index"] = NO_INDEX
    concepts["document_count"] = concepts["sample_count"] = build_matrix(documents).sum(axis=0)
    for index, concept_ids in enumerate(documents):
        append_document(history, concepts, index, index, np.array(concept_ids, np.int64))
    return Corpus(history, concepts, create_accumulator(CONCEPT_COUNT, 400))


def build_matrix(documents):
    """Return the incidence matrix, by document and concept."""
    return np.array([[concept_id in document for concept_id in range(CONCEPT_COUNT)] for document in documents], float)


def build_accumulator(counts_by_column):
    """Return an accumulator in which each concept's row is its id."""
    accumulator = create_accumulator(CONCEPT_COUNT, 0)
    for column, counts in counts_by_column.items():
        accumulator.counts[column, : len(counts)] = counts
        accumulator.rows[: len(counts)] = accumulator.concept_ids[: len(counts)] = range(len(counts))
    return accumulator


def generate_documents(random, count, neighbour_ids, neighbour_count=3):
    """Return documents of concept 0, each with distinct random neighbours."""
    return [[0, *random.choice(neighbour_ids, neighbour_count, replace=False).tolist()] for _ in range(count)]


def is_clear(accumulator):
    return (accumulator.rows == NO_INDEX).all() and not accumulator.counts.any()
