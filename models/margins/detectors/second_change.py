"""Detects a further change while an incident is open: a CUSUM against the stream's level since the last change."""

import numpy as np

from driftwire.models.margins.baseline.estimator import Baseline
from driftwire.models.margins.detectors import cusum
from driftwire.models.margins.signals import CONFIDENCE, SIGNAL_COUNT, SPREAD, SignalVector
from driftwire.models.runtime.jit import jit_internal

# These are chosen by hand.
_MIN_LEVEL_COUNT = 25  # predictions that estimate the level before testing starts
_LEVEL_MEMORY = 5000  # time constant of the level, in predictions
_CYCLE_TOLERANCE = 0.3  # of a cycle's amplitude: scores are ranks, so a cycle has another shape at another level

SECOND_CHANGE_STATE = np.dtype(
    [
        ("count", np.int64),
        ("level", np.float32, SIGNAL_COUNT),
        ("residual_sums", np.float32, SIGNAL_COUNT),  # of scores less the level before them; a trend makes them grow
        ("tolerances", np.float32, (2, SIGNAL_COUNT)),
    ],
    align=True,
)

type SecondChangeState = np.void


def reset(state: SecondChangeState, sums: cusum.CusumState, optional_field_count: int) -> None:
    """Estimate the level anew. The predictions that raised an alarm are biased, so they are not used."""
    state["count"] = state["residual_sums"] = 0
    cusum.reset(sums, optional_field_count)


@jit_internal
def set_baseline(
    state: SecondChangeState, sums: cusum.CusumState, baseline: Baseline, amplitudes: SignalVector
) -> None:
    tolerances = state["tolerances"]
    for signal in range(SIGNAL_COUNT):
        cycle_tolerance = _CYCLE_TOLERANCE * amplitudes[signal]
        if signal == SPREAD:  # away from the median, a cycle of the confidence is also one of its spread
            cycle_tolerance += amplitudes[CONFIDENCE]
        tolerances[0, signal] = baseline["lower_tolerance"][signal] + cycle_tolerance
        tolerances[1, signal] = baseline["upper_tolerance"][signal] + cycle_tolerance
    cusum.set_baseline(sums, baseline["covariance"], baseline["inflation"], tolerances[0], tolerances[1])


@jit_internal
def update(
    state: SecondChangeState, sums: cusum.CusumState, scores: SignalVector, threshold: float, report_level: float
) -> float:
    """Return the evidence, or zero if it is below `report_level`."""
    level = state["level"]
    is_reported = state["count"] >= _MIN_LEVEL_COUNT and cusum.update(sums, scores, level, threshold, report_level)
    state["count"] += 1
    weight = np.float32(1 / min(state["count"], _LEVEL_MEMORY))
    for signal in range(SIGNAL_COUNT):
        residual = scores[signal] - level[signal]
        state["residual_sums"][signal] += residual * np.float32(state["count"] > _MIN_LEVEL_COUNT)
        level[signal] += weight * residual
    return cusum.get_evidence(sums) if is_reported else 0.0
