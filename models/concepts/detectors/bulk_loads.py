"""Detects a bulk load: many near-identical documents at once, as when a site publishes a page for every county.

Such documents count in the paper's scores. The other detectors skip them, since they would dominate the baselines.
"""

import numpy as np

from driftwire.models.concepts.array_types import create_record_dtype
from driftwire.models.concepts.history import History
from driftwire.models.runtime.jit import jit_internal

# These constants were chosen on the streams in docs/methods/concepts.md.
MIN_REPORTED_SIZE = 100  # documents, from which a load is an incident
_MIN_RATE_RATIO = 20  # a near-duplicate arrives at this multiple of the baseline rate,
_MIN_REPEATED_SHARE = 0.5  # and has this share of its concepts in common
_LOOKBACK_SIZE = 3  # with this many preceding documents
_STREAK_THRESHOLD, _MAX_STREAK = 5, 20
_MAX_BASELINE_DUPLICATE_SHARE = 0.25  # with coarse timestamps and few tags, near-duplicates are normal
_BASELINE_SIZE = 5000  # documents in the moving averages
_LOAD_WEIGHT_DIVISOR = 20  # a document in a load has this much less weight in them

STATE = create_record_dtype(
    baseline_interval="f8",  # the mean event time between documents
    baseline_duplicate_share="f8",  # the share of documents that are near-duplicates
    duplicate_streak="i8",  # rises with each near-duplicate, and falls with each other document
    load_size="i8",  # documents in the current load
)
type BulkLoadState = np.void


@jit_internal
def update_state(state: BulkLoadState, history: History, document: int, interval: int, document_count: int) -> bool:
    """Take the corpus's document number `document_count`. Return whether it belongs to a bulk load.

    `document` is its index in `history`, and `interval` is the event time since the previous document.
    """
    first_mention, end_mention = history.offsets[document], history.offsets[document + 1]
    if first_mention == end_mention:
        return False
    is_rapid = interval * _MIN_RATE_RATIO <= state["baseline_interval"]
    min_repeated_count = _MIN_REPEATED_SHARE * (end_mention - first_mention)
    is_duplicate = is_rapid and _count_repeated_concepts(history, document) >= min_repeated_count

    streak = max(0, min(_MAX_STREAK, state["duplicate_streak"] + (1 if is_duplicate else -1)))
    is_bulk_load = (
        is_duplicate
        and streak > _STREAK_THRESHOLD
        and state["baseline_duplicate_share"] < _MAX_BASELINE_DUPLICATE_SHARE
    )
    state["duplicate_streak"] = streak
    state["load_size"] = state["load_size"] + is_bulk_load if streak else 0

    weight = max(1 / document_count, 1 / _BASELINE_SIZE) / (_LOAD_WEIGHT_DIVISOR if is_bulk_load else 1)
    state["baseline_interval"] += weight * (interval - state["baseline_interval"])
    state["baseline_duplicate_share"] += weight * (is_duplicate - state["baseline_duplicate_share"])
    return bool(is_bulk_load)


@jit_internal
def _count_repeated_concepts(history: History, document: int) -> int:
    offsets, repeated_count = history.offsets, 0
    earlier_ids = history.concept_ids[offsets[max(0, document - _LOOKBACK_SIZE)] : offsets[document]]
    for concept_id in history.concept_ids[offsets[document] : offsets[document + 1]]:
        is_repeated = False
        for index in range(len(earlier_ids)):  # vectorised
            is_repeated |= earlier_ids[index] == concept_id
        repeated_count += is_repeated
    return repeated_count


def count_undecided_documents(state: BulkLoadState) -> int:
    """Return about how many of the latest documents may be the start of a load that is not recognised yet."""
    may_become_load = not state["load_size"] and state["baseline_duplicate_share"] < _MAX_BASELINE_DUPLICATE_SHARE
    return int(state["duplicate_streak"]) if may_become_load else 0


def get_evidence(state: BulkLoadState) -> int:
    """Return the number of documents in the current load; 0 if there is none."""
    return int(state["load_size"])
