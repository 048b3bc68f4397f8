import numpy as np
import pytest

from driftwire.models.concepts.array_types import NO_INDEX
from driftwire.models.concepts.history import find_documents, rebuild_postings, truncate_history
from tests.kernels.concepts.builders import CONCEPT_COUNT, build_corpus

DOCUMENTS = [[1, 2], [2], [], [3, 1], [1, 2, 3]]


def list_documents(corpus, concept_id, *, max_count=10, include_bulk_loads=True):
    output, last_posting = np.zeros(max_count, np.int64), int(corpus.concepts[concept_id]["last_posting"])
    return output[: find_documents(corpus.history, last_posting, include_bulk_loads, output)].tolist()


def test_repeated_and_dropped_tags_are_not_stored():
    history = build_corpus([[4, NO_INDEX, 4, 2], [2, 2]]).history
    assert history.offsets[:3].tolist() == [0, 2, 3]
    assert history.concept_ids[:3].tolist() == [4, 2, 2]


@pytest.mark.parametrize(("concept_id", "expected"), [(0, []), (1, [4, 3, 0]), (2, [4, 1, 0]), (3, [4, 3])])
def test_documents_are_found_newest_first(concept_id, expected):
    assert list_documents(build_corpus(DOCUMENTS), concept_id) == expected


@pytest.mark.parametrize("document_count", [1, 14, 15, 16, 30, 31, 100])
def test_interleaved_lists_continue_across_chunks(document_count):
    corpus = build_corpus([list(range(CONCEPT_COUNT))] * document_count)
    for concept_id in (0, CONCEPT_COUNT - 1):
        assert list_documents(corpus, concept_id, max_count=200) == list(reversed(range(document_count)))


def test_bulk_loads_can_be_skipped_and_do_not_count_towards_the_limit():
    corpus = build_corpus(DOCUMENTS)
    corpus.history.in_bulk_load[3] = True
    assert list_documents(corpus, 1, max_count=2) == [4, 3]
    assert list_documents(corpus, 1, max_count=2, include_bulk_loads=False) == [4, 0]


def test_rebuilt_postings_equal_the_appended_ones():
    history, concepts, _ = build_corpus(DOCUMENTS * 20)
    expected = history.postings.tolist(), concepts.tolist()
    history.postings[:] = concepts["last_posting"] = 0
    rebuild_postings(history, concepts, len(DOCUMENTS) * 20)
    assert (history.postings.tolist(), concepts.tolist()) == expected


def test_truncation_keeps_the_newest_documents_that_fit():
    corpus = build_corpus(DOCUMENTS)
    assert truncate_history(corpus.history, corpus.concepts, 5, 9) == 3  # of 1 + 3 + 4 entries; the next has 2
    assert corpus.history.times[:3].tolist() == [2, 3, 4]
    assert [list_documents(corpus, concept_id) for concept_id in (1, 2)] == [[2, 1], [2]]
