import numpy as np
import pytest
from scipy.signal import lfilter

from driftwire.models.margins.baseline import long_run_variance
from driftwire.models.margins.signals import CLASS, CONFIDENCE, LENGTH, SIGNAL_COUNT, SPREAD


def create_state(scores):
    state, mean = np.zeros(1, long_run_variance.LONG_RUN_VARIANCE)[0], np.zeros(SIGNAL_COUNT, np.float32)
    for row in scores.astype(np.float32):
        long_run_variance.update_long_run_variance(state, row, mean)
    return state


def test_moments_match_their_definitions():
    scores = np.random.default_rng(0).uniform(-1, 1, (1024, SIGNAL_COUNT))
    state = create_state(scores)
    assert state["variances"] == pytest.approx((scores**2).mean(axis=0), abs=1e-5)
    assert state["autocovariances"] == pytest.approx((scores[1:] * scores[:-1]).sum(axis=0) / 1024, abs=1e-5)
    for scale, block_length in enumerate((4, 16, 64, 256)):
        block_means = scores.reshape(-1, block_length, SIGNAL_COUNT).mean(axis=1)
        allan_variances = (np.diff(block_means, axis=0) ** 2).mean(axis=0) / 2
        assert state["allan_variances"][scale] == pytest.approx(block_length * allan_variances, abs=1e-4)


def test_inflation_bounds_that_of_an_ar1_process_and_is_one_for_independent_scores():
    scores = np.random.default_rng(1).standard_normal((10_000, SIGNAL_COUNT))
    scores[:, CONFIDENCE] = lfilter([0.8], [1, -0.6], scores[:, CONFIDENCE])  # inflation (1 + 0.6)/(1 - 0.6)
    inflation = np.zeros(SIGNAL_COUNT, np.float32)
    long_run_variance.estimate_inflation(create_state(scores), inflation)
    assert 4 <= inflation[CONFIDENCE] < 7
    assert inflation[SPREAD : LENGTH + 1] == pytest.approx(1, abs=0.1)
    assert (inflation[CLASS:] == inflation[CONFIDENCE]).all()


@pytest.mark.parametrize(
    ("autocorrelation", "count", "expected"),
    [(0.2, 100, 1), (-0.9, 100, 1), (0.6, 100, 1.72 / 0.28), (1.0, 100, 999)],
)
def test_ar1_inflation_uses_an_upper_bound_of_a_significant_autocorrelation(autocorrelation, count, expected):
    assert long_run_variance.compute_ar1_inflation(autocorrelation, float(count)) == pytest.approx(expected)
