import numpy as np
import pytest

from driftwire.models.concepts.accumulator import NEWER, OLDER, clear_accumulator, count_neighbours, select_top_rows
from tests.kernels.concepts.builders import (
    CONCEPT_COUNT,
    build_accumulator,
    build_corpus,
    build_matrix,
    generate_documents,
    is_clear,
)


def select_rows(scores, limit):
    accumulator = build_accumulator({})
    accumulator.scores[: len(scores)] = scores
    return sorted(accumulator.top_rows[: select_top_rows(accumulator, len(scores), limit)].tolist())


def test_counts_equal_dense_column_sums_even_when_every_row_is_used():
    documents = generate_documents(np.random.default_rng(0), 100, range(1, CONCEPT_COUNT), 6)
    history, _, accumulator = build_corpus(documents)
    row_count = count_neighbours(accumulator, 0, history, 0, np.arange(60), OLDER)
    row_count = count_neighbours(accumulator, row_count, history, 0, np.arange(60, 100), NEWER)
    assert row_count == CONCEPT_COUNT

    matrix = build_matrix(documents)
    matrix[:, 0] = 0
    concept_ids = accumulator.concept_ids[:row_count]
    assert accumulator.counts[OLDER, :row_count].tolist() == matrix[:60, concept_ids].sum(axis=0).tolist()
    assert accumulator.counts[NEWER, :row_count].tolist() == matrix[60:, concept_ids].sum(axis=0).tolist()
    clear_accumulator(accumulator, row_count)
    assert is_clear(accumulator)


@pytest.mark.parametrize("limit", [1, 7, 29, 30])
def test_the_top_rows_are_those_of_a_full_sort(limit):
    scores = np.random.default_rng(limit).permutation(30) * 37.5 + 0.25
    assert select_rows(scores, limit) == sorted(np.argsort(-scores)[:limit])


def test_ties_go_to_the_earliest_rows_and_zeros_are_never_selected():
    assert select_rows([2, 2, 0, 2, 5], 3) == [0, 1, 4]
    assert select_rows([0, 3, 0], 3) == [1]
    assert select_rows([], 3) == []
