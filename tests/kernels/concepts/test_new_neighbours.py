import pytest

from driftwire.models.concepts.accumulator import NEWER, REFERENCE
from driftwire.models.concepts.array_types import NO_INDEX
from driftwire.models.concepts.detectors.new_neighbours import find_new_neighbour
from tests.kernels.concepts.builders import build_accumulator


@pytest.mark.parametrize(
    ("block_counts", "reference_counts", "expected"),
    [
        ([15], [0], NO_INDEX),  # 30% of a block of 50
        ([16], [0], 0),
        ([30], [99], 0),  # 60% against 9.9%
        ([30], [101], NO_INDEX),
        ([20, 50, 40, 25], [0, 900, 10, 0], 2),
    ],
)
def test_the_result_is_the_most_frequent_neighbour_that_was_rare(block_counts, reference_counts, expected):
    accumulator = build_accumulator({NEWER: block_counts, REFERENCE: reference_counts})
    assert find_new_neighbour(accumulator, len(block_counts), 1000.0) == expected
