"""Removes a version's recurring patterns from each prediction's scores, and learns them from those scores."""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins import actions
from driftwire.models.margins.patterns import batch_jobs, history
from driftwire.models.margins.patterns.arrivals import ARRIVAL_STATE, LONG_RUN_RATE_FACTOR
from driftwire.models.margins.patterns.history import History
from driftwire.models.margins.patterns.near_duplicates import NEAR_DUPLICATE_STATE
from driftwire.models.margins.patterns.periodicity import DAY_HOURS, WEEK_HOURS
from driftwire.models.margins.patterns.seasonality import SEASONALITY_STATE, fit_seasonality, set_hour
from driftwire.models.margins.signals import CONFIDENCE, SIGNAL_COUNT, SignalVector
from driftwire.models.runtime.jit import jit_internal, jit_kernel
from driftwire.models.runtime.state import clear_record
from driftwire.models.times import HOUR

# These are chosen by hand.
_FIRST_FIT_HOURS = 2 * DAY_HOURS
_FITS_PER_AGE = 5  # without incidents, the history grows by a fifth between fits
_BIAS_TOLERANCE_FACTOR = 1.25
_MAX_BURST_SHARE = 0.95  # if more of the traffic comes in bursts, they are the traffic, and its cycles are theirs

PATTERN_STATE = np.dtype(
    [
        ("offsets", np.float32, SIGNAL_COUNT),  # that were subtracted from the latest scores
        ("is_batch_record", np.bool_),  # the latest record may be from a known job
        ("has_had_incident", np.bool_),  # since the last fit
        ("last_fit_hour", np.int64),
        ("warmup_gap", np.float64),  # the mean time between the warm-up's records
        ("baseline_count", np.float64),  # of the records that the baseline has taken,
        ("baseline_burst_count", np.float64),  # and of those that came in bursts
        ("arrivals", ARRIVAL_STATE),
        ("near_duplicates", NEAR_DUPLICATE_STATE),
        ("current_hour", history.CURRENT_HOUR),
        ("batch_jobs", batch_jobs.BATCH_JOB_STATE),
        ("seasonality", SEASONALITY_STATE),
    ],
    align=True,
)

type PatternState = np.void


@jit_internal
def advance_hour(state: PatternState, stored: History, hour: int, inflation: SignalVector) -> int:
    """Start `hour`, which follows the current one. Return the actions that are due."""
    current, seasonality = state["current_hour"], state["seasonality"]
    if current["has_started"]:
        history.end_block(current, stored["bins"], inflation)
        history.start_hour(current, stored["bins"], hour)
    else:  # a migrated state has a history already
        current["has_started"], current["hour"] = True, hour
        seasonality["first_hour"] = hour - history.count_stored_hours(stored["bins"], hour)
    set_hour(seasonality, stored["bins"], current)
    age = hour - seasonality["first_hour"]
    interval = DAY_HOURS if state["has_had_incident"] else min(max(age // _FITS_PER_AGE, DAY_HOURS), 2 * WEEK_HOURS)
    return actions.FIT_SEASONALITY * bool(age >= _FIRST_FIT_HOURS and hour - state["last_fit_hour"] >= interval)


@jit_internal
def adjust_scores(
    state: PatternState,
    stored: History,
    time: int,
    scores: SignalVector,
    mean: SignalVector,
    level: SignalVector,
    inflation: SignalVector,
    is_burst: bool,
) -> int:
    """Subtract from `scores` what the patterns explain, and return the actions that are due.

    `mean` is the baseline's. `level` is the mean that the stream has at present, which a lasting change moves.
    """
    current, jobs, offsets, arrivals = state["current_hour"], state["batch_jobs"], state["offsets"], state["arrivals"]
    for signal in range(SIGNAL_COUNT):
        offsets[signal] = state["seasonality"]["offsets"][signal]

    is_separate = jobs["has_jobs"] or arrivals["decayed_burst_count"] < _MAX_BURST_SHARE * arrivals["decayed_count"]
    if not (is_burst and is_separate) and history.add_to_block(current, time, scores, offsets, level):
        history.end_block(current, stored["bins"], inflation)

    if is_burst:
        is_period_complete = batch_jobs.add_burst_record(jobs, time, scores, mean, level, offsets)
    else:
        if not arrivals["is_fast_run"]:
            batch_jobs.end_burst(jobs)
        is_period_complete = batch_jobs.add_background_record(jobs, time, scores, mean, offsets)
    state["is_batch_record"] = is_burst and jobs["has_jobs"]
    for signal in range(SIGNAL_COUNT):
        scores[signal] -= offsets[signal]
    return actions.LEARN_BATCH_JOBS * is_period_complete


@jit_internal
def register_window(state: PatternState, stored: History, predictions: NDArray[np.void]) -> None:
    """Record that the baseline has taken `predictions`."""
    burst_count = 0
    for index in range(len(predictions)):
        prediction = predictions[index]
        # A job's allowance makes up for any change of offset, and a near-duplicate is not in the baseline.
        if not (prediction["is_near_duplicate"] or (prediction["is_burst"] and state["batch_jobs"]["has_jobs"])):
            stored["bins"][prediction["time"] // HOUR % history.HISTORY_HOURS]["baseline_weight"] += 1
        burst_count += prediction["is_burst"] and not prediction["is_near_duplicate"]
    state["baseline_count"] += len(predictions)
    state["baseline_burst_count"] += burst_count


def register_warmup(state: PatternState, stored: History, predictions: NDArray[np.void]) -> None:
    """Record that the baseline now consists of `predictions`, whose scores are in new units."""
    bins, times = stored["bins"], predictions["time"]
    bins["baseline_weight"] = 0
    np.add.at(bins["baseline_weight"], times // HOUR % history.HISTORY_HOURS, 1)
    batch_jobs.clear_period(state["batch_jobs"])
    state["warmup_gap"] = np.ptp(times) / len(times)
    state["baseline_count"], state["baseline_burst_count"] = len(times), predictions["is_burst"].sum()


def discard_times(state: PatternState, stored: History) -> None:
    """Prepare for an event time that precedes the latest one. Known cycles and jobs are kept."""
    clear_record(state["arrivals"])
    clear_record(state["near_duplicates"])
    batch_jobs.clear_period(state["batch_jobs"])
    _clear_history(state, stored)


def discard_cycles(state: PatternState, stored: History) -> None:
    clear_record(state["seasonality"])
    _clear_history(state, stored)


def _clear_history(state: PatternState, stored: History) -> None:
    clear_record(state["current_hour"])
    state["last_fit_hour"] = stored["bins"] = 0


def learn_cycles(state: PatternState, stored: History) -> bool:
    """Return whether the confidence has a cycle that it did not have before."""
    previous_period = state["seasonality"]["periods"][CONFIDENCE]
    hour = state["last_fit_hour"] = int(state["current_hour"]["hour"])
    state["has_had_incident"] = False
    fit_seasonality(state["seasonality"], stored["bins"], hour)
    _set_hour(state["seasonality"], stored["bins"], state["current_hour"])
    return bool(state["seasonality"]["periods"][CONFIDENCE] > previous_period)


def learn_batch_jobs(state: PatternState, time: int) -> SignalVector | None:
    """If this confirms the first job, return the bias that the job's records have given the baseline's mean."""
    jobs = state["batch_jobs"]
    had_jobs, (burst_means, background_means) = jobs["has_jobs"], batch_jobs.get_period_means(jobs)
    batch_jobs.end_period(jobs, time)
    if had_jobs or not jobs["has_jobs"]:
        return None
    burst_share = 1.0 if is_warmup_in_burst(state) else state["baseline_burst_count"] / state["baseline_count"]
    max_biases = _BIAS_TOLERANCE_FACTOR * burst_share * (burst_means - background_means)
    # What the job cannot explain is a real change, and stays visible.
    return np.asarray((-background_means).clip(np.minimum(max_biases, 0), np.maximum(max_biases, 0)), np.float32)


def is_warmup_in_burst(state: PatternState) -> bool:
    return bool(state["warmup_gap"] * LONG_RUN_RATE_FACTOR < state["arrivals"]["mean_gap"])


def correct_bias(state: PatternState, biases: SignalVector) -> None:
    state["seasonality"]["levels"] -= biases
    state["seasonality"]["offsets"] -= biases


@jit_kernel
def _set_hour(seasonality: np.void, bins: history.HourBins, current: history.CurrentHour) -> None:
    set_hour(seasonality, bins, current)
