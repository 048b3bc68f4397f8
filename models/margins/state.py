"""The state of all versions: one array per component, indexed by version slot. Each component defines its dtype."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.baseline.estimator import BASELINE, Baseline
from driftwire.models.margins.categories import CATEGORY_KEYS
from driftwire.models.margins.detectors import selection
from driftwire.models.margins.detectors.accuracy import ACCURACY_STATE, AccuracyState
from driftwire.models.margins.incidents.examples import EXAMPLES, Examples
from driftwire.models.margins.incidents.recovery import INCIDENT_STATE, IncidentState
from driftwire.models.margins.labels.calibration import CALIBRATION, Calibration
from driftwire.models.margins.options import MarginOptions
from driftwire.models.margins.patterns.adjustment import PATTERN_STATE, PatternState
from driftwire.models.margins.patterns.history import HISTORY, History, export_histories, load_histories
from driftwire.models.margins.predictions import RECENT_PREDICTIONS, RecentPredictions
from driftwire.models.margins.rollouts.schedule import COMPARISON_SCHEDULE
from driftwire.models.margins.score_kinds.decision import SCORE_KIND_STATE
from driftwire.models.margins.settings import SETTINGS
from driftwire.models.runtime.arrays import grow_array
from driftwire.models.runtime.jit import jit_inlined
from driftwire.models.runtime.state import State, load_records

NO_SLOT = -1

MODEL_HEADER = np.dtype(
    [
        ("newest_slot", np.int64),  # the head of a linked list of its versions
        ("prediction_count", np.int64),  # including those refused as `too_many_versions`
        ("max_time", np.int64),
    ],
    align=True,
)

VERSION_HEADER = np.dtype(
    [
        ("key", np.uint64),  # the hash of its name
        ("previous_slot", np.int64),  # the model's next older version
        ("pending_actions", np.int64),  # see `actions`
        ("warmup_end", np.int64),  # the prediction count at which the warm-up ends, or zero once it has
        ("last_time", np.int64),
        ("last_prediction_number", np.int64),  # the model's `prediction_count` at this version's last prediction
        ("comparison", COMPARISON_SCHEDULE),
        ("label_group", np.int32),  # see `multi_label.groups`; zero unless the version is multi-label
        ("has_new_status", np.bool_),
        ("score_kind", SCORE_KIND_STATE),
        ("misread_count", np.int64),  # of its first predictions, whose scores were read in another way
        ("unknown_label_count", np.int64),  # of labels that were scored as errors, but name no known class
        ("unscorable_label_count", np.int64),
        ("classes_key", np.uint32),  # of the `classes` setting under which it has run
        ("first_time", np.int64),
        ("reported_label_count", np.int64),  # these two are as of the last closed window
        ("reported_correct_count", np.int64),
        ("has_label_share", np.bool_),
        ("used_label_share", np.float64),  # of its model's recent labels
    ],
    align=True,
)

_STORED_DTYPES = {
    "header": VERSION_HEADER,
    "recent": RECENT_PREDICTIONS,
    "category_keys": CATEGORY_KEYS,
    "baseline": BASELINE,
    "patterns": PATTERN_STATE,
    "calibration": CALIBRATION,
    "accuracy": ACCURACY_STATE,
    "incident": INCIDENT_STATE,
    "examples": EXAMPLES,
}
_DTYPES = _STORED_DTYPES | {"settings": SETTINGS, "history": HISTORY}


class VersionArrays(NamedTuple):
    """All the arrays have the same number of slots, which is at least one."""

    header: NDArray[np.void]
    settings: NDArray[np.void]
    recent: NDArray[np.void]
    category_keys: NDArray[np.void]
    baseline: NDArray[np.void]
    patterns: NDArray[np.void]
    history: NDArray[np.void]
    calibration: NDArray[np.void]
    accuracy: NDArray[np.void]
    incident: NDArray[np.void]
    examples: NDArray[np.void]
    detectors: selection.DetectorArrays


class Version(NamedTuple):
    """Views of one slot of `VersionArrays`, valid until the arrays grow. Components receive only their own."""

    header: np.void
    settings: np.void
    recent: RecentPredictions
    category_keys: np.void
    baseline: Baseline
    patterns: PatternState
    history: History
    calibration: Calibration
    accuracy: AccuracyState
    incident: IncidentState
    examples: Examples
    detectors: selection.Detectors


def get_version(arrays: VersionArrays, slot: int) -> Version:
    records = {name: getattr(arrays, name)[slot] for name in _DTYPES}
    return Version(**records, detectors=selection.get_detectors(arrays.detectors, slot))


@jit_inlined
def get_version_in_kernel(arrays: VersionArrays, slot: int) -> Version:
    return Version(
        header=arrays.header[slot],
        settings=arrays.settings[slot],
        recent=arrays.recent[slot],
        category_keys=arrays.category_keys[slot],
        baseline=arrays.baseline[slot],
        patterns=arrays.patterns[slot],
        history=arrays.history[slot],
        calibration=arrays.calibration[slot],
        accuracy=arrays.accuracy[slot],
        incident=arrays.incident[slot],
        examples=arrays.examples[slot],
        detectors=selection.get_detectors_in_kernel(arrays.detectors, slot),
    )


def create_version_arrays(all_options: Sequence[MarginOptions]) -> VersionArrays:
    """Return arrays of one slot, which suit each of `all_options`."""
    arrays = {name: np.zeros(1, dtype) for name, dtype in _DTYPES.items()}
    return VersionArrays(**arrays, detectors=selection.create_detector_arrays(all_options, 1))


def grow_version_arrays(arrays: VersionArrays, slot_count: int) -> VersionArrays:
    grown = {name: grow_array(getattr(arrays, name), slot_count) for name in _DTYPES}
    return VersionArrays(**grown, detectors=selection.grow_detector_arrays(arrays.detectors, slot_count))


def clear_slot(arrays: VersionArrays, slot: int) -> None:
    for slot_bytes in _get_slot_bytes(arrays, slot):
        slot_bytes.fill(0)


def copy_slot(source: VersionArrays, source_slot: int, destination: VersionArrays, slot: int) -> None:
    pairs = zip(_get_slot_bytes(source, source_slot), _get_slot_bytes(destination, slot), strict=True)
    for source_bytes, destination_bytes in pairs:
        destination_bytes[...] = source_bytes


def _get_slot_bytes(arrays: VersionArrays, slot: int) -> list[NDArray[np.uint8]]:
    """NumPy assigns records field by field, and bytes much faster."""
    components = [*(getattr(arrays, name) for name in _DTYPES), *arrays.detectors]
    return [array[slot : slot + 1].view(np.uint8) for array in components]


def export_version_arrays(arrays: VersionArrays, slot_count: int) -> State:
    state: State = {name: getattr(arrays, name)[:slot_count] for name in _STORED_DTYPES}
    state["history"] = export_histories(arrays.history[:slot_count])
    return state | {"detectors": selection.export_detector_arrays(arrays.detectors, slot_count)}


def load_version_arrays(state: State, all_options: Sequence[MarginOptions]) -> VersionArrays:
    """Return the stored arrays, with zeroed settings."""
    slot_count = max(len(load_records(state["header"], VERSION_HEADER)), 1)
    stored = {
        name: grow_array(load_records(state[name], dtype, slot_count), 1) for name, dtype in _STORED_DTYPES.items()
    }
    stored["history"] = load_histories(state["history"], slot_count)
    detectors = selection.create_detector_arrays(all_options, slot_count)
    selection.load_detector_arrays(detectors, state["detectors"])
    return VersionArrays(**stored, settings=np.zeros(slot_count, SETTINGS), detectors=detectors)
