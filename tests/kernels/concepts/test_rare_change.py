import numpy as np
import pytest
from scipy.stats import entropy

from driftwire.models.concepts.detectors.rare_change import find_anomalous_run, is_scan_due
from tests.kernels.concepts.builders import build_corpus, build_matrix, generate_documents, is_clear

OTHER_DOCUMENTS = [[index, index + 1] for index in range(1, 39)] * 20


def scan_concept(documents, spaced_count=0):
    """The first `spaced_count` documents are separated by empty ones."""
    spaced = [each for document in documents[:spaced_count] for each in (document, [])]
    corpus = build_corpus(spaced + documents[spaced_count:] + OTHER_DOCUMENTS)
    mention_count = int(corpus.concepts["sample_count"].sum())
    samples = np.r_[0 : len(spaced) : 2, len(spaced) : len(documents) + spaced_count][::-1].copy()
    result = find_anomalous_run(corpus.history, corpus.accumulator, corpus.concepts, mention_count, 0, samples)
    assert is_clear(corpus.accumulator)
    return result


def test_a_concept_is_scanned_from_fifty_until_the_cusum_is_warm():
    assert [count for count in range(400) if is_scan_due(count, 7000, 1000)] == list(range(50, 151, 10))
    assert [count for count in range(400) if is_scan_due(count, 30_000, 1000)] == [50, 80, 110, 140]


def test_the_run_and_its_ratio_equal_a_dense_computation():
    random = np.random.default_rng(0)
    documents = generate_documents(random, 70, range(1, 6)) + generate_documents(random, 20, range(20, 30))
    frequencies, matrix = build_matrix(documents + OTHER_DOCUMENTS).sum(axis=0)[1:], build_matrix(documents)[:, 1:]
    counts, inverse_shares = matrix[:70].sum(axis=0), (frequencies.sum() + 90) / frequencies
    scores = [
        (1 / (1 + ((rows @ ((counts - own_count).clip(0) * inverse_shares) / (3 * 210) + 0.1) / 1.65) ** 2))
        for rows, own_count in ((matrix[:70], 1), (matrix[70:], 0))
    ]
    baseline_mean, run_mean = map(np.mean, scores)
    pooled = (70 * baseline_mean + 20 * run_mean) / 90
    expected = sum(
        size * entropy([mean, 1 - mean], [pooled, 1 - pooled]) for size, mean in ((70, baseline_mean), (20, run_mean))
    )
    evidence = expected / max(0.4, np.concatenate(scores).var() / (pooled * (1 - pooled)))
    assert scan_concept(documents) == pytest.approx((20, expected, evidence))
    # The run is now a burst, at twice the baseline's rate.
    assert scan_concept(documents, 70) == pytest.approx((20, expected * 0.5**0.17, evidence), rel=0.02)


def test_an_unchanged_concept_has_no_run():
    assert scan_concept(generate_documents(np.random.default_rng(0), 90, range(1, 6))) == (0, 0, 0)
