import numpy as np
import pytest
from scipy.stats import norm, rankdata

from driftwire.models.margins.detectors import rank_scan

WINDOW_LENGTHS = (3, 5, 7, 11, 16, 24, 37, 57, 86, 131, 199, 303, 460, 700)


def compute_expected_evidence(values, inflation):
    scores, evidence = [], []
    for index in range(len(values)):
        history = values[max(index - 1024, 0) : index + 1]
        probability = (rankdata(history)[-1] - 0.5) / len(history)
        scores.append(norm.ppf((np.floor(probability * 1024) + 0.5) / 1024))
        statistics = [sum(scores[-length:]) ** 2 / (2 * length) for length in WINDOW_LENGTHS if length <= index]
        evidence.append(max(statistics, default=0) / inflation + 0.5)
    return evidence


def add_values(state, values, inflation=1.0):
    evidence = []
    for value in values:
        rank_scan.update(state, value, inflation)
        evidence.append(rank_scan.get_evidence(state))
    return evidence


@pytest.mark.parametrize(("decimals", "inflation"), [(8, 1.0), (0, 2.5)], ids=["continuous", "tied"])
def test_evidence_is_the_largest_standardised_sum_of_normal_scores(decimals, inflation):
    values = np.random.default_rng(0).normal(np.repeat([0, 1], [1100, 100])).round(decimals)
    state = np.zeros(1, rank_scan.RANK_SCAN_STATE)[0]
    assert add_values(state, values, inflation) == pytest.approx(compute_expected_evidence(values, inflation))


def test_a_reset_discards_the_evidence_and_optionally_the_history():
    values = np.random.default_rng(1).normal(np.repeat([0, 5], [200, 20]))
    state = np.zeros(1, rank_scan.RANK_SCAN_STATE)[0]
    initial_evidence = add_values(state, values)
    rank_scan.reset(state)
    assert rank_scan.get_evidence(state) == 0
    # The largest of 221 values has the probability 220.5/221, in step 1021 of 1024.
    assert add_values(state, [100.0]) == pytest.approx([norm.ppf(1021.5 / 1024) ** 2 / 6 + 0.5])
    rank_scan.reset(state, keep_history=False)
    assert add_values(state, values) == initial_evidence
