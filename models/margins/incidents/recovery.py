"""The state of a version's `margin` incident, and the CUSUM that detects its return to the baseline."""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.signals import SIGNAL_COUNT, SignalVector
from driftwire.models.runtime.jit import jit_internal

# These are chosen by hand.
_TESTED_SHIFT_SHARE = 0.7  # of the measured shift, which is biased high just after an alarm
_MIN_SHIFT_SIZE, _MAX_SHIFT_SIZE = 0.2, 1.5  # in standard deviations

# A count is a value of the version's prediction count.
INCIDENT_STATE = np.dtype(
    [
        ("is_open", np.bool_),
        ("onset_time", np.int64),
        ("onset_count", np.int64),  # of predictions before the onset
        ("next_review_count", np.int64),
        ("shift_direction", np.float32, SIGNAL_COUNT),  # a unit vector
        ("shift_size", np.float64),
        ("recovery_evidence", np.float64),
        ("recovery_length", np.int64),  # predictions since that evidence was last zero
        ("recovery_start_time", np.int64),
        ("recovery_label_count", np.int64),  # these two are of the predictions made since that time
        ("recovery_correct_count", np.int64),
        ("in_control_time", np.int64),  # these two mark the latest point with no sign of a change
        ("in_control_count", np.int64),
    ],
    align=True,
)

type IncidentState = np.void


def set_shift(incident: IncidentState, shift: NDArray[np.float64]) -> None:
    """Set the shift from which recovery is tested. A zero `shift` leaves the previous one."""
    if size := float(np.linalg.norm(shift)):
        incident["shift_direction"] = shift / size
        incident["shift_size"] = min(max(_TESTED_SHIFT_SHARE * size, _MIN_SHIFT_SIZE), _MAX_SHIFT_SIZE)


@jit_internal
def add_recovery_outcome(incident: IncidentState, is_correct: bool, prediction_time: int) -> None:
    if incident["is_open"] and prediction_time >= incident["recovery_start_time"]:
        incident["recovery_label_count"] += 1
        incident["recovery_correct_count"] += is_correct


@jit_internal
def update_recovery_evidence(
    incident: IncidentState, time: int, scores: SignalVector, mean: SignalVector, inflation: SignalVector
) -> None:
    """Add the log-likelihood ratio of the baseline `mean` against the shifted mean."""
    direction, size = incident["shift_direction"], incident["shift_size"]
    projection = projected_inflation = 0.0
    for signal in range(SIGNAL_COUNT):
        projection += direction[signal] * (scores[signal] - mean[signal])
        projected_inflation += direction[signal] ** 2 * inflation[signal]
    log_likelihood_ratio = size * (size / 2 - projection) / projected_inflation
    incident["recovery_evidence"] = max(incident["recovery_evidence"] + log_likelihood_ratio, 0.0)
    if not incident["recovery_length"]:
        incident["recovery_start_time"] = time
        incident["recovery_label_count"] = incident["recovery_correct_count"] = 0
    incident["recovery_length"] = incident["recovery_length"] + 1 if incident["recovery_evidence"] else 0
