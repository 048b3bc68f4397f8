import numpy as np
import pytest

from driftwire.models.concepts.detectors.gradual_change import (
    CORPUS_STATE,
    STATE,
    get_evidence,
    reset_state,
    update_state,
)
from tests.kernels.concepts.builders import create_record


def find_signals(state, distances, median=0.0, min_effect=9.0):
    """Return the indices, which are also the times, at which the detector signals. The median is held constant."""
    return [
        time
        for time, distance in enumerate(distances)
        if update_state(state, create_record(CORPUS_STATE, median_anchor_distance=median), distance, time, min_effect)
    ]


def test_three_consecutive_exceedances_signal():
    state = create_record(STATE)
    assert find_signals(state, [0.01, 0.018, 0.2, 0.2, 0.1, 0.2, 0.2, 0.2, 0.3]) == [7, 8]
    assert get_evidence(state) == 0.3
    assert state["in_control_time"] == 1  # the last distance below 0.15 / 8


@pytest.mark.parametrize(
    ("median", "min_effect", "threshold"), [(0.0, 9.0, 0.15), (0.05, 9.0, 0.4), (0.05, 4.5, 0.2), (0.5, 9.0, 0.8)]
)
def test_the_threshold_rises_with_the_median_and_the_minimum_effect(median, min_effect, threshold):
    assert find_signals(create_record(STATE), [threshold - 1e-6] * 3, median, min_effect) == []
    assert find_signals(create_record(STATE), [threshold + 1e-6] * 3, median, min_effect) == [2]


def test_the_corpus_state_converges_to_the_median_distance():
    state, corpus_state = create_record(STATE), create_record(CORPUS_STATE)
    distances = np.random.default_rng(0).exponential(0.1, 5000)
    for distance in distances.tolist():
        update_state(state, corpus_state, distance, 0, 9.0)
    assert corpus_state["median_anchor_distance"] == pytest.approx(np.median(distances), abs=0.015)


def test_a_reset_discards_the_exceedances():
    state = create_record(STATE)
    find_signals(state, [0.5, 0.5])
    reset_state(state, 77)
    assert find_signals(state, [0.5, 0.5, 0.5]) == [2]
    assert state["in_control_time"] == 77
