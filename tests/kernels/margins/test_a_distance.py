import math

import numpy as np
import pytest

from driftwire.models.margins.detectors import a_distance


def create_state(window_length, tile_count, tiling):
    state = np.zeros(1, a_distance.A_DISTANCE_STATE)[0]
    a_distance.configure(state, window_length, tile_count, tiling)
    return state, np.zeros(window_length, np.float32)


def add_values(state, window, values):
    distances = []
    for value in values:
        if a_distance.update(state, window, np.float32(value)):
            a_distance.fit_tiles(state, window)
        distances.append(a_distance.get_evidence(state))
    return distances


def test_the_distance_is_twice_the_largest_difference_in_shares():
    state, window = create_state(4, 2, "quantile")
    # The edge is 2.5. The upper tile holds 2 of the first window, and then 3, 4, 4 and 3.
    assert add_values(state, window, [1, 2, 3, 4, 9, 9, 9, 0]) == [0, 0, 0, 0, 0.5, 1, 1, 0.5]


def test_a_reset_takes_a_new_first_window():
    state, window = create_state(4, 2, "uniform")
    add_values(state, window, [1, 2, 3, 4, 9, 9])
    a_distance.reset(state)
    assert not a_distance.has_first_window(state)
    assert add_values(state, window, [10, 30, 10, 30, 25]) == [0, 0, 0, 0, 0.5]


def test_only_a_changed_parameter_resets_the_detector():
    state, window = create_state(4, 2, "quantile")
    add_values(state, window, [1, 2, 3, 4, 9])
    a_distance.configure(state, 4, 2, "quantile")
    assert a_distance.get_evidence(state) == 0.5
    a_distance.configure(state, 4, 3, "quantile")
    assert a_distance.get_evidence(state) == 0


def test_tile_edges_are_quantiles_or_evenly_spaced():
    values = np.random.default_rng(0).exponential(size=101)
    assert a_distance.compute_tile_edges(values, 4) == pytest.approx(np.quantile(values, [0.25, 0.5, 0.75]))
    assert a_distance.compute_tile_edges([0, 1, 8], 4, "uniform").tolist() == [2, 4, 6]


def test_the_threshold_is_a_normal_tail_bound():
    state, _ = create_state(200, 4, "quantile")
    standard_deviation = 2 * math.sqrt(2 * 0.25 * 0.75 / 200 * 1.5)
    assert a_distance.compute_threshold(state, 11.0, 1.5) == pytest.approx(4 * standard_deviation)  # 4²/2 = 11 - 3
