"""Detects a gradual change of context: a cosine distance from the anchor that stays large for several blocks."""

import numpy as np

from driftwire.models.concepts.array_types import create_record_dtype
from driftwire.models.runtime.jit import jit_internal

# These constants were chosen on the streams in docs/methods/concepts.md.
_MIN_BLOCK_COUNT = 3  # consecutive blocks at or above the threshold
_BASE_THRESHOLD, _MAX_THRESHOLD = 0.15, 0.8  # cosine distances
_MEDIAN_WEIGHT = 5  # in a corpus where all concepts drift, such as news, the threshold is higher
_BASE_MIN_EFFECT = 9  # the minimum effect at which the threshold is not scaled
_MEDIAN_STEP = 5e-4  # of the stochastic approximation of the median
_IN_CONTROL_FRACTION = 1 / 8  # of the threshold

STATE = create_record_dtype(
    anchor_distance="f8",  # at the latest block
    exceedance_count="i8",  # consecutive blocks at or above the threshold
    in_control_time="i8",  # when the distance was last small, which estimates the onset
)
CORPUS_STATE = create_record_dtype(median_anchor_distance="f8")  # shared by the corpus's concepts
type GradualChangeState = np.void
type GradualChangeCorpusState = np.void


@jit_internal
def update_state(
    state: GradualChangeState, corpus_state: GradualChangeCorpusState, distance: float, time: int, min_effect: float
) -> bool:
    """Take the concept's distance from its anchor, once for each block. Return whether to test the change now."""
    median = corpus_state["median_anchor_distance"]
    threshold = min(_MAX_THRESHOLD, (_BASE_THRESHOLD + _MEDIAN_WEIGHT * median) * min_effect / _BASE_MIN_EFFECT)
    corpus_state["median_anchor_distance"] = max(0.0, median + (_MEDIAN_STEP if distance > median else -_MEDIAN_STEP))

    state["anchor_distance"] = distance
    state["exceedance_count"] = state["exceedance_count"] + 1 if distance >= threshold else 0
    if distance < threshold * _IN_CONTROL_FRACTION:
        state["in_control_time"] = time
    return bool(state["exceedance_count"] >= _MIN_BLOCK_COUNT)


def get_evidence(state: GradualChangeState) -> float:
    """Return the latest distance from the anchor."""
    return float(state["anchor_distance"])


def reset_state(state: GradualChangeState, time: int) -> None:
    state["exceedance_count"] = 0
    state["in_control_time"] = time
