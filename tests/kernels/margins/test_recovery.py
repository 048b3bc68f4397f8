import numpy as np
import pytest
from scipy.stats import norm

from driftwire.models.margins.incidents.recovery import INCIDENT_STATE, set_shift, update_recovery_evidence
from driftwire.models.margins.signals import SIGNAL_COUNT


def test_recovery_evidence_is_a_cusum_of_normal_log_likelihood_ratios():
    incident, shift = np.zeros(1, INCIDENT_STATE)[0], np.r_[-0.6, 0.8, np.zeros(SIGNAL_COUNT - 2)]
    mean, inflation = np.full(SIGNAL_COUNT, 0.1, np.float32), np.full(SIGNAL_COUNT, 4, np.float32)
    set_shift(incident, shift)
    expected_evidence = expected_length = 0
    for scores in np.random.default_rng(0).normal(mean + np.outer(np.arange(200) < 100, shift)).astype(np.float32):
        update_recovery_evidence(incident, 0, scores, mean, inflation)
        projection = shift @ (scores - mean)
        expected_evidence = max(expected_evidence + norm.logpdf(projection, 0, 2) - norm.logpdf(projection, 0.7, 2), 0)
        expected_length = expected_length + 1 if expected_evidence else 0
    assert incident["recovery_evidence"] == pytest.approx(expected_evidence, abs=1e-4)
    assert incident["recovery_length"] == expected_length > 50
