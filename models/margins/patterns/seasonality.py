"""The expected score at each hour, and the range around it that earlier cycles make normal."""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.patterns.history import HISTORY_HOURS, SCORE_UNIT, CurrentHour, HourBins
from driftwire.models.margins.patterns.periodicity import (
    DAY_HOURS,
    MAX_PERIOD,
    MIN_CALENDAR_CYCLES,
    WEEK_HOURS,
    find_cycle,
    has_structure,
)
from driftwire.models.margins.signals import SIGNAL_COUNT
from driftwire.models.runtime.jit import as_int64, jit_internal

# These are chosen on the generated patterns of `benchmarks.margins.patterns`.
TOLERANCE_FRACTION = 0.1  # of a cycle's distance from its mean, since no two cycles are alike
EDGE_STANDARD_ERRORS = 3  # a difference from an adjacent hour beyond this is allowed, for edges and daylight saving
JITTER_HOURS = 2  # how far an excursion may be from its earlier times
EXCURSION_CYCLES = 5
EXCURSION_FACTOR = 1.1

SEASONALITY_STATE = np.dtype(
    [
        ("offsets", np.float32, SIGNAL_COUNT),  # these two are for the current hour
        ("ranges", np.float32, (2, SIGNAL_COUNT)),  # how far below and above the offset a mean may be
        ("has_excursions", np.bool_),
        ("first_hour", np.int64),  # of the history
        ("periods", np.int64, SIGNAL_COUNT),  # in hours; zero without a cycle
        ("cycle_counts", np.float32, SIGNAL_COUNT),
        ("standard_errors", np.float32, SIGNAL_COUNT),
        ("amplitudes", np.float32, SIGNAL_COUNT),
        ("levels", np.float32, SIGNAL_COUNT),  # the mean offset over a cycle
        ("shapes", np.int8, (SIGNAL_COUNT, MAX_PERIOD)),  # in SCORE_UNIT, by hour since 1970 modulo the period
    ],
    align=True,
)
type SeasonalityState = np.void


@jit_internal
def set_hour(state: SeasonalityState, bins: HourBins, current: CurrentHour) -> None:
    """Compute `offsets` and `ranges` for the current hour."""
    hour, extreme_hours = current["hour"], current["extreme_hours"]
    state["has_excursions"] = False
    for signal in range(SIGNAL_COUNT):
        period, shape = max(state["periods"][signal], 1), state["shapes"][signal]
        value = SCORE_UNIT * shape[hour % period]
        state["offsets"][signal] = state["levels"][signal] + value
        for side in range(2):
            has_extremes = hour - extreme_hours[side, signal] < HISTORY_HOURS
            sign = 2 * side - 1
            adjacent = SCORE_UNIT * max(sign * shape[(hour - 1) % period], sign * shape[(hour + 1) % period])
            edge = adjacent - sign * value - EDGE_STANDARD_ERRORS * state["standard_errors"][signal]
            excursion = 0
            if has_extremes:
                excursion = max(
                    _get_repeated_excursion(bins, hour, as_int64(DAY_HOURS), side, signal),
                    _get_repeated_excursion(bins, hour, as_int64(WEEK_HOURS), side, signal),
                    _get_repeated_excursion(bins, hour, max(period, DAY_HOURS), side, signal),
                )
            state["has_excursions"] |= excursion > 0
            # A short cycle has an edge in most hours, so allowing for them would hide a lasting change.
            cycle_range = max(edge, 0.0) * (period >= DAY_HOURS) + TOLERANCE_FRACTION * abs(value)
            state["ranges"][side, signal] = max(cycle_range, EXCURSION_FACTOR * SCORE_UNIT * excursion)


@jit_internal
def _get_repeated_excursion(bins: HourBins, hour: int, lag: int, side: int, signal: int) -> int:
    """Return the largest excursion that occurred at two of the last few multiples of `lag` hours before `hour`."""
    largest = second_largest = 0
    for multiple in range(1, min(EXCURSION_CYCLES, (HISTORY_HOURS - JITTER_HOURS) // lag) + 1):
        excursion = _get_excursion(bins, hour - multiple * lag, side, signal)
        largest, second_largest = max(largest, excursion), max(second_largest, min(largest, excursion))
    return second_largest


@jit_internal
def _get_excursion(bins: HourBins, hour: int, side: int, signal: int) -> int:
    largest = 0
    for nearby_hour in range(hour - JITTER_HOURS, hour + JITTER_HOURS + 1):
        largest = max(largest, bins[nearby_hour % HISTORY_HOURS]["extremes"][side, signal])
    return largest


def fit_seasonality(state: SeasonalityState, bins: HourBins, hour: int) -> None:
    """Fit each signal's cycle to the hours before `hour`."""
    hours = np.arange(hour + 1 - HISTORY_HOURS, hour)
    history = bins[hours % HISTORY_HOURS]
    observed = history[history["count"].cumsum() > 0]
    if not len(observed):
        return
    means, counts = SCORE_UNIT * observed["means"], observed["count"].astype(np.float64)
    is_testable = MIN_CALENDAR_CYCLES * state["periods"] <= len(observed)  # a known cycle outlasts a long outage
    for signal in np.flatnonzero((has_structure(means, counts) | (state["periods"] > 0)) & is_testable).tolist():
        cycle = find_cycle(means[:, signal], counts, int(state["periods"][signal]))
        previous_offsets = _get_offsets(state, signal, hours)
        weights = history["baseline_weight"] + 1e-6
        state["periods"][signal] = state["shapes"][signal] = state["levels"][signal] = state["amplitudes"][signal] = 0
        if cycle:
            period = state["periods"][signal] = len(cycle.shape)
            state["shapes"][signal, hours[-period:] % period] = np.rint(cycle.shape / SCORE_UNIT).clip(-127, 127)
            state["cycle_counts"][signal], state["standard_errors"][signal] = cycle.cycle_count, cycle.standard_error
            state["amplitudes"][signal] = np.ptp(cycle.shape)
            weights *= np.pad(cycle.inliers, (len(hours) - len(cycle.inliers), 0), constant_values=True) + 1e-6
        # The baseline is a mean of scores less their offsets, so the offsets of its hours must keep their mean.
        state["levels"][signal] = np.average(
            np.subtract(previous_offsets, _get_offsets(state, signal, hours)), weights=weights
        )


def _get_offsets(state: SeasonalityState, signal: int, hours: NDArray[np.int64]) -> NDArray[np.float64]:
    values = state["shapes"][signal, hours % max(state["periods"][signal], 1)]
    return np.asarray(SCORE_UNIT * values + state["levels"][signal], np.float64)
