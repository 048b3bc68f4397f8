"""The compiled loop that judges each record's time against its key's clock."""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.runtime.jit import jit_allocating, jit_internal
from driftwire.models.times import DAY, MINUTE

ADMITTED, FUTURE, STALE, BUFFERED = range(4)  # verdicts

# Kafka's default retention, so the records of a lagging partition are within it.
MAX_AGE = 7 * DAY
# These are chosen by hand.
MAX_SKEW = 15 * MINUTE  # a smaller step forward is never in doubt
_GAP_FACTOR = 20  # of the mean gap; Poisson arrivals leave a gap so long with a probability of 2e-9
_MEAN_GAP_LENGTH = 64  # records
_MIN_GAP_COUNT = 8  # before the mean gap is used
_CONFIRMING_TIME_COUNT, _CONFIRMING_DURATION = 16, MINUTE  # distinct later times, and their span
_MAX_BUFFERED_COUNT = 20_000  # rows of one key: twice the largest batched response
_RESET_DURATION, _RESET_TOLERANCE = 5 * MINUTE, MINUTE  # for stale times to keep pace with the wall clock

CLOCK = np.dtype(
    [
        ("record_count", np.int64),
        ("time", np.int64),  # the latest admitted
        ("mean_gap", np.float64),
        ("has_min_time", np.bool_),
        ("min_time", np.int64),  # an earlier record is stale; a row that `may_be_old` does not move it
        ("stale_start", np.int64),  # the wall clock since which stale records have had `stale_lag`, or zero
        ("stale_lag", np.int64),
    ],
    align=True,
)

type Integers = NDArray[np.int64]
type Booleans = NDArray[np.bool_]


@jit_allocating
def judge_times(
    clocks: NDArray[np.void],
    slots: Integers,
    times: Integers,
    may_be_old: Booleans,
    wall_time: int,
    confirmed_time: int,
) -> tuple[NDArray[np.int8], int]:
    """Return each row's verdict, and how many are not ADMITTED. A FUTURE or STALE row's time is set to its clock's.

    `wall_time` is a lower bound on the wall clock, or zero. No time up to `confirmed_time` is in doubt. A BUFFERED
    row leaves its clock unchanged, and must be judged again before the key's next rows.
    """
    verdicts, irregular_count = np.zeros(len(slots), np.int8), 0
    next_indices = refuting_indices = np.empty(0, np.int64)  # allocated at the first jump
    for index in range(len(slots)):
        clock, time = clocks[slots[index]], times[index]
        if verdicts[index] == BUFFERED:
            irregular_count += 1
            continue
        if not may_be_old[index] and _is_stale(clock, time, wall_time):
            verdicts[index], times[index] = STALE, clock["time"]
            irregular_count += 1
            continue
        if time > confirmed_time and _is_jump(clock, time, wall_time):
            if not len(next_indices):
                next_indices, refuting_indices = _link_rows(slots, len(clocks)), np.zeros(len(clocks), np.int64)
            refuting_index = refuting_indices[slots[index]]  # one search serves all the rows of a batched response
            if refuting_index <= index or times[refuting_index] >= time - MAX_SKEW:
                refuting_index = _find_refuting_row(clock, times, may_be_old, next_indices, index)
                refuting_indices[slots[index]] = refuting_index
            if refuting_index < 0:
                later_index = index
                while later_index >= 0:
                    verdicts[later_index], later_index = BUFFERED, next_indices[later_index]
                irregular_count += 1
                continue
            if refuting_index > index:
                time = times[index] = clock["time"] if clock["record_count"] else times[refuting_index]
                verdicts[index] = FUTURE
                irregular_count += 1
        _advance_clock(clock, time, may_be_old[index])
    return verdicts, irregular_count


@jit_internal
def _is_stale(clock: np.void, time: int, wall_time: int) -> bool:
    """Old times that keep pace with the wall clock, with no current ones among them, reset the clock."""
    if not clock["has_min_time"] or time >= clock["min_time"]:
        clock["stale_start"] = 0
        return False
    if not clock["stale_start"] or abs(wall_time - time - clock["stale_lag"]) > _RESET_TOLERANCE:
        clock["stale_start"], clock["stale_lag"] = wall_time, wall_time - time
    if wall_time - clock["stale_start"] < _RESET_DURATION:
        return True
    clock["record_count"], clock["has_min_time"] = 0, False
    return False


@jit_internal
def _is_jump(clock: np.void, time: int, wall_time: int) -> bool:
    is_ahead = wall_time != 0 and time > wall_time + MAX_SKEW
    if not clock["record_count"]:
        return is_ahead
    gap = time - clock["time"]
    if gap <= MAX_SKEW:
        return False
    is_unusual = clock["record_count"] > _MIN_GAP_COUNT and gap > _GAP_FACTOR * clock["mean_gap"]
    return bool(is_unusual or (is_ahead and clock["time"] <= wall_time + MAX_SKEW))


@jit_allocating
def _link_rows(slots: Integers, slot_count: int) -> Integers:
    """Return the index of the next row of each row's key, or -1."""
    next_indices, first_indices = np.empty(len(slots), np.int64), np.full(slot_count, -1, np.int64)
    for index in range(len(slots) - 1, -1, -1):
        next_indices[index], first_indices[slots[index]] = first_indices[slots[index]], index
    return next_indices


@jit_internal
def _find_refuting_row(
    clock: np.void, times: Integers, may_be_old: Booleans, next_indices: Integers, start: int
) -> int:
    """Return the first later row that is back before the jump; `start` if the jump is confirmed; or else -1."""
    latest_time, time_count, row_count, index = times[start], 0, 0, next_indices[start]
    while index >= 0:
        time = times[index]
        is_stale = clock["has_min_time"] and time < clock["min_time"]
        if time < times[start] - MAX_SKEW and not may_be_old[index] and not is_stale:
            return int(index)
        time_count += time > latest_time
        latest_time, row_count = max(latest_time, time), row_count + 1
        is_sustained = time_count >= _CONFIRMING_TIME_COUNT and latest_time - times[start] >= _CONFIRMING_DURATION
        if is_sustained or row_count >= _MAX_BUFFERED_COUNT:
            return start
        index = next_indices[index]
    return -1


@jit_internal
def _advance_clock(clock: np.void, time: int, may_be_old: bool) -> None:
    if clock["record_count"]:
        gap = max(time - clock["time"], 0)
        clock["mean_gap"] += (gap - clock["mean_gap"]) / min(clock["record_count"], _MEAN_GAP_LENGTH)
        clock["time"] += gap
    else:
        clock["time"] = time
    clock["record_count"] += 1
    if not may_be_old:
        clock["min_time"] = max(clock["min_time"], time - MAX_AGE) if clock["has_min_time"] else time - MAX_AGE
        clock["has_min_time"] = True
