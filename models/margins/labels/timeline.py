"""The approximate event time of each of a version's predictions, from its index, in constant memory.

Storing a time with each retained id would enlarge the join by a third. Instead, this keeps the times of some
predictions, at intervals proportional to their age, and interpolates between them.
"""

import numpy as np

from driftwire.models.margins.predictions import WINDOW_LENGTH, RecentPredictions
from driftwire.models.runtime.jit import jit_internal
from driftwire.models.times import SECOND

# These are chosen by hand.
_MAX_LENGTH, _COMPACTED_LENGTH = 192, 128
_MIN_TOLERANCE = 1 / 16  # the interval between two points, as a share of their age
_TOLERANCE_GROWTH = 1.4  # per pass, until a full timeline is down to _COMPACTED_LENGTH
_RESOLUTION = SECOND  # an interval that is tolerated at any age

TIMELINE = np.dtype(
    [("length", np.int64), ("indices", np.int64, _MAX_LENGTH), ("times", np.int64, _MAX_LENGTH)],  # both ascending
    align=True,
)

type Timeline = np.void


@jit_internal
def add_window(timeline: Timeline, recent: RecentPredictions, time: int) -> None:
    """Add the predictions in `recent`, whose count must be a multiple of WINDOW_LENGTH. `time` is the present."""
    first_index = recent["count"] - WINDOW_LENGTH
    for offset in range(WINDOW_LENGTH):
        if timeline["length"] == _MAX_LENGTH:
            _compact(timeline, time)
        _append_point(timeline, first_index + offset, recent["buffer"][offset]["time"], time, _MIN_TOLERANCE)


@jit_internal
def estimate_time(timeline: Timeline, recent: RecentPredictions, index: int, first_time: int, last_time: int) -> int:
    """Return the time of prediction `index`, from zero. The last two arguments are the version's extreme times."""
    if index >= recent["count"] - WINDOW_LENGTH:
        return int(recent["buffer"][index % WINDOW_LENGTH]["time"])
    start_index, start_time, end_index, end_time = 0, first_time, recent["count"] - 1, last_time
    low, high = 0, timeline["length"]
    while low < high:
        middle = (low + high) // 2
        if timeline["indices"][middle] <= index:
            low, start_index, start_time = middle + 1, timeline["indices"][middle], timeline["times"][middle]
        else:
            high, end_index, end_time = middle, timeline["indices"][middle], timeline["times"][middle]
    fraction = (index - start_index) / (end_index - start_index)
    return start_time + int((end_time - start_time) * fraction)


@jit_internal
def _append_point(timeline: Timeline, index: int, point_time: int, time: int, tolerance: float) -> None:
    """The point replaces the last one, if the interval that results is within `tolerance` times its age."""
    length, times = timeline["length"], timeline["times"]
    if length:
        point_time = max(point_time, times[length - 1])  # a late record
    if length >= 2 and point_time - times[length - 2] <= _RESOLUTION + tolerance * (time - point_time):
        length -= 1
    timeline["indices"][length], times[length] = index, point_time
    timeline["length"] = length + 1


@jit_internal
def _compact(timeline: Timeline, time: int) -> None:
    tolerance = _MIN_TOLERANCE
    while timeline["length"] > _COMPACTED_LENGTH:
        length = timeline["length"]
        timeline["length"] = 0
        time = max(time, timeline["times"][length - 1])  # so that no age is negative, and the loop ends
        for point in range(length):
            _append_point(timeline, timeline["indices"][point], timeline["times"][point], time, tolerance)
        tolerance *= _TOLERANCE_GROWTH
