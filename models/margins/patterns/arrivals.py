"""Recognises bursts: predictions that arrive far faster than the version's long-run rate."""

import numpy as np

from driftwire.models.runtime.jit import jit_internal
from driftwire.models.times import DAY

RATE_MEMORY = 14 * DAY  # two weeks, so that the rate averages over weekends
MAX_GAP = DAY  # a longer gap is an outage or a wrong timestamp, and must not lower the rate further

# A burst is a short run at a very high rate, or a longer run at a lower one. Poisson arrivals meet the first
# condition at 0.7% of records, and the second at 0.02%.
SHORT_RUN_LENGTH, SHORT_RUN_RATE_FACTOR = 3, 8
LONG_RUN_LENGTH, LONG_RUN_RATE_FACTOR = 15, 3
MIN_GAP_RATE_FACTOR = 2  # a record after a longer gap is not in the burst, however fast the run before it was
_TIME_COUNT = 16  # a power of two above LONG_RUN_LENGTH

ARRIVAL_STATE = np.dtype(
    [
        ("record_count", np.int64),
        ("decayed_elapsed", np.float64),  # these three are halved together
        ("decayed_count", np.float64),
        ("decayed_burst_count", np.float64),
        ("mean_gap", np.float64),
        ("is_fast_run", np.bool_),
        ("times", np.int64, _TIME_COUNT),  # a ring buffer
    ],
    align=True,
)
type ArrivalState = np.void


@jit_internal
def update_arrivals(state: ArrivalState, time: int) -> bool:
    """Take the next event time, which never decreases. Return whether its record is part of a burst."""
    index, times = state["record_count"], state["times"]
    gap = time - times[(index - 1) % _TIME_COUNT] if index else 0
    times[index % _TIME_COUNT] = time
    state["record_count"] += 1
    state["decayed_elapsed"] += min(gap, MAX_GAP)
    state["decayed_count"] += 1
    state["mean_gap"] = mean_gap = state["decayed_elapsed"] / state["decayed_count"]
    short_span = time - times[(index - SHORT_RUN_LENGTH) % _TIME_COUNT]
    long_span = time - times[(index - LONG_RUN_LENGTH) % _TIME_COUNT]
    state["is_fast_run"] = index >= LONG_RUN_LENGTH and (
        short_span * SHORT_RUN_RATE_FACTOR < SHORT_RUN_LENGTH * mean_gap
        or long_span * LONG_RUN_RATE_FACTOR < LONG_RUN_LENGTH * mean_gap
    )
    is_burst: bool = state["is_fast_run"] and gap * MIN_GAP_RATE_FACTOR < mean_gap
    state["decayed_burst_count"] += is_burst
    if state["decayed_elapsed"] > RATE_MEMORY:
        state["decayed_elapsed"] /= 2
        state["decayed_count"] /= 2
        state["decayed_burst_count"] /= 2
    return is_burst
