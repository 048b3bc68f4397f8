"""Learns how the bursts of a batch job differ from the traffic around them, on any schedule.

The difference is measured against the other traffic of the same period, so a change that moves both teaches
nothing. It is allowed once two separate periods have shown it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.signals import CONFIDENCE, SIGNAL_COUNT, SPREAD, SignalVector
from driftwire.models.runtime.jit import jit_internal
from driftwire.models.times import DAY, HOUR

# These are chosen on the generated patterns of `benchmarks.margins.patterns`.
# A period of observation starts with a burst. It ends when it has enough other records, or earlier at the next burst.
MIN_BURST_COUNT = 12
MIN_PERIOD = HOUR
MIN_BACKGROUND_COUNT, FULL_BACKGROUND_COUNT = 100, 400
MIN_STANDARD_ERRORS = 3  # for a period's difference to count
TOLERANCE_STANDARD_ERRORS, TOLERANCE_FACTOR = 2, 1.1  # no two runs of a job are alike
SPREAD_FACTOR = 0.8  # of the allowed difference in confidence
MEMORY = 70 * DAY  # a monthly job runs twice in this time

BELOW, ABOVE = range(2)  # indices of a side

BATCH_JOB_STATE = np.dtype(
    [
        ("has_jobs", np.bool_),
        ("run_count", np.int64),  # of the current burst
        ("run_sums", np.float32, SIGNAL_COUNT),
        ("period_start_time", np.int64),
        ("burst_count", np.int64),
        ("background_count", np.int64),
        ("burst_sums", np.float64, SIGNAL_COUNT),
        ("background_sums", np.float64, SIGNAL_COUNT),
        # By side, then signal: the two largest recent differences. The second is the allowed one.
        ("differences", np.float32, (2, SIGNAL_COUNT, 2)),
        ("difference_times", np.int64, (2, SIGNAL_COUNT, 2)),
    ],
    align=True,
)
type BatchJobState = np.void


@jit_internal
def add_burst_record(
    state: BatchJobState,
    time: int,
    scores: SignalVector,
    mean: SignalVector,
    level: SignalVector,
    offsets: SignalVector,
) -> bool:
    """Add to `offsets` the part of the burst's deviation from `level + offsets` that known jobs explain.

    Return whether the previous period is complete, after which the caller must call `end_period`.
    """
    state["run_count"] += 1
    is_confirmed = state["run_count"] == MIN_BURST_COUNT
    if is_confirmed and not state["burst_count"]:
        state["period_start_time"] = time
    for signal in range(SIGNAL_COUNT):
        deviation = scores[signal] - mean[signal] - offsets[signal]
        state["run_sums"][signal] += deviation
        lowest, highest = -state["differences"][BELOW, signal, 1], state["differences"][ABOVE, signal, 1]
        if signal == SPREAD:  # ranks far from the median have a high spread score
            allowance = max(state["differences"][BELOW, CONFIDENCE, 1], state["differences"][ABOVE, CONFIDENCE, 1])
            highest = max(highest, SPREAD_FACTOR * allowance)
        difference = state["run_sums"][signal] / state["run_count"] + mean[signal] - level[signal]
        offsets[signal] += min(max(difference, lowest), highest)
        if state["run_count"] >= MIN_BURST_COUNT:
            state["burst_sums"][signal] += state["run_sums"][signal] if is_confirmed else deviation
    if state["run_count"] >= MIN_BURST_COUNT:
        state["burst_count"] += MIN_BURST_COUNT if is_confirmed else 1
    return state["run_count"] == MIN_BURST_COUNT - 1 and _can_end_period(state, time)


@jit_internal
def end_burst(state: BatchJobState) -> None:
    if state["run_count"]:
        state["run_count"] = 0
        for signal in range(SIGNAL_COUNT):
            state["run_sums"][signal] = 0


@jit_internal
def add_background_record(
    state: BatchJobState, time: int, scores: SignalVector, mean: SignalVector, offsets: SignalVector
) -> bool:
    """Return whether this record completes a period, after which the caller must call `end_period`."""
    if not state["burst_count"]:
        return False
    state["background_count"] += 1
    for signal in range(SIGNAL_COUNT):
        state["background_sums"][signal] += scores[signal] - mean[signal] - offsets[signal]
    return _can_end_period(state, time) and state["background_count"] >= FULL_BACKGROUND_COUNT


@jit_internal
def _can_end_period(state: BatchJobState, time: int) -> bool:
    return bool(state["background_count"] >= MIN_BACKGROUND_COUNT and time - state["period_start_time"] >= MIN_PERIOD)


def get_period_means(state: BatchJobState) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the mean scores of the period's bursts, and of its other records."""
    return state["burst_sums"] / state["burst_count"], state["background_sums"] / state["background_count"]


def end_period(state: BatchJobState, time: int) -> None:
    burst_means, background_means = get_period_means(state)
    standard_error = math.sqrt(1 / state["burst_count"] + 1 / state["background_count"])
    sizes = np.outer([-1, 1], burst_means - background_means)
    allowances = (TOLERANCE_FACTOR * sizes + TOLERANCE_STANDARD_ERRORS * standard_error) * (
        sizes > MIN_STANDARD_ERRORS * standard_error
    )
    retained = state["differences"] * (time - state["difference_times"] < MEMORY)
    candidates = np.dstack([allowances, retained])
    times = np.dstack([np.full(allowances.shape, time), state["difference_times"]])
    largest = np.argsort(-candidates, kind="stable")[..., :2]
    state["differences"] = np.take_along_axis(candidates, largest, -1)
    state["difference_times"] = np.take_along_axis(times, largest, -1)
    state["has_jobs"] = state["differences"][..., 1].any()
    clear_period(state)


def clear_period(state: BatchJobState) -> None:
    state["burst_count"] = state["background_count"] = state["burst_sums"] = state["background_sums"] = 0
