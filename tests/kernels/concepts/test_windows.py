import numpy as np
import pytest
from scipy.spatial.distance import cosine
from scipy.stats import entropy

from driftwire.models.concepts.accumulator import count_periods
from driftwire.models.concepts.layout import CORPUS, KernelOptions
from driftwire.models.concepts.windows import WINDOW, compute_log_idf_total, score_fixed_windows, score_window
from tests.kernels.concepts.builders import CONCEPT_COUNT, build_corpus, build_matrix, create_record, is_clear


def test_scores_equal_scipy_s():
    # Concept 1's count in the newer bin exceeds the table of logarithms. Concept 4 is below the vocabulary threshold.
    older, newer = [[0, 1, 2]] * 30 + [[0, 2, 4]] * 20, [[0, 1]] * 290 + [[0, 3, 4]] * 10
    history, _, accumulator = build_corpus(older + newer)
    frequencies = np.array([350, 320, 50, 10, np.inf, *[np.inf] * (CONCEPT_COUNT - 5)])
    window = create_record(WINDOW, concept_id=0, documents=300)
    row_count = count_periods(accumulator, history, 0, np.arange(350)[::-1].copy(), 300)
    score_window(window, accumulator, row_count, np.log(frequencies), np.log(1000))

    old, new = build_matrix(older).sum(axis=0)[1:4], build_matrix(newer).sum(axis=0)[1:4]
    idf = np.log(1000 / frequencies[1:4]) + 1
    assert window["plain_cosine"] == pytest.approx(1 - cosine(old, new))
    assert window["cosine"] == pytest.approx(1 - cosine(old * idf, new * idf))
    assert window["kl"] == pytest.approx(entropy((new + 0.5) * idf, (old + 0.5) * idf))
    entries = zip(window["neighbour_ids"].tolist(), window["neighbour_counts"].tolist(), strict=True)
    assert {neighbour_id: count for neighbour_id, count in entries if count} == {1: 290, 3: 10}


def test_a_fixed_bin_without_a_previous_one_has_no_scores():
    history, concepts, accumulator = build_corpus([[0, 2], [0, 2], [1, 2]])
    concepts[0]["previous_fixed_bin_size"] = 1
    windows = np.zeros(2, WINDOW)
    windows["concept_id"], windows["documents"] = (0, 1), 1
    score_fixed_windows(windows, history, accumulator, np.zeros(CONCEPT_COUNT), 1.0, concepts)
    np.testing.assert_allclose(windows[["cosine", "plain_cosine", "kl"]].tolist(), [[1, 1, 0], [np.nan] * 3])
    assert is_clear(accumulator)


@pytest.mark.parametrize(("idf_by_vocabulary", "total"), [(False, 500), (True, 20)])
def test_the_idf_total_counts_documents_or_concepts(idf_by_vocabulary, total):
    corpus = create_record(CORPUS, document_count=500, vocabulary_size=20)
    options = KernelOptions(9.0, 0.0, 50, 2, idf_by_vocabulary)
    assert compute_log_idf_total(corpus, options) == pytest.approx(np.log(total))
