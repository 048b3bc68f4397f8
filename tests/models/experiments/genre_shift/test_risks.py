import math
import re

import numpy as np
import pytest

from driftwire.models.errors import DriftwireError
from driftwire.models.experiments.genre_shift.risks import (
    Costs,
    compute_risk_curves,
    false_negative,
    false_positive,
    search_window_sizes,
)
from driftwire.models.experiments.genre_shift.simulation import create_normal_sample, simulate_detector

SAMPLE_SIZE = 200_000
TEST_PARAMETERS = [(100, 200, 0.15), (67, 200, 0.25), (0, 50, 0.1), (3, 40, 0.3), (990, 1000, 0.02)]


def is_within_sampling_error(probability, observed_rate, run_count):
    standard_error = np.sqrt(probability * (1 - probability) / run_count)
    return abs(observed_rate - probability) <= 4 * standard_error + 1 / run_count


def simulate_alarm_rate(h, n, epsilon, shift):
    rng = np.random.default_rng(0)
    later_counts = rng.binomial(n, np.clip(rng.beta(h + 1, n - h + 1, SAMPLE_SIZE) + shift, 0, 1))
    return np.mean(2 * np.abs(later_counts - h) / n > epsilon)


@pytest.mark.parametrize(("h", "n", "epsilon"), TEST_PARAMETERS)
def test_false_positives_match_draws_from_the_posterior(h, n, epsilon):
    assert is_within_sampling_error(false_positive(h, n, epsilon), simulate_alarm_rate(h, n, epsilon, 0), SAMPLE_SIZE)


@pytest.mark.parametrize("shift", [0.01, 0.12, -0.08])
@pytest.mark.parametrize(("h", "n", "epsilon"), TEST_PARAMETERS)
def test_false_negatives_match_draws_from_the_posterior(h, n, epsilon, shift):
    assert is_within_sampling_error(
        min(false_negative(h, n, epsilon, shift), 1), 1 - simulate_alarm_rate(h, n, epsilon, shift), SAMPLE_SIZE
    )


def test_far_tails_keep_their_precision():
    tail_counts = [count for count in range(201) if abs(count - 67) > 70]
    # The BetaBinomial(200, 68, 134) tail, in exact integer arithmetic.
    numerator = sum(math.comb(67 + count, 67) * math.comb(333 - count, 133) for count in tail_counts)
    assert false_positive(67, 200, 0.705) == pytest.approx(numerator / math.comb(401, 200), rel=1e-9, abs=0)


@pytest.mark.parametrize("tiles", [2, 4])
def test_simulated_error_rates_match_the_formulas(tiles):
    curves, index = compute_risk_curves(np.full(tiles, 1 / tiles), 100, 0.2, Costs()), 14
    simulation = simulate_detector(
        create_normal_sample(),
        0.2,
        n=100,
        tiles=tiles,
        tiling="quantile",
        epsilon=curves.epsilon[index],
        run_count=2500,
    )
    assert is_within_sampling_error(curves.false_positive[index], simulation.false_positive, simulation.run_count)
    assert is_within_sampling_error(curves.false_negative[index], simulation.false_negative, simulation.run_count)
    assert simulation.false_alarm_share > 3 * simulation.false_positive


def test_the_search_minimises_loss_over_window_sizes_and_thresholds():
    shares, costs, windows = np.full(2, 0.5), Costs(10, 2, 0.002), (50, 100, 200, 400)
    losses = {
        (n, difference): 10 * false_positive(n // 2, n, (2 * difference + 1) / n)
        + 2 * false_negative(n // 2, n, (2 * difference + 1) / n, 0.25)
        + 0.002 * n
        for n in windows
        for difference in range(0, min(n // 2, 45))
    }
    best = search_window_sizes(shares, 0.25, costs, windows)[0]
    assert (best.n, best.best_index) == min(losses, key=losses.get)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"h": 201}, "h must be an integer from 0 to 200, not 201"),
        ({"h": -1}, "h must be an integer from 0 to 200, not -1"),
        ({"h": 0.33}, "h must be an integer from 0 to 200, not 0.33"),
        ({"n": 0}, "n must be an integer of at least 1, not 0"),
        ({"epsilon": 35}, "epsilon must be a number from 0 to 2, or an array of them, not 35"),
        ({"epsilon": [0.1, math.nan]}, "epsilon must be a number from 0 to 2, or an array of them, not nan"),
        ({"epsilon": "0.35"}, "epsilon must be a number from 0 to 2, or an array of them, not '0.35'"),
        ({"epsilon": None}, "epsilon must be a number from 0 to 2, or an array of them, not None"),
    ],
)
def test_invalid_test_parameters_are_rejected(arguments, expected_message):
    arguments = {"h": 67, "n": 200, "epsilon": 0.35} | arguments
    with pytest.raises(DriftwireError, match=re.escape(expected_message)):
        false_positive(**arguments)
    with pytest.raises(DriftwireError, match=re.escape(expected_message)):
        false_negative(**arguments, shift=0.2)


@pytest.mark.parametrize("shift", [1.5, math.nan, None, "0.2"])
def test_an_invalid_shift_is_rejected(shift):
    with pytest.raises(DriftwireError, match=f"shift must be a number from -1 to 1, not {shift!r}"):
        false_negative(67, 200, 0.35, shift)
