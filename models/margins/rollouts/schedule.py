"""When the kernel returns to Python for a comparison. Between those checks, a comparison costs nothing."""

import numpy as np

from driftwire.models.runtime.jit import jit_internal

IDLE_CHECK_INTERVAL = 16  # predictions of the model; chosen by hand

# A zero disables its condition.
COMPARISON_SCHEDULE = np.dtype(
    [
        ("next_prediction_count", np.int64),  # these two are the version's own counts
        ("next_label_count", np.int64),
        ("max_idle_count", np.int64),  # predictions of other versions; beyond both limits, the version has stopped
        ("max_idle_time", np.int64),
    ],
    align=True,
)

type ComparisonSchedule = np.void


def reset_schedule(schedule: ComparisonSchedule, next_prediction_count: int = 0) -> None:
    schedule["next_prediction_count"] = next_prediction_count
    schedule["next_label_count"] = schedule["max_idle_count"] = schedule["max_idle_time"] = 0


@jit_internal
def is_check_due(next_count: int, count: int) -> bool:
    return 0 < next_count <= count


@jit_internal
def has_stopped(schedule: ComparisonSchedule, idle_count: int, idle_time: int) -> bool:
    return bool(0 < schedule["max_idle_count"] <= idle_count and schedule["max_idle_time"] <= idle_time)
