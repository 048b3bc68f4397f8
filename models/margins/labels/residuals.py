"""Follows what the calibration curve gets wrong: an offset that drifts, and an effect for each predicted class.

Labels are collected in a batch, which updates the offset once per window. The offset therefore describes the time at
which that batch's predictions were made, and its variance grows with their age.
"""

import math

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.categories import MAX_CLASSES
from driftwire.models.margins.labels.filter_bank import FILTER_BANK, shift_filters, start_filters, update_filters
from driftwire.models.margins.predictions import WINDOW_LENGTH
from driftwire.models.runtime.jit import jit_internal, jit_kernel
from driftwire.models.times import DAY, HOUR

# Age is in ticks. Event time and windows both add ticks, so that labels age at any rate of traffic. These are chosen
# by hand.
_TICK_DURATION = 20 * DAY
_TICKS_PER_WINDOW = 0.5
_MAX_TRAFFIC_TICK_RATE = 2 / HOUR  # limits what windows add, so that a busy model can use labels that are days late
_NOISE_GAIN = 0.005  # of the moving average of squared errors
_MIN_NOISE_VARIANCE = 0.01  # that of a label at 99% accuracy

# These were chosen by comparing values on real streams. Variances are relative to `noise_variance`.
_CLASS_VARIANCE = 0.05  # of a class's effect before any label
_CLASS_REVERSION_RATE = 0.002  # per tick, at which an effect returns to zero
_TREND_VARIANCE = 4e-6  # per squared tick
_TREND_SPAN = 50.0  # labels that span this many ticks would show a trend, and halve that variance
_MAX_AGE_VARIANCE = 0.1

RESIDUALS = np.dtype(
    [
        ("noise_variance", np.float64),  # of one label; zero until `start_residuals`
        ("offset", FILTER_BANK),
        ("offset_time", np.float64),  # the event time that the offset describes
        ("window_time", np.float64),  # of the latest window
        ("age", np.float64),  # ticks between those two times
        ("labelled_span", np.float64),  # ticks before `offset_time`
        ("batch_count", np.float64),
        ("batch_error_sum", np.float64),
        ("batch_time_sum", np.float64),  # of prediction times, less `offset_time`
        ("class_effects", np.float32, MAX_CLASSES + 1),
        ("class_variances", np.float32, MAX_CLASSES + 1),
    ],
    align=True,
)

type Residuals = np.void


@jit_internal
def start_residuals(state: Residuals, offset: float, accuracy: float, label_count: float) -> None:
    """Start from the mean residual and the accuracy of `label_count` labels."""
    state["noise_variance"] = max(accuracy * (1 - accuracy), 1 / label_count, _MIN_NOISE_VARIANCE)
    start_filters(state["offset"], offset, state["noise_variance"] / min(label_count, WINDOW_LENGTH))
    for code in range(MAX_CLASSES + 1):
        state["class_variances"][code] = _CLASS_VARIANCE


@jit_internal
def add_residual(state: Residuals, residual: float, class_code: int, class_share: float, prediction_time: int) -> None:
    """Add a label to the batch and to the Kalman filter of its class, which has `class_share` of recent labels."""
    error = residual - state["class_effects"][class_code] - state["offset"]["mean"]
    state["batch_count"] += 1
    state["batch_error_sum"] += error
    state["batch_time_sum"] += prediction_time - state["offset_time"]
    noise_variance = state["noise_variance"] + _NOISE_GAIN * (error**2 - state["noise_variance"])
    state["noise_variance"] = max(noise_variance, _MIN_NOISE_VARIANCE)

    gain = state["class_variances"][class_code] / (state["class_variances"][class_code] + 1)
    state["class_effects"][class_code] += gain * error
    state["class_variances"][class_code] *= 1 - gain
    shift_filters(state["offset"], -class_share * gain * error)  # only the batch may move the overall mean


@jit_kernel
def advance_clock(state: Residuals, time: int) -> None:
    """Age the labels to `time`, over at most one window of predictions."""
    duration = max(time - state["window_time"], 0.0)
    state["age"] += duration / _TICK_DURATION + min(_TICKS_PER_WINDOW, duration * _MAX_TRAFFIC_TICK_RATE)
    state["window_time"] = time


@jit_internal
def apply_batch(state: Residuals, class_label_counts: NDArray[np.float32], label_count: float) -> None:
    """Move the filters to the mean prediction time of a nonempty batch, and update the offset."""
    count, offset = state["batch_count"], state["offset"]
    step, lag = state["batch_time_sum"] / count, state["window_time"] - state["offset_time"]
    ticks = state["age"] * (1.0 if step >= lag else step / lag if step > 0 else 0.0)
    state["age"] -= ticks
    state["labelled_span"] += ticks
    state["offset_time"] = min(state["offset_time"] + max(step, 0.0), state["window_time"])
    ticks = max(ticks, _TICKS_PER_WINDOW)  # so that a busy model's offset follows its labels as quickly as any other
    update_filters(offset, ticks, offset["mean"] + state["batch_error_sum"] / count, count, state["noise_variance"])
    state["batch_count"] = state["batch_error_sum"] = state["batch_time_sum"] = 0.0

    retention, effect_sum = math.exp(-_CLASS_REVERSION_RATE * ticks), 0.0
    for code in range(MAX_CLASSES + 1):
        effect_sum += class_label_counts[code] * state["class_effects"][code]
        state["class_effects"][code] *= retention
        state["class_variances"][code] += (1 - retention**2) * (_CLASS_VARIANCE - state["class_variances"][code])
    shift_filters(offset, (1 - retention) * effect_sum / label_count)  # keeps the overall mean


@jit_internal
def estimate_offset_variance(state: Residuals) -> float:
    """Return the variance of the offset at the latest window, which includes the drift since the latest labels."""
    trend_variance = _TREND_VARIANCE / (1 + (state["labelled_span"] / _TREND_SPAN) ** 2)
    drift = state["offset"]["drift_variance"] * state["age"] + trend_variance * state["age"] ** 2
    return float(state["offset"]["variance"] + state["noise_variance"] * drift / (1 + drift / _MAX_AGE_VARIANCE))
