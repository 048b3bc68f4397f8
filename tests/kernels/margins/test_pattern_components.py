import numpy as np
import pytest
from scipy.stats import gamma

from driftwire.models.margins.detectors import cusum, second_change
from driftwire.models.margins.patterns import arrivals
from driftwire.models.margins.patterns.periodicity import find_cycle
from driftwire.models.margins.signals import SIGNAL_COUNT
from driftwire.models.times import MINUTE


def test_poisson_arrivals_are_a_fast_run_as_often_as_the_gamma_distribution_says():
    state, fast_count = np.zeros(1, arrivals.ARRIVAL_STATE)[0], 0
    for time in np.random.default_rng(0).exponential(MINUTE, 30_000).cumsum().astype(int).tolist():
        arrivals.update_arrivals(state, time)
        fast_count += int(state["is_fast_run"])
    short_share = gamma.cdf(arrivals.SHORT_RUN_LENGTH / arrivals.SHORT_RUN_RATE_FACTOR, arrivals.SHORT_RUN_LENGTH)
    assert fast_count / 30_000 == pytest.approx(short_share, rel=0.25)
    assert state["mean_gap"] == pytest.approx(MINUTE, rel=0.03)


@pytest.mark.parametrize("period", [7, 24, 50, 168])
def test_a_cycle_is_recovered_without_a_step_or_a_single_outage(period):
    hours, rng = np.arange(1000), np.random.default_rng(period)
    shape = 0.5 * np.sin(2 * np.pi * hours / period)
    means = shape + rng.normal(0, 0.1, 1000) - 0.5 * (hours >= 1000 - 2 * period) - 2.0 * (np.abs(hours - 400) < 2)
    cycle = find_cycle(means, np.full(1000, 100.0))
    assert len(cycle.shape) == period and cycle.shape == pytest.approx(shape[-period:], abs=0.17)


@pytest.mark.parametrize("seed", range(5))
def test_noise_with_a_step_has_no_cycle(seed):
    rng = np.random.default_rng(seed)
    means = rng.normal(0, 0.1, 1000) - 0.5 * (np.arange(1000) >= rng.integers(200, 1000))
    assert find_cycle(means, np.full(1000, 100.0)) is None


def test_the_second_change_level_is_the_mean_and_its_residuals_are_recursive():
    state, sums = np.zeros(1, second_change.SECOND_CHANGE_STATE)[0], np.zeros(1, cusum.CUSUM_STATE)[0]
    second_change.reset(state, sums, 0)
    scores = np.random.default_rng(0).normal(1, 1, (300, SIGNAL_COUNT)).astype(np.float32)
    for row in scores:
        second_change.update(state, sums, row, 10.0, 5.0)
    running_means = scores.cumsum(axis=0) / np.arange(1, 301)[:, None]
    assert state["level"] == pytest.approx(running_means[-1], abs=1e-4)
    assert state["residual_sums"] == pytest.approx((scores[25:] - running_means[24:-1]).sum(axis=0), abs=1e-2)
