"""Estimates the accuracy of versions' latest predictions from all their labels, without waiting for a window."""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.categories import MAX_CLASSES
from driftwire.models.margins.labels.calibration import BIN_COUNT, MIN_LABEL_COUNT, estimate_window
from driftwire.models.margins.predictions import WINDOW_LENGTH
from driftwire.models.margins.state import VersionArrays
from driftwire.models.runtime.jit import jit_allocating

_MIN_PREDICTION_COUNT = 50  # a version can have labels before that, from a reference; chosen by hand


def estimate_current_accuracies(arrays: VersionArrays, slots: list[int]) -> NDArray[np.float64]:
    """Return three rows: each slot's accuracy, and the bounds of its 90% interval. NaN is a withheld estimate."""
    estimates = np.full((3, len(slots)), np.nan)
    has_labels = arrays.calibration["label_count"][slots] >= MIN_LABEL_COUNT
    if (is_ready := has_labels & (arrays.recent["count"][slots] >= _MIN_PREDICTION_COUNT)).any():
        ready_slots = np.array(slots)[is_ready]
        # Indexing copies the calibrations, so the state does not depend on when an estimate is requested.
        calibrations, times = arrays.calibration[ready_slots], arrays.header["last_time"][ready_slots]
        estimates[:, is_ready] = _estimate_buffers(calibrations, arrays.recent, ready_slots, times)
    return estimates


@jit_allocating
def _estimate_buffers(
    calibrations: NDArray[np.void], recents: NDArray[np.void], slots: NDArray[np.int64], times: NDArray[np.int64]
) -> NDArray[np.float64]:
    estimates = np.empty((3, len(slots)))
    for index in range(len(slots)):
        calibration, recent = calibrations[index], recents[slots[index]]
        bin_counts, class_counts = np.zeros(BIN_COUNT, np.float32), np.zeros(MAX_CLASSES + 1, np.float32)
        for position in range(min(recent["count"], WINDOW_LENGTH)):
            prediction = recent["buffer"][position]
            class_counts[prediction["class_code"]] += 1
            confidence_bin = prediction["confidence_bin"] - calibration["bin_offset"]
            if 0 <= confidence_bin < BIN_COUNT:
                bin_counts[confidence_bin] += 1
        estimate = estimate_window(calibration, bin_counts, class_counts, times[index])
        estimates[0, index], estimates[1, index], estimates[2, index] = estimate
    return estimates
