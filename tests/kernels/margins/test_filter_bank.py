import numpy as np
import pytest
from scipy.stats import norm

from driftwire.models.margins.labels.filter_bank import FILTER_BANK, start_filters, update_filters

TRENDS = np.array([0, -7e-4, -7e-4, -7e-4, -2.5e-3, 1.5e-3, 0])
DRIFT_VARIANCES = np.array([2e-6, 1e-4, 1e-4, 1e-4, 1e-4, 1e-4, 3e-2])
BURST_VARIANCES = np.array([0, 0, 0.002, 0.015, 0.002, 0.002, 0.002])
PRIORS = np.array([0.1, 0.39, 0.38, 0.049, 0.05, 0.03, 0.001])


def create_bank():
    bank = np.zeros(1, FILTER_BANK)[0]
    start_filters(bank, 0.0, 0.001)
    return bank


def test_an_update_is_the_posterior_of_a_normal_mixture():
    bank, ticks, observation, count, noise_variance = create_bank(), 2.0, -0.1, 40.0, 0.16
    prior_means = TRENDS * ticks * np.sqrt(noise_variance)
    prior_variances = 0.001 + DRIFT_VARIANCES * ticks * noise_variance
    observation_variances = (1 / count + BURST_VARIANCES) * noise_variance
    weights = PRIORS * norm.pdf(observation, prior_means, np.sqrt(prior_variances + observation_variances))
    variances = 1 / (1 / prior_variances + 1 / observation_variances)
    means = variances * (prior_means / prior_variances + observation / observation_variances)
    expected_mean = np.average(means, weights=weights)
    expected_variance = np.average(variances + (means - expected_mean) ** 2, weights=weights)

    update_filters(bank, ticks, observation, count, noise_variance)
    assert (bank["mean"], bank["variance"]) == pytest.approx((expected_mean, expected_variance))


def test_a_jump_after_a_long_constant_period_is_followed_at_once():
    bank = create_bank()
    for observation in [0.0] * 5000 + [-0.9] * 3:
        update_filters(bank, 0.5, observation, 250.0, 0.01)
    assert bank["mean"] == pytest.approx(-0.9, abs=0.02) and bank["probabilities"].sum() == pytest.approx(1)
