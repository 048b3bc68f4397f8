import numpy as np
import pytest

from driftwire.models.margins.detectors import cusum
from driftwire.models.margins.detectors.shift_directions import SHIFT_DIRECTIONS
from driftwire.models.margins.signals import CONFIDENCE, LENGTH, NOVELTY, SIGNAL_COUNT

SIZES = np.array(cusum.SHIFT_SIZES)
ZEROS, ONES = np.zeros(SIGNAL_COUNT, np.float32), np.ones(SIGNAL_COUNT, np.float32)
VECTORS = np.array([[each.components.get(signal, 0) for signal in range(SIGNAL_COUNT)] for each in SHIFT_DIRECTIONS])
UNIT_VECTORS = VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)


def create_state(optional_field_count=2, covariance=None, inflation=ONES, lower=ZEROS, upper=ZEROS):
    covariance = np.eye(SIGNAL_COUNT) if covariance is None else covariance
    state = np.zeros(1, cusum.CUSUM_STATE)[0]
    cusum.reset(state, optional_field_count)
    cusum.set_baseline(state, np.tril(covariance).astype(np.float32).ravel(), inflation, lower, upper)
    return state


def test_sums_follow_the_recursion_of_page():
    rng = np.random.default_rng(0)
    covariance = np.cov(rng.standard_normal((SIGNAL_COUNT, 30)))
    inflation, lower, upper, mean = rng.uniform([[1], [0], [0], [-1]], [[3], [0.1], [0.1], [1]], (4, 8)).astype("f4")
    state = create_state(2, covariance, inflation, lower, upper)
    floors = expected = state["sums"].astype(float)
    weighted = UNIT_VECTORS / inflation
    scaled = UNIT_VECTORS / np.sqrt(inflation)
    variances = np.einsum("di,ij,dj->d", scaled, covariance, scaled)
    allowances = np.maximum(weighted * upper, -weighted * lower).sum(axis=1)
    for scores in rng.normal(mean - 0.5, 1, (100, SIGNAL_COUNT)).astype(np.float32):
        increments = np.outer(SIZES, weighted @ (scores - mean) - allowances) - np.outer(SIZES**2 / 2, variances)
        expected = np.maximum(expected + increments, floors)
        assert cusum.update(state, scores, mean, 1000.0, 5.0) == (expected.max() > 5)
    assert state["sums"] == pytest.approx(expected, abs=1e-3)
    assert cusum.get_evidence(state) == pytest.approx(expected.max(), abs=1e-3)


def test_a_constant_shift_adds_half_its_square_per_record():
    state, scores = create_state(), ZEROS.copy()
    scores[CONFIDENCE] = -0.5
    index = cusum.SHIFT_SIZES.index(0.5), [each.name for each in SHIFT_DIRECTIONS].index("confidence=-1")
    floor = state["sums"][index]
    for _ in range(40):
        cusum.update(state, scores, ZEROS, 1000.0, 0.0)
    assert state["sums"][index] - floor == pytest.approx(40 * 0.5**2 / 2, abs=1e-4)


@pytest.mark.parametrize(("field_count", "log_overlap"), [(0, 0.95), (1, 1.2), (2, 0.95)])
def test_floors_divide_one_false_alarm_rate_among_the_sums(field_count, log_overlap):
    floors = create_state(field_count)["sums"].astype(float)
    siegmund_rates = SIZES**2 / 2 * np.exp(-1.166 * SIZES)
    assert (siegmund_rates @ np.exp(floors)).sum() == pytest.approx(np.exp(log_overlap), rel=1e-5)


def test_directions_without_their_signals_cannot_alarm():
    needs_optional_field = VECTORS[:, [NOVELTY, LENGTH]].any(axis=1)
    floors = create_state(0)["sums"]
    assert floors[:, needs_optional_field].max() < -600 and floors[:, ~needs_optional_field].min() > -20


def test_evidence_is_capped_at_three_thresholds_until_a_reset():
    state = create_state()
    initial_sums = state["sums"].copy()
    for _ in range(50):
        cusum.update(state, -2 * ONES, ZEROS, 10.0, 0.0)
    assert cusum.get_evidence(state) == 30
    cusum.reset(state, 2)
    assert (state["sums"] == initial_sums).all()
