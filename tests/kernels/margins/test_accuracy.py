import math

import numpy as np
import pytest
from scipy.stats import chi2_contingency

from driftwire.models.margins.detectors import accuracy
from driftwire.models.margins.detectors.threshold import INTERVAL

IN_CONTROL_OUTCOMES = np.arange(1000) % 10 > 0  # 90% correct, with no runs of errors


def add_outcomes(state, outcomes, run_length=1e6, stepd_threshold=0.0):
    """Return the indices at which `update` asks for a report. A label's time is its number."""
    interval = np.zeros(1, INTERVAL)[0]
    interval["record_count"] = run_length
    return [
        index
        for index, is_correct in enumerate(map(bool, outcomes))
        if accuracy.update(state, is_correct, int(state["label_count"]), interval, 1.0, stepd_threshold)
    ]


def compute_expected_evidence(outcomes, window_length):
    older, recent = outcomes[:-window_length], outcomes[-window_length:]
    if recent.mean() >= older.mean():
        return 0
    table = [[sample.sum(), (~sample).sum()] for sample in (older, recent)]
    g_statistic = chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
    return min(chi2_contingency(table).statistic, g_statistic) / 2


@pytest.fixture
def state():
    return np.zeros(1, accuracy.ACCURACY_STATE)[0]


def test_evidence_is_the_smaller_of_the_yates_and_g_statistics(state):
    outcomes = np.random.default_rng(0).random(1500) < np.repeat([0.9, 0.6], [1400, 100])
    assert add_outcomes(state, outcomes, run_length=1e300) == []
    for window_index, window_length in enumerate((30, 120, 480)):
        expected = compute_expected_evidence(outcomes, window_length)
        assert accuracy.get_evidence(state, window_index) == pytest.approx(expected) and expected > 1


def test_the_alarm_comes_when_the_evidence_first_exceeds_the_log_run_length(state):
    outcomes = np.r_[IN_CONTROL_OUTCOMES, np.zeros(25, bool)]
    expected = next(end for end in range(1000, 1025) if compute_expected_evidence(outcomes[:end], 30) > math.log(1e6))
    assert add_outcomes(state, outcomes) == [expected - 1]
    assert accuracy.estimate_onset(state) == pytest.approx(1000, abs=8)


def test_a_fixed_threshold_gives_plain_stepd(state):
    # With 30 older and 30 recent labels, k errors give z² = 60(k - 1)²/(k(60 - k)): 3.49 at k = 5, and 4.63 at k = 6.
    assert add_outcomes(state, np.arange(70) < 54, stepd_threshold=2.0) == [59]


def test_recovery_is_detected_and_a_reset_keeps_the_baseline(state):
    add_outcomes(state, np.r_[IN_CONTROL_OUTCOMES, np.arange(300) % 2])
    assert state["is_alarmed"] and not accuracy.has_recovered(state)
    add_outcomes(state, IN_CONTROL_OUTCOMES[:200])
    assert accuracy.has_recovered(state)
    accuracy.reset(state)
    assert not state["is_alarmed"]
    assert state["baseline_correct_count"] / state["baseline_count"] == pytest.approx(0.9, abs=0.01)


def test_an_accepted_fall_becomes_the_baseline(state):
    add_outcomes(state, np.r_[IN_CONTROL_OUTCOMES, np.arange(1000) % 2])
    accuracy.accept_fall(state)
    assert (state["baseline_correct_count"], state["baseline_count"]) == (15, 30)
    assert add_outcomes(state, np.arange(500) % 2) == []
