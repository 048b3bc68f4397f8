import numpy as np
import pytest

from driftwire.models.concepts.array_types import NO_INDEX
from driftwire.models.concepts.detectors import renames
from driftwire.models.concepts.layout import CORPUS, PROFILE
from driftwire.models.concepts.profiles import ProfileTable
from tests.kernels.concepts.builders import build_corpus, create_record, is_clear


def test_the_state_starts_from_the_gaps_between_samples():
    state, samples = create_record(renames.STATE), np.array([21, 20, 9, 2])
    renames.initialize_state(state, samples, 1000)
    renames.update_mean_gap(state, samples)
    assert state[["first_clock", "last_clock", "max_gap", "mean_gap"]].tolist() == (981, 1000, 11, 20 / 4)


@pytest.mark.parametrize(
    ("gap", "expected"), [(5, 105 + 10 * 4), (80, 180 + 100), (120, 220 + 150), (121, renames.NO_DEADLINE)]
)
def test_the_deadline_allows_for_the_mean_and_the_longest_gap(gap, expected):
    state = create_record(renames.STATE, mean_gap=4, max_gap=8, last_clock=100)
    assert renames.update_state(state, 100 + gap) == expected


def test_searches_are_due_at_doubling_sample_counts():
    assert [count for count in range(1, 2000) if renames.is_search_due(count)] == [10, 20, 40, 80, 160, 320]


@pytest.mark.parametrize(
    ("samples", "first_clock", "expected"),
    [
        pytest.param(range(1010, 1201, 10), 0, 20, id="the same rate"),
        pytest.param([*range(500, 1000, 50), *range(1010, 1201, 10)], 0, 20, id="some earlier use"),
        pytest.param(range(1002, 1201, 2), 0, 0, id="five times the rate"),
        pytest.param([*range(100, 1000, 50), *range(1025, 1201, 25)], 0, 0, id="too few samples since"),
        pytest.param([*range(0, 1000, 10), *range(1010, 1201, 10)], 0, 0, id="an established concept"),
        pytest.param(range(1050, 1201, 10), 0, 0, id="a delay beyond the longest gap"),
        pytest.param(range(1010, 1201, 10), 900, 0, id="silent for longer than it was active"),
    ],
)
def test_the_timing_of_a_takeover(samples, first_clock, expected):
    """The old concept had a sample every 10 documents until 1000, and it is now 1200."""
    state = create_record(renames.STATE, mean_gap=10, max_gap=30, first_clock=first_clock, last_clock=1000)
    assert renames.count_takeover_samples(state, np.array(samples[::-1]), len(samples), 1200, 0) == expected


@pytest.mark.parametrize(
    ("deadlines", "new_neighbours", "expected"),
    [
        pytest.param([110, 110], [4, 5], 1, id="the nearer of two contexts"),
        pytest.param([110, 120], [4, 5], 0, id="the only stopped concept"),
        pytest.param([120, 120], [4, 5], NO_INDEX, id="no stopped concept"),
        pytest.param([110, 110], [4, 7], NO_INDEX, id="another context"),
    ],
)
def test_the_predecessor_is_the_stopped_concept_with_the_nearest_context(deadlines, new_neighbours, expected):
    """Concepts 0 and 1 are in the first 100 documents, and concept 2 is in the next 20."""
    history, concepts, accumulator = build_corpus([[0, 1, 4, 5]] * 100 + [[2, *new_neighbours]] * 20)
    records = np.zeros(2, PROFILE)
    records["concept_id"] = 0, 1
    records["baselines"] = create_record(PROFILE["baselines"], neighbour_count=2, reference_size=100)
    records["renames"] = create_record(renames.STATE, mean_gap=1, max_gap=1, last_clock=100)
    counts = np.array([[[100, 60], [0, 0]], [[100, 100], [0, 0]]], np.float32)
    profiles = ProfileTable(records, np.array([[4, 5], [4, 5]], np.uint32), counts, np.array(deadlines))
    corpus = create_record(CORPUS, document_count=120, history_length=120, profile_count=2)
    assert renames.find_predecessor(corpus, history, profiles, accumulator, 2, concepts[2]) == expected
    assert is_clear(accumulator)
