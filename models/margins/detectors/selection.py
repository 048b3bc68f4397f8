"""Runs the margin detector that `margin_detector` selects. No other module depends on that choice.

The A-distance is updated whichever detector is selected, because every window's row reports it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.baseline.estimator import Baseline
from driftwire.models.margins.detectors import a_distance, cusum, rank_scan, second_change
from driftwire.models.margins.detectors.threshold import ARRIVAL_RATE, Interval, update_threshold
from driftwire.models.margins.options import MarginOptions
from driftwire.models.margins.signals import CONFIDENCE, SignalVector
from driftwire.models.runtime.arrays import grow_array
from driftwire.models.runtime.jit import jit_inlined, jit_internal
from driftwire.models.runtime.state import State, load_records

_CUSUM, _RANK_SCAN, _A_DISTANCE = range(3)
_DETECTORS_BY_NAME = {"cusum": _CUSUM, "rank-scan": _RANK_SCAN, "a-distance": _A_DISTANCE}

# These are chosen by hand.
_MAX_IN_CONTROL_EVIDENCE = 5.0  # a log-likelihood ratio
_MIN_RECOVERY_EVIDENCE = 10.0
_IN_CONTROL_DISTANCE_SHARE = 0.5  # these two are shares of the A-distance's threshold
_RECOVERED_DISTANCE_SHARE = 0.75
_UNREACHABLE_DISTANCE = 1.5 * a_distance.MAX_DISTANCE  # as a threshold, it leaves distances below 1.5 in control

SELECTION = np.dtype(
    [
        ("detector", np.int64),
        ("threshold", np.float64),
        ("log_run_length", np.float64),  # the threshold for a log-likelihood ratio
        ("peak_evidence", np.float64),  # in the current window
        ("fixed_distance_threshold", np.float64),  # zero if `false_alarm_every` decides
        ("rate", ARRIVAL_RATE),
    ],
    align=True,
)


class DetectorArrays(NamedTuple):
    """The detectors' states of all versions, indexed by version slot."""

    selection: NDArray[np.void]
    cusum: NDArray[np.void]
    second_change: NDArray[np.void]
    second_change_sums: NDArray[np.void]
    a_distance: NDArray[np.void]
    a_distance_window: NDArray[np.float32]  # as wide as the largest `a_distance_n`
    rank_scan: NDArray[np.void]  # empty unless some model selects it, since a state takes 16 KB


class Detectors(NamedTuple):
    """Views of one slot of `DetectorArrays`."""

    selection: np.void
    cusum: cusum.CusumState
    second_change: second_change.SecondChangeState
    second_change_sums: cusum.CusumState
    a_distance: a_distance.ADistanceState
    a_distance_window: a_distance.SlidingWindow
    rank_scan: NDArray[np.void]  # of one state or none


def create_detector_arrays(all_options: Sequence[MarginOptions], slot_count: int) -> DetectorArrays:
    """Return arrays that suit each of `all_options`. `slot_count` must be positive."""
    uses_rank_scan = any(options.margin_detector == "rank-scan" for options in all_options)
    window_width = max(options.a_distance_n for options in all_options)
    return DetectorArrays(
        selection=np.zeros(slot_count, SELECTION),
        cusum=np.zeros(slot_count, cusum.CUSUM_STATE),
        second_change=np.zeros(slot_count, second_change.SECOND_CHANGE_STATE),
        second_change_sums=np.zeros(slot_count, cusum.CUSUM_STATE),
        a_distance=np.zeros(slot_count, a_distance.A_DISTANCE_STATE),
        a_distance_window=np.zeros((slot_count, window_width), np.float32),
        rank_scan=np.zeros(slot_count if uses_rank_scan else 0, rank_scan.RANK_SCAN_STATE),
    )


def grow_detector_arrays(arrays: DetectorArrays, slot_count: int) -> DetectorArrays:
    return DetectorArrays._make(grow_array(array, slot_count) if len(array) else array for array in arrays)


def export_detector_arrays(arrays: DetectorArrays, slot_count: int) -> State:
    state: State = {name: array[:slot_count] for name, array in arrays._asdict().items()}
    return state | {name: cusum.export_states(state[name]) for name in ("cusum", "second_change_sums")}


def load_detector_arrays(arrays: DetectorArrays, state: State) -> None:
    """Copy `state` into the first slots of `arrays`. The window width and the rank scan's use may have changed."""
    _copy_overlap(load_records(state["selection"], SELECTION), arrays.selection)
    _copy_overlap(cusum.load_states(state["cusum"]), arrays.cusum)
    _copy_overlap(load_records(state["second_change"], second_change.SECOND_CHANGE_STATE, 1), arrays.second_change)
    _copy_overlap(cusum.load_states(state["second_change_sums"]), arrays.second_change_sums)
    _copy_overlap(load_records(state["a_distance"], a_distance.A_DISTANCE_STATE), arrays.a_distance)
    _copy_overlap(state["a_distance_window"], arrays.a_distance_window)
    _copy_overlap(load_records(state["rank_scan"], rank_scan.RANK_SCAN_STATE), arrays.rank_scan)


def _copy_overlap[Scalar: np.generic](source: NDArray[Scalar], destination: NDArray[Scalar]) -> None:
    overlap = tuple(slice(min(lengths)) for lengths in zip(source.shape, destination.shape, strict=True))
    destination[overlap] = source[overlap]


def get_detectors(arrays: DetectorArrays, slot: int) -> Detectors:
    return Detectors(
        arrays.selection[slot],
        arrays.cusum[slot],
        arrays.second_change[slot],
        arrays.second_change_sums[slot],
        arrays.a_distance[slot],
        arrays.a_distance_window[slot],
        arrays.rank_scan[slot : slot + 1],
    )


get_detectors_in_kernel = jit_inlined(get_detectors)


def configure_detectors(detectors: Detectors, options: MarginOptions, *, alarms_enabled: bool) -> None:
    fixed_threshold = (options.a_distance_epsilon or 0) if alarms_enabled else _UNREACHABLE_DISTANCE
    detectors.selection["detector"] = _DETECTORS_BY_NAME[options.margin_detector]
    detectors.selection["fixed_distance_threshold"] = fixed_threshold
    a_distance.configure(
        detectors.a_distance, options.a_distance_n, options.a_distance_tiles, options.a_distance_tiling
    )


def start_detectors(detectors: Detectors, baseline: Baseline) -> None:
    """Start testing against `baseline`. The detectors that need no baseline keep their sliding windows."""
    scorer = baseline["scorer"]
    cusum.reset(detectors.cusum, int(scorer["has_variance"]) + int(scorer["has_norm"]))
    detectors.rank_scan["evidence"] = 0  # until its next update


def start_second_change_detector(detectors: Detectors) -> None:
    second_change.reset(detectors.second_change, detectors.second_change_sums, detectors.cusum["optional_field_count"])


def discard_evidence(detectors: Detectors) -> None:
    """Discard the evidence that `start_detectors` keeps, when it comes from an incident or from a reference."""
    rank_scan.reset(detectors.rank_scan)


def discard_history(detectors: Detectors) -> None:
    """Discard the values that the A-distance and the rank scan compare new ones with."""
    a_distance.reset(detectors.a_distance)
    rank_scan.reset(detectors.rank_scan, keep_history=False)


@jit_internal
def is_cusum_selected(detectors: Detectors) -> bool:
    return bool(detectors.selection["detector"] == _CUSUM)


@jit_internal
def observe_confidence(detectors: Detectors, confidence: float, inflation: float, is_incident_open: bool) -> bool:
    """Update the detectors that need no baseline. Return whether the A-distance's tiles must be fitted."""
    # Values from an incident would become the history that the rank scan ranks against.
    if detectors.selection["detector"] == _RANK_SCAN and not is_incident_open:
        rank_scan.update(detectors.rank_scan[0], confidence, inflation)
    return a_distance.update(detectors.a_distance, detectors.a_distance_window, np.float32(confidence))


@jit_internal
def observe_scores(detectors: Detectors, scores: SignalVector, mean: SignalVector, is_incident_open: bool) -> float:
    """Return the selected detector's evidence. It may be given as zero if it is neither a new peak nor an alarm."""
    selection = detectors.selection
    if selection["detector"] == _A_DISTANCE:
        return a_distance.get_evidence(detectors.a_distance)
    if selection["detector"] == _RANK_SCAN:
        return 0.0 if is_incident_open else rank_scan.get_evidence(detectors.rank_scan[0])
    threshold, peak = selection["threshold"], selection["peak_evidence"]
    report_level = peak if is_incident_open else min(peak, threshold)
    if cusum.update(detectors.cusum, scores, mean, threshold, report_level):
        return cusum.get_evidence(detectors.cusum)
    return 0.0


@jit_internal
def refresh_detectors(detectors: Detectors, baseline: Baseline, interval: Interval, time: int, count: int) -> bool:
    """Apply the baseline's latest estimates and update the threshold. Return whether the stream is in control."""
    selection, inflation = detectors.selection, baseline["inflation"]
    cusum.set_baseline(
        detectors.cusum, baseline["covariance"], inflation, baseline["lower_tolerance"], baseline["upper_tolerance"]
    )
    threshold = update_threshold(selection["rate"], interval, time, count)
    selection["log_run_length"] = threshold
    if selection["detector"] == _A_DISTANCE:
        threshold = a_distance.compute_threshold(detectors.a_distance, threshold, inflation[CONFIDENCE])
        threshold = selection["fixed_distance_threshold"] or threshold
        is_in_control = a_distance.get_evidence(detectors.a_distance) < _IN_CONTROL_DISTANCE_SHARE * threshold
    elif selection["detector"] == _RANK_SCAN:
        is_in_control = rank_scan.get_evidence(detectors.rank_scan[0]) < _MAX_IN_CONTROL_EVIDENCE
    else:
        is_in_control = cusum.get_evidence(detectors.cusum) < _MAX_IN_CONTROL_EVIDENCE
    selection["threshold"] = threshold
    return bool(is_in_control)


@jit_internal
def is_recovery_significant(detectors: Detectors, recovery_evidence: float) -> bool:
    """`recovery_evidence` is a log-likelihood ratio, so the A-distance's threshold does not apply to it."""
    threshold = detectors.selection["threshold"]
    if detectors.selection["detector"] == _A_DISTANCE:
        is_distance_low = a_distance.get_evidence(detectors.a_distance) < _RECOVERED_DISTANCE_SHARE * threshold
        return bool(recovery_evidence > _MIN_RECOVERY_EVIDENCE and is_distance_low)
    return bool(recovery_evidence > max(threshold, _MIN_RECOVERY_EVIDENCE))
