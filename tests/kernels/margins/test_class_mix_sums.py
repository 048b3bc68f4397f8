"""The per-class CUSUMs and the decision of a version's score kind, against independently computed values."""

import numpy as np
import pytest

from driftwire.models.margins.detectors import class_mix
from driftwire.models.margins.predictions import PREDICTION
from driftwire.models.margins.signals import SIGNAL_COUNT

NO_OFFSETS = np.zeros(SIGNAL_COUNT, np.float32)


def create_state(shares):
    state = np.zeros(1, class_mix.CLASS_MIX)[0]
    state["shares"][: len(shares)], state["weights"], state["tested_count"] = shares, 1, len(shares)
    return state


def test_each_sum_is_a_close_lower_bound_on_its_log_likelihood_ratio():
    shares, ratios = np.array([0.05, 0.02, 0.01]), class_mix.ODDS_RATIOS[:, np.newaxis].astype(float)
    state, expected = create_state(shares), np.zeros((len(ratios), 3))
    for code in np.random.default_rng(0).choice(3, 60, p=[0.5, 0.5, 0]).tolist():
        evidence = class_mix.update(state, code, NO_OFFSETS)
        changed_shares = ratios * shares / (1 - shares + ratios * shares)
        likelihood_ratios = np.where(np.arange(3) == code, changed_shares / shares, (1 - changed_shares) / (1 - shares))
        expected = np.maximum(expected + np.log(likelihood_ratios), 0)
    assert state["sums"][:, :3] == pytest.approx(expected, rel=0.01)
    assert (state["sums"][:, :3] <= expected + 1e-3).all()
    assert evidence == pytest.approx(expected.max() - np.log(18), rel=0.01)


def test_the_code_of_other_classes_extends_the_tested_range():
    state = create_state([0.5, 0.5])
    class_mix.update(state, class_mix.CODE_COUNT - 1, NO_OFFSETS)
    assert state["sums"][:3, -1] == pytest.approx(np.log([2, 5, 20]))


def test_recovery_evidence_is_the_log_likelihood_ratio_of_the_baseline_share():
    state = create_state([0.9, 0.1])
    state["moved_code"], state["moved_share"], state["moved_odds_ratio"] = 1, 0.1, 9
    for code in (0, 0, 0, 0, 1):
        class_mix.update_recovery_evidence(state, code, NO_OFFSETS)
    assert state["recovery_evidence"] == pytest.approx(4 * np.log(0.9 / 0.5) + np.log(0.1 / 0.5))


def test_dispersion_compares_consecutive_windows():
    state, window = create_state([0.9, 0.1]), np.zeros(250, PREDICTION)
    for count in (20, 30):
        window["class_code"] = np.arange(250) < count
        class_mix.update_dispersion(state, window)
    assert (state["observed_variances"][1], state["expected_variances"][1]) == pytest.approx((100, 2 * 250 * 0.1 * 0.9))
