"""The default detector: one CUSUM for each direction and size of shift in the signals' scores.

Each sum is the log-likelihood ratio of its shift against no shift. Instead of zero, it has a floor that fixes its
share of the false alarms, so all sums have one threshold: the log of the in-control average run length.

Sources: Page, "Continuous Inspection Schemes", Biometrika 1954; Siegmund, "Sequential Analysis", 1985.
"""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.errors import DriftwireError
from driftwire.models.margins.detectors.shift_directions import SHIFT_DIRECTIONS
from driftwire.models.margins.signals import LENGTH, NOVELTY, SIGNAL_COUNT, SignalVector
from driftwire.models.runtime.jit import jit_internal
from driftwire.models.runtime.state import State, load_records

# These are chosen by hand.
SHIFT_SIZES = (0.18, 0.3, 0.5, 0.85, 1.4)  # in standard deviations
_SIZE_SHARES = np.array([0.15, 0.27, 0.26, 0.19, 0.13])  # of the false alarms
_CEILING_FACTOR = 3  # sums are capped at this many thresholds, so that they can fall after a long incident

_OVERSHOOT = 0.583  # Siegmund's correction for a normal random walk's overshoot of a boundary
_MIN_WEIGHT = 1e-300  # keeps the floor of an unavailable direction finite

# These two are indexed by how many of `variance` and `squared_norm` the predictions have. Correlated sums raise the
# same false alarms; the log factors that correct for it come from simulation (see docs/methods/margins.md).
_UNAVAILABLE_SIGNALS: tuple[list[int], ...] = ([NOVELTY, LENGTH], [NOVELTY], [])
_LOG_OVERLAP_FACTORS = (0.95, 1.2, 0.95)

_DIRECTION_COUNT = len(SHIFT_DIRECTIONS)
_DIRECTION_NAMES = [direction.name for direction in SHIFT_DIRECTIONS]
_SIZES = np.array(SHIFT_SIZES, np.float32)
_COMPONENTS = np.array(
    [[direction.components.get(signal, 0) for direction in SHIFT_DIRECTIONS] for signal in range(SIGNAL_COUNT)]
)
_UNIT_VECTORS = (_COMPONENTS / np.linalg.norm(_COMPONENTS, axis=0)).astype(np.float32)  # by signal and direction


def _compute_floors(optional_field_count: int) -> NDArray[np.float32]:
    is_available = ~_COMPONENTS[_UNAVAILABLE_SIGNALS[optional_field_count]].any(axis=0)
    weights = np.array([direction.weight for direction in SHIFT_DIRECTIONS]) * is_available + _MIN_WEIGHT
    # Siegmund's approximation: a CUSUM's false-alarm rate is this factor times exp(-threshold).
    rate_factors = _SIZES**2 / 2 * np.exp(-2 * _OVERSHOOT * _SIZES)
    floors = np.log(np.outer(_SIZE_SHARES / rate_factors, weights / weights.sum()))
    return np.asarray(floors + _LOG_OVERLAP_FACTORS[optional_field_count], np.float32)


_FLOORS = np.array([_compute_floors(field_count) for field_count in range(len(_UNAVAILABLE_SIGNALS))])

CUSUM_STATE = np.dtype(
    [
        ("optional_field_count", np.int64),
        ("signal_weights", np.float32, SIGNAL_COUNT),  # the reciprocal of each signal's variance inflation
        ("variances", np.float32, _DIRECTION_COUNT),  # long-run and in control, of each direction's projection
        ("allowances", np.float32, _DIRECTION_COUNT),  # the tolerated mean of each projection
        ("sums", np.float32, (len(SHIFT_SIZES), _DIRECTION_COUNT)),
        ("projections", np.float32, _DIRECTION_COUNT),  # of the latest scores, less the allowances
    ],
    align=True,
)
_FIELDS_BY_DIRECTION = ("variances", "allowances", "sums", "projections")

type CusumState = np.void


def reset(state: CusumState, optional_field_count: int) -> None:
    state["optional_field_count"] = optional_field_count
    state["sums"] = _FLOORS[optional_field_count]


@jit_internal
def set_baseline(
    state: CusumState,
    covariance: NDArray[np.float32],
    inflation: SignalVector,
    lower_tolerance: SignalVector,
    upper_tolerance: SignalVector,
) -> None:
    """Project the scores' in-control `covariance` (a row-major lower triangle) and tolerances onto each direction."""
    weights, variances, allowances = state["signal_weights"], state["variances"], state["allowances"]
    for direction in range(_DIRECTION_COUNT):
        variances[direction] = allowances[direction] = 0
    for signal in range(SIGNAL_COUNT):
        weights[signal] = 1 / inflation[signal]
        upper = weights[signal] * upper_tolerance[signal]
        lower = -weights[signal] * lower_tolerance[signal]
        for direction in range(_DIRECTION_COUNT):
            component = _UNIT_VECTORS[signal, direction]
            allowances[direction] += max(upper * component, lower * component)
        for other in range(signal + 1):
            multiplicity = 1 + (other < signal)  # an off-diagonal element occurs twice
            term = np.float32(multiplicity * np.sqrt(weights[signal] * weights[other]))
            term *= covariance[signal * SIGNAL_COUNT + other]
            for direction in range(_DIRECTION_COUNT):
                variances[direction] += term * _UNIT_VECTORS[signal, direction] * _UNIT_VECTORS[other, direction]


@jit_internal
def update(state: CusumState, scores: SignalVector, mean: SignalVector, threshold: float, report_level: float) -> bool:
    """Return whether the evidence exceeds `report_level`. That test vectorises, and `get_evidence` does not."""
    projections, sums, floors = state["projections"], state["sums"], _FLOORS[state["optional_field_count"]]
    for direction in range(_DIRECTION_COUNT):
        projections[direction] = -state["allowances"][direction]
    for signal in range(SIGNAL_COUNT):
        deviation = (scores[signal] - mean[signal]) * state["signal_weights"][signal]
        for direction in range(_DIRECTION_COUNT):
            projections[direction] += deviation * _UNIT_VECTORS[signal, direction]

    level, ceiling = np.float32(report_level), np.float32(_CEILING_FACTOR * threshold)
    exceeds_level = False
    for size_index in range(len(_SIZES)):
        size = _SIZES[size_index]
        for direction in range(_DIRECTION_COUNT):
            increment = size * (projections[direction] - np.float32(0.5) * size * state["variances"][direction])
            total = sums[size_index, direction] + increment
            total = total if total > floors[size_index, direction] else floors[size_index, direction]
            total = total if total < ceiling else ceiling
            sums[size_index, direction] = total
            exceeds_level |= bool(total > level)
    return exceeds_level


@jit_internal
def get_evidence(state: CusumState) -> float:
    """Return the largest sum, or zero if all are negative."""
    sums, largest = state["sums"], np.float32(0)
    for size_index in range(len(_SIZES)):
        for direction in range(_DIRECTION_COUNT):
            largest = sums[size_index, direction] if sums[size_index, direction] > largest else largest
    return float(largest)


def export_states(states: NDArray[np.void]) -> State:
    """Label the axes of the sums, so that `load_states` does not depend on their order."""
    return {"states": states, "direction_names": _DIRECTION_NAMES, "shift_sizes": SHIFT_SIZES}


def load_states(stored: State) -> NDArray[np.void]:
    """Match directions and sizes by value. If one was added, removed or changed, raise `DriftwireError`."""
    direction_order = _match_axis("shift direction", stored["direction_names"], _DIRECTION_NAMES)
    size_order = _match_axis("shift size", list(stored["shift_sizes"]), list(SHIFT_SIZES))
    states = load_records(stored["states"], CUSUM_STATE)
    for name in _FIELDS_BY_DIRECTION:
        states[name] = states[name][..., direction_order]
    states["sums"] = states["sums"][:, size_order]
    return states


def _match_axis[Label: (str, float)](axis_name: str, stored: list[Label], current: list[Label]) -> list[int]:
    """Return the index in `stored` of each label in `current`."""
    if unmatched := sorted(set(stored) ^ set(current)):
        raise DriftwireError(f"the stored state needs a migration: the {axis_name} {unmatched[0]} was added or removed")
    return [stored.index(label) for label in current]
