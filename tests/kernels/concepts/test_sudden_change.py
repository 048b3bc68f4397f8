import numpy as np
import pytest

from driftwire.models.concepts.detectors.sudden_change import STATE, end_run, get_evidence, reset_state, update_state
from tests.kernels.concepts.builders import create_record


def create_state(mean, variance=0.0, count=100):
    moments = {"baseline_sum": count * mean, "baseline_sum_of_squares": count * (variance + mean**2)}
    return create_record(STATE, baseline_count=count, **moments)


def find_signals(state, scores, min_effect=9.0):
    """Return the sample counts, from 1, at which the detector signals."""
    return [count for count, score in enumerate(scores, 1) if update_state(state, float(score), count, min_effect)]


def test_the_statistic_follows_page_s_recursion_with_a_baseline_of_completed_runs():
    random = np.random.default_rng(0)
    scores = np.concatenate([random.beta(1, 4, 300), random.beta(4, 2, 50)])
    state, statistic, baseline_end, peak = create_record(STATE), 0.0, 0, 0.0
    for count, score in enumerate(scores, 1):
        if baseline_end >= 30:
            mean = scores[:baseline_end].mean()
            statistic = max(0.0, statistic + (score - mean) / (1.02 - mean) - 0.1)
        if statistic == 0:
            baseline_end = count
        peak = max(peak, statistic)
        update_state(state, float(score), count, 9.0)
        assert (get_evidence(state), state["run_start"]) == (pytest.approx(statistic), baseline_end)
    assert state["peak_statistic"] == pytest.approx(peak)
    assert peak > 15


def test_signals_start_at_the_minimum_effect_and_repeat_every_four_samples():
    # Each sample adds (0.92 - 0.02) / (1.02 - 0.02) - 0.1 = 0.8, so the twelfth passes 9.
    assert find_signals(create_state(0.02), [0.92] * 22) == [12, 16, 20]


def test_signals_become_sparser_in_a_long_run():
    assert find_signals(create_state(0.02), [0.92] * 100)[-5:] == [80, 85, 90, 95, 100]


@pytest.mark.parametrize(("mean", "score", "first_signal"), [(0.5, 0.7, 21), (0.8, 1.0, 35)])
def test_a_run_must_also_pass_a_z_test_that_is_stricter_for_a_high_baseline(mean, score, first_signal):
    # z = 0.2 / sqrt(0.1 / n + 0.1 / 100) reaches 2.6 at n = 20.3, and 3.2 at n = 34.4.
    assert find_signals(create_state(mean, variance=0.1), [score] * 40, min_effect=1.0)[0] == first_signal


def test_a_run_of_over_200_samples_joins_the_baseline():
    state = create_state(0.02)
    find_signals(state, [0.92] * 201)
    assert (get_evidence(state), state["baseline_count"], state["run_start"]) == (0, 301, 201)


def test_the_baseline_decays_to_500_samples():
    state = create_state(0.2, count=500)
    state["run_count"], state["run_sum"], state["run_sum_of_squares"] = 125, 125, 125
    end_run(state, 7)
    moments = state[["baseline_count", "baseline_sum", "baseline_sum_of_squares"]].tolist()
    assert moments == pytest.approx((500, 0.8 * (100 + 125), 0.8 * (20 + 125)))


def test_after_a_reset_the_new_scores_are_the_baseline():
    state = create_state(0.02)
    find_signals(state, [0.92] * 15)
    reset_state(state, 0)
    assert find_signals(state, [0.92] * 100) == []
    assert state["baseline_sum"] / state["baseline_count"] == pytest.approx(0.92)
