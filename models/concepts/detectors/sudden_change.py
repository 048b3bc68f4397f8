"""Detects a sudden change of context with Page's CUSUM over a concept's anomaly scores.

A *run* is the samples since the statistic was last zero. They join the baseline only when the run ends, so a change
in progress does not raise its own baseline. Each anomalous sample adds nearly 1 to the statistic.
"""

import numpy as np

from driftwire.models.concepts.array_types import create_record_dtype
from driftwire.models.runtime.jit import jit_internal, jit_kernel

# These constants were chosen on the streams in docs/methods/concepts.md.
MAX_RUN_LENGTH = 200  # samples
_SLACK = 0.1  # subtracted for each sample: the excess share of anomalous samples that is tolerated
SCORE_CEILING = 1.02  # just above the largest score, so that the scale is finite for any baseline mean
_MIN_BASELINE_SIZE, _MAX_BASELINE_SIZE = 30, 500  # samples
_MIN_Z_SCORE = 2.6  # of the run's mean against the baseline's; below this, the significance test is not worth its cost
_HIGH_BASELINE_MEAN, _HIGH_BASELINE_MIN_Z_SCORE = 0.75, 3.2  # if most samples are anomalous, runs are often noise
_MIN_SIGNAL_INTERVAL = 4  # samples
_MAX_SIGNALS_PER_RUN_LENGTH = 16  # the interval between signals grows with the run

STATE = create_record_dtype(
    baseline_count="f8",  # the moments of the scores before the run, after decay
    baseline_sum="f8",
    baseline_sum_of_squares="f8",
    run_count="f8",  # the moments of the scores in the run
    run_sum="f8",
    run_sum_of_squares="f8",
    run_start="i8",  # the concept's sample count before the run
    statistic="f8",
    peak_statistic="f8",  # since the caller last cleared it
    next_signal="i8",  # the least sample count at which to signal again
)
type SuddenChangeState = np.void


@jit_internal
def update_state(state: SuddenChangeState, anomaly_score: float, sample_count: int, min_effect: float) -> bool:
    """Take the score of the concept's sample number `sample_count`. Return whether to test the run now."""
    state["run_count"] += 1
    state["run_sum"] += anomaly_score
    state["run_sum_of_squares"] += anomaly_score**2
    baseline_mean = state["baseline_sum"] / state["baseline_count"]
    if state["baseline_count"] >= _MIN_BASELINE_SIZE:
        scaled_score = (anomaly_score - baseline_mean) / (SCORE_CEILING - baseline_mean)
        state["statistic"] = max(0.0, state["statistic"] + scaled_score - _SLACK)
        state["peak_statistic"] = max(state["peak_statistic"], state["statistic"])
    if state["statistic"] == 0 or sample_count - state["run_start"] > MAX_RUN_LENGTH:
        end_run(state, sample_count)
    if state["statistic"] < min_effect or sample_count < state["next_signal"]:
        return False

    baseline_variance = state["baseline_sum_of_squares"] / state["baseline_count"] - baseline_mean**2
    min_z_score = _MIN_Z_SCORE if baseline_mean < _HIGH_BASELINE_MEAN else _HIGH_BASELINE_MIN_Z_SCORE
    excess = state["run_sum"] - baseline_mean * state["run_count"]
    # The baseline's mean is an estimate too, and in a young profile it is the less certain of the two.
    excess_variance = baseline_variance * state["run_count"] * (1 + state["run_count"] / state["baseline_count"])
    if excess**2 < min_z_score**2 * excess_variance:
        return False
    run_length = sample_count - state["run_start"]
    state["next_signal"] = sample_count + max(_MIN_SIGNAL_INTERVAL, run_length // _MAX_SIGNALS_PER_RUN_LENGTH)
    return True


@jit_kernel
def end_run(state: SuddenChangeState, sample_count: int) -> None:
    """Merge the run into the baseline, and set the statistic to zero."""
    decay = min(1.0, _MAX_BASELINE_SIZE / max(1.0, state["baseline_count"] + state["run_count"]))
    state["baseline_count"] = (state["baseline_count"] + state["run_count"]) * decay
    state["baseline_sum"] = (state["baseline_sum"] + state["run_sum"]) * decay
    state["baseline_sum_of_squares"] = (state["baseline_sum_of_squares"] + state["run_sum_of_squares"]) * decay
    state["run_count"] = state["run_sum"] = state["run_sum_of_squares"] = state["statistic"] = 0.0
    state["run_start"] = sample_count


def get_evidence(state: SuddenChangeState) -> float:
    """Return the CUSUM statistic: about the number of anomalous samples in the run beyond the baseline's share."""
    return float(state["statistic"])


def compute_excess(state: SuddenChangeState) -> float:
    """Return about the share of the run's samples that are anomalous, beyond the baseline's share."""
    return float(state["statistic"] / max(1.0, state["run_count"]) + _SLACK)


def reset_state(state: SuddenChangeState, sample_count: int) -> None:
    end_run(state, sample_count)
    state["baseline_count"] = state["baseline_sum"] = state["baseline_sum_of_squares"] = 0
