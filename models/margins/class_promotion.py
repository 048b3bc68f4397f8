"""Gives a code to a frequent class that first appears once all codes are assigned, as with free-text classes.

It takes the code of the rarest class, which joins `(other)`.
"""

import numpy as np

from driftwire.models.margins.categories import MAX_CLASSES
from driftwire.models.margins.detectors.class_mix import ClassMix
from driftwire.models.margins.metadata import VersionMetadata
from driftwire.models.margins.predictions import WINDOW_LENGTH, RecentPredictions
from driftwire.models.margins.state import Version
from driftwire.models.runtime.jit import jit_internal

# Occurrences in the latest window, chosen by hand. A share of 1% reaches the first once in 100,000 windows.
_MIN_COUNT = 12
_MIN_COUNT_IN_CHANGE = 3  # while `(other)` is rising, so that the incident can name the class
_MIN_CHANGE_EVIDENCE = 8.0


@jit_internal
def is_promotion_due(recent: RecentPredictions, state: ClassMix, key: np.uint32) -> bool:
    """`key` is that of the latest prediction, whose class has no code."""
    count = 0
    for index in range(WINDOW_LENGTH):
        count += recent["buffer"][index]["class_key"] == key
    is_changing = False
    for index in range(len(state["sums"])):
        is_changing |= state["sums"][index, MAX_CLASSES] > _MIN_CHANGE_EVIDENCE
    return count >= (_MIN_COUNT_IN_CHANGE if is_changing else _MIN_COUNT)


def promote_class(version: Version, metadata: VersionMetadata, name: str, alias: np.uint32) -> None:
    """`name` and `alias` are of the class of the version's latest prediction."""
    buffer, baseline = version.recent["buffer"], version.baseline
    state, committed_counts = baseline["class_mix"], baseline["committed"]["class_counts"]
    pending_counts = baseline["pending"]["class_counts"]
    key = buffer["class_key"][(version.recent["count"] - 1) % WINDOW_LENGTH]
    recent_counts = np.bincount(buffer["class_code"], minlength=MAX_CLASSES)[:MAX_CLASSES]
    code = int(np.lexsort((committed_counts[:MAX_CLASSES], recent_counts))[0])

    is_promoted = buffer["class_key"] == key
    buffer["class_code"][buffer["class_code"] == code] = MAX_CLASSES
    buffer["class_code"][is_promoted] = code
    version.category_keys["classes"][code], version.category_keys["class_aliases"][code] = key, alias
    metadata.class_names[code] = name
    for counts in (committed_counts, pending_counts, state["shares"]):
        counts[MAX_CLASSES] += counts[code]
        counts[code] = 0
    pending_counts[code] = min(is_promoted.sum(), pending_counts[MAX_CLASSES])
    pending_counts[MAX_CLASSES] -= pending_counts[code]
    state["sums"][:, code] = state["sums"][:, MAX_CLASSES]
    state["sums"][:, MAX_CLASSES] = 0
    if state["moved_code"] == code:
        state["moved_odds_ratio"] = 0
