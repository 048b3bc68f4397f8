"""A ring buffer of one version's most recent predictions."""

import math

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.signals import SIGNAL_COUNT
from driftwire.models.runtime.jit import jit_internal

WINDOW_LENGTH = 250  # predictions in the buffer, and in each row of `margin_windows`
MAX_MAGNITUDE = 1e30  # values are clamped between this and its reciprocal, to stay finite and nonzero in float32

PREDICTION = np.dtype(
    [
        ("time", np.int64),
        ("abs_margin", np.float32),
        ("variance", np.float32),  # zero if missing
        ("squared_norm", np.float32),  # zero if missing
        ("class_key", np.uint32),  # of `predicted`, or zero if the margin's sign gave the class
        ("class_code", np.uint8),  # see `categories`
        ("segment_code", np.uint8),
        ("genre_code", np.uint8),
        ("confidence_bin", np.uint8),  # see `labels.calibration`
        ("is_log_odds", np.bool_),  # the margin is comparable between versions
        ("is_class_only", np.bool_),  # it has no margin, and `abs_margin` is zero
        ("is_burst", np.bool_),  # these three are from `patterns`
        ("is_near_duplicate", np.bool_),
        ("offsets", np.int8, SIGNAL_COUNT),
    ],
    align=True,
)

RECENT_PREDICTIONS = np.dtype(
    [
        ("count", np.int64),  # of all the version's predictions; the next is stored at `count % WINDOW_LENGTH`
        ("latest_scores", np.float32, SIGNAL_COUNT),
        ("buffer", PREDICTION, WINDOW_LENGTH),
    ],
    align=True,
)

type Prediction = np.void
type RecentPredictions = np.void


@jit_internal
def append_prediction(
    recent: RecentPredictions, time: int, margin: float, variance: float, squared_norm: float
) -> Prediction:
    """Store the numeric fields, which may be NaN. Return the record, for the caller to add codes."""
    prediction: Prediction = recent["buffer"][recent["count"] % WINDOW_LENGTH]
    prediction["time"] = time
    prediction["is_class_only"] = math.isnan(margin)
    if prediction["is_class_only"]:
        margin = variance = 0.0
    prediction["abs_margin"] = min(abs(margin), MAX_MAGNITUDE)
    prediction["variance"] = min(max(variance, 1 / MAX_MAGNITUDE), MAX_MAGNITUDE) if variance > 0 else 0.0
    prediction["squared_norm"] = min(max(squared_norm, 1 / MAX_MAGNITUDE), MAX_MAGNITUDE) if squared_norm > 0 else 0.0
    recent["count"] += 1
    return prediction


@jit_internal
def compute_confidence(prediction: Prediction) -> float:
    """Return the absolute margin, in standard deviations if it has a variance (Dredze, Oates and Piatko, 2010)."""
    abs_margin = np.float64(prediction["abs_margin"])
    variance = np.float64(prediction["variance"])
    return float(min(abs_margin / math.sqrt(variance), MAX_MAGNITUDE) if variance > 0 else abs_margin)


def get_latest_predictions(recent: RecentPredictions, count: int) -> NDArray[np.void]:
    """Return a copy of the latest `count` predictions, oldest first."""
    end = int(recent["count"])
    return np.asarray(recent["buffer"].take(np.arange(end - count, end) % WINDOW_LENGTH))


def get_buffered_predictions(recent: RecentPredictions) -> NDArray[np.void]:
    """Return a copy of every prediction that the buffer holds, oldest first."""
    return get_latest_predictions(recent, min(int(recent["count"]), WINDOW_LENGTH))
