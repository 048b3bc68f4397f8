"""Decides for how long each prediction is retained for its label: one horizon, or more for a sample of ids.

An id's hash gives it a priority, uniform between 0 and 1, and its lifetime is `budget / priority` horizons. So a
share `budget / n` of predictions lasts for n horizons, whatever they predicted, and the sample's size is only
logarithmic in the traffic. The budget is small, except at the ages at which the model's labels have arrived.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.runtime.hashing import hash_strings
from driftwire.models.runtime.jit import as_int64, jit_internal

MAX_LIFETIME = 1 << 19  # horizons; by default, 120 days at 1,000 predictions a second
_PRIORITY_COUNT = 1 << 32  # priorities are a hash's low bits, since hash tables use the high ones

# These are chosen by hand.
LABELLED_BUDGET = 2.0
MIN_BUDGET = 1 / 16  # enough to discover the delay of the first labels
_INITIAL_BUDGET = 1 / 2  # of a version's first predictions, whose labels become its baseline accuracy
_INITIAL_HORIZON_COUNT = 4
_AGE_HEADROOM = 2  # for growth in traffic or delay

# What a model's labels have shown about their delays. Those past `max_label_delay` count too, or they
# could not be told from labels with wrong ids.
LABEL_DELAYS = np.dtype(
    [
        ("labelled_lifetime", np.int64),  # horizons up to which LABELLED_BUDGET applies; zero or a power of two
        ("required_lifetime", np.int64),  # horizons that the oldest prediction found needed; zero if none
        ("longest_delay", np.int64),  # in event time
        ("settling_time", np.int64),  # from which labels are for predictions sampled under `labelled_lifetime`
    ],
    align=True,
)

type LabelDelays = np.void


def compute_priorities(ids: pa.Array) -> NDArray[np.float64]:
    """Return each id's priority. The ids with the lowest are a random sample, and are retained the longest."""
    return (hash_strings(ids) % _PRIORITY_COUNT + 1) / _PRIORITY_COUNT


@jit_internal
def compute_lifetime(delays: LabelDelays, id_hash: np.uint64, prediction_count: int, horizon: int) -> int:
    """Return the horizons for which to retain a version's latest prediction, from 1 to MAX_LIFETIME."""
    priority = _get_priority(id_hash)
    budget = _INITIAL_BUDGET if prediction_count <= _INITIAL_HORIZON_COUNT * horizon else MIN_BUDGET
    if delays["labelled_lifetime"] <= 1 and 2 * priority > budget:  # the usual case needs no division
        return 1
    lifetime = max(budget / priority, min(LABELLED_BUDGET / priority, float(delays["labelled_lifetime"])))
    return min(max(int(lifetime), 1), MAX_LIFETIME)


@jit_internal
def record_delay(delays: LabelDelays, age: int, delay: int, time: int, horizon: int) -> bool:
    """Take a label that came `age` predictions after its own. Return whether that is far later than any before."""
    previous_lifetime = delays["required_lifetime"]
    delays["required_lifetime"] = max(previous_lifetime, age // horizon + 1)
    delays["longest_delay"] = max(delays["longest_delay"], delay)
    while delays["labelled_lifetime"] * horizon <= _AGE_HEADROOM * age:
        delays["labelled_lifetime"] = max(2 * delays["labelled_lifetime"], 1)
        delays["settling_time"] = time + delays["longest_delay"]
    return bool(delays["required_lifetime"] >= 2 * max(previous_lifetime, 1))


@jit_internal
def is_in_sample(delays: LabelDelays, id_hash: np.uint64, prediction_count: int, time: int, horizon: int) -> bool:
    """Return whether a prediction with this id would still be retained, at the delays of the model's labels.

    Until a label has found its prediction, it may be for the first of the model's `prediction_count`.
    """
    lifetime = delays["required_lifetime"] or max(prediction_count - 1, 0) // horizon + 1
    is_settled = delays["required_lifetime"] > 0 and time > delays["settling_time"]
    return bool(lifetime == 1 or _get_priority(id_hash) * lifetime <= (LABELLED_BUDGET if is_settled else MIN_BUDGET))


@jit_internal
def _get_priority(id_hash: np.uint64) -> float:
    return (as_int64(id_hash) % _PRIORITY_COUNT + 1) / _PRIORITY_COUNT
