"""A sparse accumulator: scratch space in which one concept's neighbours are counted, one row for each neighbour.

Using and clearing it takes time in proportion to the neighbours, not to the vocabulary. Callers pass the number of
rows in use from call to call, and leave the accumulator clear.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftwire.models.concepts.array_types import NO_INDEX, ConceptIds, Floats, Integers, Weights
from driftwire.models.concepts.history import History, prefetch_document
from driftwire.models.runtime.jit import as_int64, jit_internal, jit_kernel

# The columns of `counts`: two sets of documents, and a profile's two baselines.
NEWER, OLDER, REFERENCE, ANCHOR = range(4)
_COLUMN_COUNT = 4

# The bisection in `select_top_rows`. It takes 16 steps, which bracket the cut-off to within 0.04%.
_MIN_CUTOFF, _MAX_CUTOFF = 2.0**-16, 2.0**24
_MAX_CUTOFF_RATIO = 1.0006

_PREFETCH_DISTANCE = 8  # documents; chosen by hand


class SparseAccumulator(NamedTuple):
    rows: NDArray[np.int32]  # by concept id: its row, or NO_INDEX
    concept_ids: ConceptIds  # by row
    counts: Weights  # by column and row, so that loops over rows are vectorised: the documents with the neighbour
    scores: Weights  # by row; set by the caller
    terms: Floats  # by term and row: a buffer for `windows.score_window`
    top_rows: Integers  # the output of `select_top_rows`
    documents: Integers  # a buffer for `find_documents`
    sample_scores: Floats  # a buffer for `rare_change.compute_scores`


def create_accumulator(concept_capacity: int, document_capacity: int) -> SparseAccumulator:
    row_capacity = concept_capacity + 1  # the branch-free loops write one row ahead
    return SparseAccumulator(
        rows=np.full(row_capacity, NO_INDEX, np.int32),
        concept_ids=np.zeros(row_capacity, np.uint32),
        counts=np.zeros((_COLUMN_COUNT, row_capacity), np.float32),
        scores=np.zeros(row_capacity, np.float32),
        terms=np.zeros((2, row_capacity)),
        top_rows=np.zeros(row_capacity, np.int64),
        documents=np.zeros(document_capacity, np.int64),
        sample_scores=np.zeros(document_capacity),
    )


@jit_kernel
def count_neighbours(
    accumulator: SparseAccumulator, row_count: int, history: History, concept_id: int, documents: Integers, column: int
) -> int:
    """Add the concept's neighbours in `documents` to `column`, and return the new row count."""
    rows, concept_ids, counts = accumulator.rows, accumulator.concept_ids, accumulator.counts[column]
    mentioned_ids, offsets = history.concept_ids, history.offsets
    for document in documents[:_PREFETCH_DISTANCE]:
        prefetch_document(history, document)
    # Unsigned indices avoid Numba's test for negative ones, and arithmetic replaces an unpredictable branch.
    for index, document in enumerate(documents):
        prefetch_document(history, documents[min(index + _PREFETCH_DISTANCE, len(documents) - 1)])
        for mention in range(np.uint64(offsets[document]), np.uint64(offsets[document + 1])):
            neighbour_id = mentioned_ids[mention]
            is_new = rows[neighbour_id] == NO_INDEX
            row = np.uint32(rows[neighbour_id] + is_new * (row_count - NO_INDEX))
            rows[neighbour_id] = row
            concept_ids[np.uint32(row_count)] = neighbour_id
            counts[row] += np.float32(1)
            row_count += is_new
    if rows[concept_id] != NO_INDEX:  # a concept is not its own neighbour
        counts[rows[concept_id]] = 0
    return row_count


@jit_internal
def count_periods(
    accumulator: SparseAccumulator, history: History, concept_id: int, documents: Integers, newer_count: int
) -> int:
    """Count the first `newer_count` of `documents` into NEWER, and the rest into OLDER. Return the row count."""
    row_count = count_neighbours(accumulator, 0, history, concept_id, documents[:newer_count], as_int64(NEWER))
    return count_neighbours(accumulator, row_count, history, concept_id, documents[newer_count:], as_int64(OLDER))


@jit_kernel
def clear_accumulator(accumulator: SparseAccumulator, row_count: int) -> None:
    rows, concept_ids, counts = accumulator.rows, accumulator.concept_ids, accumulator.counts
    for row in range(row_count):
        rows[concept_ids[row]] = NO_INDEX
    for column in range(_COLUMN_COUNT):
        for row in range(row_count):
            counts[column, row] = 0


@jit_internal
def select_top_rows(accumulator: SparseAccumulator, row_count: int, limit: int) -> int:
    """Write up to `limit` rows with the largest positive `scores` to `top_rows`, unsorted. Return how many.

    Among scores that tie at the cut-off, the earliest rows are selected.
    """
    scores, top_rows = accumulator.scores[:row_count], accumulator.top_rows
    # Bisect on a log scale: more than `limit` scores exceed `low`, and at most `limit` exceed `high`.
    low, high = np.float32(0), np.float32(0)
    if _count_above(scores, low) > limit:
        low, high = np.float32(_MIN_CUTOFF), np.float32(_MAX_CUTOFF)
        while high > low * _MAX_CUTOFF_RATIO:
            middle = np.sqrt(low * high)
            if _count_above(scores, middle) > limit:
                low = middle
            else:
                high = middle
    selected_count = 0
    for row in range(row_count):
        top_rows[np.uint64(selected_count)] = row
        selected_count += scores[row] > high
    for row in range(row_count):
        if selected_count == limit:
            break
        top_rows[np.uint64(selected_count)] = row
        selected_count += (scores[row] > low) & (scores[row] <= high)
    return selected_count


@jit_internal
def _count_above(scores: Weights, cutoff: np.float32) -> int:
    count = np.int32(0)  # as wide as a score, which doubles the lanes of the vectorised loop
    for row in range(len(scores)):
        count = np.int32(count + (scores[row] > cutoff))
    return as_int64(count)
