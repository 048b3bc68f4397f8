import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from driftwire.models.margins.categories import MAX_CLASSES
from driftwire.models.margins.labels.calibration import (
    BIN_COUNT,
    CALIBRATION,
    add_outcome,
    compute_confidence_bin,
    estimate_accuracy,
    estimate_window,
)
from driftwire.models.times import DAY


def create_state(bins, outcomes):
    state = np.zeros(1, CALIBRATION)[0]
    for confidence_bin, is_correct in zip(bins, outcomes, strict=True):
        add_outcome(state, int(confidence_bin), 0, bool(is_correct), 0)
    return state


def count_sample(bins, class_codes=0):
    class_counts = np.bincount(np.broadcast_to(class_codes, len(bins)), minlength=MAX_CLASSES + 1)
    return np.bincount(bins, minlength=BIN_COUNT).astype(np.float32), class_counts.astype(np.float32)


@pytest.mark.parametrize(
    ("confidence", "has_variance", "expected"),
    [(1.0, False, 32), (1.5, False, 33), (0.25, False, 28), (0.0, False, 0), (1e30, False, 63), (2.0, True, 98)],
)
def test_there_are_two_bins_per_doubling(confidence, has_variance, expected):
    assert compute_confidence_bin(confidence, has_variance) == expected


def test_the_first_estimate_comes_from_a_penalised_logistic_regression():
    rng = np.random.default_rng(0)
    bins = rng.integers(30, 35, 50)
    confidences = 2 ** ((bins - 31.5) / 2)
    outcomes = rng.random(50) < expit(confidences)
    design = np.column_stack([np.ones(50), confidences / confidences.mean()])
    precisions = np.array([16, 0.05])

    def compute_loss(weights):
        return -log_expit(np.where(outcomes, 1, -1) * (design @ weights)).sum() + precisions @ weights**2 / 2

    probabilities = expit(design @ minimize(compute_loss, [0, 0]).x)
    sample, accuracy = bins < 32, outcomes.mean()
    curve_change = probabilities[sample].mean() - probabilities.mean()
    expected = accuracy + curve_change
    shares = np.bincount(bins[sample], minlength=BIN_COUNT) / sample.sum()
    uncovered_share = np.maximum(shares - np.bincount(bins, minlength=BIN_COUNT) / 20, 0).sum()
    variance = accuracy * (1 - accuracy) * (1 / 50 + uncovered_share**2 / 3) + (curve_change / 2) ** 2
    half_width = 1.645 * np.sqrt(variance)

    actual = estimate_accuracy(create_state(bins, outcomes), *count_sample(bins[sample]))
    assert actual == pytest.approx((expected, expected - half_width, expected + half_width), abs=1e-4)


def test_an_estimate_needs_50_labels_of_the_calibrated_kind():
    state = create_state([32] * 49 + [BIN_COUNT + 32] * 10, [True] * 59)
    assert np.isnan(estimate_accuracy(state, *count_sample([32]))).all()
    add_outcome(state, 32, 0, False, 0)
    assert estimate_accuracy(state, *count_sample([32]))[0] == pytest.approx(0.98)


@pytest.mark.parametrize(("moved_count", "is_withheld"), [(39, False), (41, True)])
def test_an_estimate_needs_labels_for_60_percent_of_the_sample(moved_count, is_withheld):
    state, is_moved = create_state([32] * 50, np.arange(50) < 40), np.arange(100) < moved_count
    for counts in (count_sample(32 + is_moved), count_sample([32] * 100, MAX_CLASSES * is_moved)):
        assert np.isnan(estimate_accuracy(state, *counts)).tolist() == [is_withheld] * 3


def test_an_empty_sample_has_no_estimate():
    counts = count_sample(np.zeros(0, int))
    assert np.isnan(estimate_accuracy(create_state([32] * 50, [True] * 50), *counts)).all()


@pytest.mark.parametrize(("prediction_day", "expected_age"), [(0, 20), (50, 15), (200, 0), (10_000, 0)])
def test_a_label_is_as_old_as_its_prediction(prediction_day, expected_age):
    """Each window adds one tick: a half for its 10 days, and a half for its predictions."""
    state, counts = create_state([32] * 50, np.arange(50) < 40), count_sample([32] * 250)
    for window in range(1, 20):
        estimate_window(state, *counts, window * 10 * DAY)
    add_outcome(state, 32, 0, True, prediction_day * DAY)
    estimate_window(state, *counts, 200 * DAY)
    assert state["residuals"]["age"] == pytest.approx(expected_age)


def test_counts_are_halved_past_10000_labels():
    state = create_state([32] * 10_001, np.arange(10_001) < 9000)
    assert (state["label_counts"][32], state["correct_counts"][32]) == (5000.5, 4500)
