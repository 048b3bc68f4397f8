"""Detects a neighbour that is frequent in a concept's latest block and rare in its reference.

That alone is no incident. The same new neighbour in many concepts is one: see `incidents.causes`.
"""

from driftwire.models.concepts.accumulator import NEWER, REFERENCE, SparseAccumulator
from driftwire.models.concepts.array_types import NO_INDEX
from driftwire.models.concepts.profiles import BLOCK_SIZE
from driftwire.models.runtime.jit import as_int64, jit_internal

# These constants were chosen on the streams in docs/methods/concepts.md.
_MIN_SHARE = 0.3  # of the block's samples
_MIN_SHARE_RATIO = 6  # the share of the block over the share of the reference


@jit_internal
def find_new_neighbour(accumulator: SparseAccumulator, row_count: int, reference_size: float) -> int:
    """Return the id of the most frequent new neighbour in the block in the NEWER column, or NO_INDEX."""
    counts = accumulator.counts
    neighbour_id, max_count = NO_INDEX, _MIN_SHARE * BLOCK_SIZE
    for row in range(row_count):
        count = counts[NEWER, row]
        if count > max_count and count / BLOCK_SIZE > _MIN_SHARE_RATIO * counts[REFERENCE, row] / reference_size:
            neighbour_id, max_count = as_int64(accumulator.concept_ids[row]), count
    return neighbour_id
