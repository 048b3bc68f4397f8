import itertools

import numpy as np
import pytest
from scipy.stats import chi2_contingency

from driftwire.models.concepts.detectors.significance import compute_exchangeability_evidence, compute_share_evidence
from tests.kernels.concepts.builders import build_corpus, build_matrix, generate_documents, is_clear

CORPUS_MENTION_COUNT = 5000


def compute_evidence(corpus, samples, max_draws):
    history, concepts, accumulator = corpus
    samples = np.array(samples, np.int64)
    return compute_exchangeability_evidence(history, accumulator, concepts, CORPUS_MENTION_COUNT, 0, samples, max_draws)


def compute_dense_evidence(matrix, max_draws):
    """The same test on an incidence matrix of neighbours, whose rows are the samples, newest first."""
    totals, sizes = matrix.sum(axis=0), matrix.sum(axis=1)
    lifts = (totals - 1).clip(0) / (totals.sum() + 1) * CORPUS_MENTION_COUNT / totals.clip(1)
    mean_lifts = np.where(sizes > 0, matrix @ lifts / sizes.clip(1), 3.0)
    anomaly_scores = 1 / (1 + ((mean_lifts + 0.1) / 1.65) ** 2)
    path = [0.0]
    for draw in range(min(max_draws, len(matrix) // 2)):
        fitted_count = draw - draw % 5
        drawn = matrix[:fitted_count].sum(axis=0)
        log_ratios = np.log((drawn + 1) / (fitted_count * matrix[fitted_count:].mean(axis=0) + 1))
        weights = np.exp((2 * anomaly_scores + 1.5 * matrix @ log_ratios / np.sqrt(sizes.clip(1))).clip(max=10))
        path.append(path[-1] + np.log(0.4 + 0.6 * weights[draw] / weights[draw:].mean()))
        if path[-1] < -5 or (max(path) < 1 and draw >= 40):
            break
    return max(path)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("new_neighbours", "is_changed"), [(range(1, 20), False), (range(17, 40), True)])
def test_the_martingale_equals_a_dense_implementation(seed, new_neighbours, is_changed):
    random = np.random.default_rng(seed)
    documents = [*generate_documents(random, 60, new_neighbours), [0], *generate_documents(random, 200, range(1, 20))]
    corpus = build_corpus(documents)
    evidence = compute_evidence(corpus, range(len(documents)), 70)
    assert evidence == pytest.approx(compute_dense_evidence(build_matrix(documents)[:, 1:], 70), abs=1e-4)
    assert (evidence > 15) == is_changed
    assert is_clear(corpus.accumulator)


def test_ville_s_bound_holds_over_all_orders_of_a_few_samples():
    corpus = build_corpus([[0, 1, 2]] * 5 + [[0, 3], [0, 4]])
    corpus.concepts["sample_count"] = 100
    evidences = np.array([compute_evidence(corpus, order, 3) for order in itertools.permutations(range(7))])
    assert evidences.max() > 1
    for level in np.unique(evidences):
        assert (evidences >= level).mean() <= np.exp(-level) + 1e-12


def test_ville_s_bound_holds_for_shuffled_samples_with_dependent_tags():
    random = np.random.default_rng(0)
    corpus = build_corpus(generate_documents(random, 60, range(1, 6)) + generate_documents(random, 60, range(6, 40)))
    evidences = np.array([compute_evidence(corpus, random.permutation(120), 60) for _ in range(2000)])
    for level in (1, 2, 3):
        assert 0 < (evidences >= level).mean() <= np.exp(-level)


def test_share_evidence_is_half_the_largest_g_statistic_less_a_bonferroni_correction():
    before_counts, after_counts = np.array([20, 100, 2]), np.array([30, 25, 5])
    tables = [[[old, 200 - old], [new, 50 - new]] for old, new in zip(before_counts, after_counts, strict=True)]
    statistics = [chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic for table in tables]
    evidence = compute_share_evidence(before_counts / 200, 200, after_counts / 50, 50)
    assert evidence == pytest.approx(max(statistics) / 2 - np.log(3))


def test_share_evidence_is_finite_at_the_extremes():
    assert compute_share_evidence(np.zeros(1), 10, np.ones(1), 10) == pytest.approx(20 * np.log(2), abs=1e-5)
    assert compute_share_evidence(np.zeros(0), 10, np.zeros(0), 10) == 0
